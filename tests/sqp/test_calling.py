"""The forms of constraints, SLSQP's options and results, and the driver's services."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from scipy.optimize import LinearConstraint, NonlinearConstraint, rosen, rosen_der

import qnopt

A = np.array([[1.0, 1, 1], [1, -1, 0]])
FORMS = {
    "dicts": [
        {"type": "EQ", "fun": lambda x, total: x.sum() - total, "args": (3,)},
        {
            "type": "ineq",
            "fun": lambda x, a: a @ x - 1,
            "jac": lambda x, a: list(a),
            "args": [A[1]],
        },
    ],
    "matrix": LinearConstraint(A, [3, 1], [3, np.inf]),
    "sparse matrix": LinearConstraint(sparse.csr_array(A), [3, 1], [3, np.inf]),
    "function": NonlinearConstraint(A.dot, [3, 1], [3, np.inf]),
    "complex step": NonlinearConstraint(A.dot, [3, 1], [3, np.inf], jac="cs"),
    "central": NonlinearConstraint(A.dot, [3, 1], [3, np.inf], jac="3-point"),
    "sparse Jacobian": NonlinearConstraint(A.dot, [3, 1], [3, 9], lambda x: sparse.coo_matrix(A)),
    "mixed": (LinearConstraint(A[0], 3, 3), {"type": "ineq", "fun": lambda x: x[0] - x[1] - 1}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_answer(form):
    result = qnopt.minimize(lambda x: x @ x, [0, 0, 0], constraints=FORMS[form])
    assert (result.method, result.status) == ("sqp", 0)
    assert_allclose(result.x, [1.5, 0.5, 1], atol=1e-6)


@pytest.mark.parametrize(
    ("constraint", "words"),
    [
        ({"fun": sum}, "no type"),
        ({"type": "less", "fun": sum}, "Unknown constraint type"),
        ({"type": "eq"}, "no function"),
        ({"type": "eq", "fun": lambda x: None}, "real numbers"),
        ({"type": "ineq", "fun": lambda x: x[0] > 1}, "real numbers"),
        ({"type": "eq", "fun": A.dot, "jac": lambda x: A.T}, r"shape \(2, 3\)"),
        (LinearConstraint(A.T), "2 columns"),
        (NonlinearConstraint(A.dot, [0, 0, 0], 1), "2 values"),
        (NonlinearConstraint(A.dot, 1, 0), "limits that no value meets"),
        (NonlinearConstraint(A.dot, 0, 1, jac="4-point"), "3-point"),
        ([sum], "must be a dict"),
        (sum, "must be a dict"),
    ],
)
def test_a_bad_constraint_names_its_cause(constraint, words):
    with pytest.raises((ValueError, TypeError, KeyError), match=words):
        qnopt.minimize(rosen, [0, 0, 0], constraints=constraint)


def test_a_jacobian_too_large_to_hold_is_refused():
    with pytest.raises(ValueError, match="too many"):
        qnopt.minimize(rosen, np.zeros(10**5), constraints=LinearConstraint(sparse.eye(10**5), 0))


@pytest.mark.filterwarnings("ignore::scipy.optimize.OptimizeWarning")
def test_multipliers_are_listed_as_slsqp_lists_them():
    pytest.importorskip("scipy", "1.16")  # SLSQP had no multipliers before.
    rows = np.eye(6)
    constraints = [
        LinearConstraint(rows[:2], [1, 2], [4, 2]),
        NonlinearConstraint(rows[2:4].dot, [-5, 3], [-4, np.inf]),
        {"type": "ineq", "fun": lambda x: x[4] - 5},
        {"type": "eq", "fun": lambda x: x[5] + 6},
    ]
    ours, theirs = (
        home.minimize(lambda x: x @ x, np.ones(6), constraints=constraints, tol=1e-12)
        for home in (qnopt, optimize)
    )
    assert_allclose(ours.multipliers, theirs.multipliers, atol=1e-4)
    assert set(theirs) <= set(ours)


def test_nothing_is_evaluated_outside_the_bounds():
    def inside(function):
        def checked(x):
            assert (x >= 0).all() and (x <= [1, 0.3]).all()
            return function(x)

        return checked

    row = {"type": "ineq", "fun": inside(lambda x: 1.5 - np.sqrt(x).sum())}
    loss = inside(lambda x: x[1] - x[0])
    result = qnopt.minimize(loss, [-4, 7], bounds=[(0, 1), (0, 0.3)], constraints=row)
    assert result.success
    assert_array_equal(result.x, [1, 0])


def test_slsqp_is_a_name_for_it_with_or_without_constraints(hs71):
    result = qnopt.minimize(rosen, [0, 0], method="SLSQP", jac=rosen_der)
    assert result.success and result.method == "sqp" and not len(result.multipliers)
    for method in qnopt.scipy_method(), qnopt.scipy_method("slsqp"):
        assert_allclose(optimize.minimize(**hs71(), method=method).x, hs71.solution, rtol=1e-4)


def test_constraints_are_never_ignored(hs71):
    with pytest.warns(RuntimeWarning, match="'sqp' runs in its place"):
        result = qnopt.minimize(**hs71(), method="L-BFGS-B")
    assert_allclose(result.x, hs71.solution, rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "reason", "status"),
    [
        ({"maxiter": 2}, "maxiter", 9),
        ({"maxfun": 3}, "maxfun", 9),
        ({"maxtime": 0}, "maxtime", 9),
        ({"ftol": 1e-3}, "ftol", 0),
        ({"gtol": 0.1}, "gtol", 0),
    ],
)
def test_limits_and_tolerances_end_the_run_early(options, reason, status):
    problem = {
        "fun": rosen,
        "x0": np.zeros(4),
        "jac": rosen_der,
        "constraints": LinearConstraint(np.ones(4), ub=3),
    }
    result = qnopt.minimize(**problem, options=options)
    assert (result.reason, result.status) == (reason, status)
    assert result.nfev < qnopt.minimize(**problem).nfev


def test_ftol_is_no_excuse_for_a_small_loss(hs71):
    result = qnopt.minimize(**hs71(1e-9, (1e-9, 1e-9)), options={"ftol": 1e-6})
    assert_allclose(result.x, hs71.solution, rtol=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_ftol_is_no_excuse_for_a_matrix_that_is_far_too_small(seed):
    rng = np.random.default_rng(seed)
    R = rng.normal(size=(3, 3))
    result = qnopt.minimize(
        lambda x: (np.cosh(R @ x).sum(), np.sinh(R @ x) @ R),
        20 * rng.normal(size=3),
        jac=True,
        constraints=LinearConstraint(np.ones(3), 0, 0),
        tol=1e-6,
    )
    assert result.success and result.fun == pytest.approx(3, abs=1e-4)


def test_observers_see_every_iteration(hs71, capsys):
    seen = []
    options = {"return_all": True, "disp": True, "iprint": 2, "progress": True}
    result = qnopt.minimize(**hs71(), callback=seen.append, options=options)
    assert len(seen) == len(result.history.loss) == result.nit
    assert_array_equal(result.allvecs[1:], seen)
    assert len(capsys.readouterr().out.splitlines()) == result.nit + 6

    def stop(intermediate_result):
        raise StopIteration

    result = qnopt.minimize(**hs71(), callback=stop)
    assert (result.nit, result.status) == (1, 99)


@pytest.mark.parametrize("n", [4, 120])
@pytest.mark.parametrize("jac", [lambda x: x**3 - 2, None])
def test_a_checkpoint_resumes_exactly(tmp_path, jac, n):
    row = NonlinearConstraint(lambda x: np.linspace(1, 2, n) @ x**2, 0, n)
    problem = {
        "fun": lambda x: (x**4 / 4 - 2 * x).sum(),
        "x0": np.ones(n),
        "jac": jac,
        "constraints": row,
    }
    whole, path = qnopt.minimize(**problem), tmp_path / "run.npz"
    assert qnopt.minimize(**problem, options={"checkpoint": path, "maxiter": 3}).nit == 3
    resumed = qnopt.minimize(**problem, options={"checkpoint": path})
    assert resumed.success and (resumed.nit, resumed.nfev) == (whole.nit, whole.nfev)
    assert_array_equal(resumed.history.loss, whole.history.loss)
    assert_array_equal(qnopt.load_state(path).x, whole.x)


def test_a_checkpoint_of_other_constraints_is_refused(hs71, tmp_path):
    options = {"checkpoint": tmp_path / "run.npz", "maxiter": 2}
    qnopt.minimize(**hs71(), options=options)
    before = options["checkpoint"].read_bytes()
    moved_limit = hs71()
    moved_limit["constraints"].lb[0] = 26
    for other in (
        hs71(units=(1, 2)),
        moved_limit,
        {**hs71(), "constraints": LinearConstraint(np.ones(4), 0)},
    ):
        with pytest.raises(ValueError, match="other constraints"):
            qnopt.minimize(**other, options=options)
    with pytest.raises(ValueError, match="made by method 'sqp'"):
        qnopt.minimize(**{**hs71(), "constraints": ()}, options=options)
    assert options["checkpoint"].read_bytes() == before


def test_a_state_carries_its_curvature_to_a_changed_problem():
    def solve(limit, x0, **options):
        row = LinearConstraint(np.ones(6), ub=limit)
        return qnopt.minimize(rosen, x0, jac=rosen_der, constraints=row, options=options)

    first = solve(4, np.zeros(6))
    warm, cold = solve(4.1, first.x, state=first.state), solve(4.1, first.x)
    assert warm.success and warm.nfev < cold.nfev
    assert_allclose(warm.x, cold.x, atol=1e-4)
    with pytest.raises(ValueError, match="'sqp'"):
        qnopt.minimize(rosen, first.x, options={"state": first.state})


def test_the_examples_in_the_docs_run():
    page, names = (Path(__file__).parents[2] / "docs/constraints.md").read_text(), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), names)
    radius = (0.001 / (3 * np.pi)) ** (1 / 3)
    assert_allclose(names["result"].x, [radius, 3 * radius], rtol=1e-6)
    assert names["small"].reason == "infeasible"
