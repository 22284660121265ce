"""The suite's counts, checked against what each library reports when it is called directly."""

from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import numba
import numpy as np
import pytest
import scipy.optimize

import bench
import problems
import qnopt
from bench.suite.measuring import cutest
from bench.suite.measuring.cases import Limits, case_of
from bench.suite.measuring.jobs import Job, stages
from bench.suite.measuring.peers import SCIPY_PEERS
from bench.suite.naming.problems import read_problems
from bench.suite.naming.solvers import read_solvers
from problems import classic

WOOD = classic.get("wood")
needs_cutest = pytest.mark.skipif(not find_spec("optiprofiler"), reason="needs the cutest extra")


def run(method, problem="wood", stop="precision", search="strong-wolfe", seed=0, budget=2000):
    (spec,), (solver,) = read_problems(problem), read_solvers(method, search, stop)
    _, fields, last = stages(Job(spec, seed, solver, budget, np.inf, 1, ""))
    return fields | last


def counts(fields):
    return fields["evaluations"], fields["iterations"]


@pytest.mark.parametrize("search", ["strong-wolfe", "wolfe", "exact"])
@pytest.mark.parametrize("stop", ["precision", "himmelblau"])
def test_our_counts(search, stop):
    options = {"line_search": search, "stop": None if stop == "precision" else stop, "c2": 0.5}
    direct = qnopt.minimize(WOOD.value_and_grad, WOOD.x0, (), "mbfgs-y", True, options=options)
    assert counts(run("mbfgs-y:c2=0.5", stop=stop, search=search)) == (direct.nfev, direct.nit)


@pytest.mark.parametrize(("method", "more"), [("BFGS", {}), ("L-BFGS-B", {"ftol": 0})])
def test_scipy_counts(method, more):
    options = {"gtol": 1e-6} | more
    direct = scipy.optimize.minimize(
        WOOD.value_and_grad, WOOD.x0, (), method, True, options=options
    )
    assert counts(run(f"scipy-{method}", stop="gtol=1e-6")) == (direct.nfev, direct.nit)


def test_torch_counts():
    torch = pytest.importorskip("torch")
    x = torch.tensor(WOOD.x0, requires_grad=True)
    optimizer = torch.optim.LBFGS([x], max_iter=30, max_eval=999, line_search_fn="strong_wolfe")

    def closure():
        f, g = WOOD.value_and_grad(x.detach().numpy())
        x.grad = torch.tensor(g)
        return f

    optimizer.step(closure)
    fields = run("torch-lbfgs:max_iter=30")
    assert counts(fields) == (optimizer.state[x]["func_evals"], 30)
    assert fields["loss"] == closure()


@pytest.mark.parametrize("name", ["optimistix-bfgs", "optimistix-lbfgs", "ssbroyden-optimistix"])
def test_optimistix_takes_the_steps_it_takes_on_a_jax_function(name, monkeypatch, request):
    monkeypatch.setenv("SSBROYDEN_ENABLE_X64", "0")  # Or importing it would affect other tests.
    optimistix = pytest.importorskip("optimistix")
    import jax

    before = jax.config.jax_enable_x64
    request.addfinalizer(lambda: jax.config.update("jax_enable_x64", before))
    jax.config.update("jax_enable_x64", True)
    if name.startswith("ssbroyden"):
        sso = pytest.importorskip("ssbroyden_optimistix")
        solver = sso.SSBroyden(0, 0, search=sso.Zoom(initial_guess_strategy="one"))
    else:
        solver = getattr(optimistix, name.removeprefix("optimistix-").upper())(0, 0)
    direct = optimistix.minimise(
        lambda x, _: 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2,
        solver,
        jax.numpy.array([-1.2, 1]),
        max_steps=25,
        throw=False,
    )
    fields = run(name, "rosenbrock", budget=25)
    assert counts(fields) == (25, int(direct.state.num_accepted_steps) - 1)
    assert fields["loss"] == pytest.approx(float(direct.state.f_info.f), rel=1e-6)


@pytest.mark.parametrize("method", ["ssbroyden", "l-bfgs", "scipy-bfgs", "scipy-l-bfgs-b"])
def test_all_get_the_same_start_and_budget(method):
    fields = run(method, seed=2, budget=17)
    assert (fields["outcome"], fields["evaluations"]) == ("budget", 17)
    assert fields["trace"][0][3] == run("bfgs", seed=2, budget=1)["loss"]
    assert fields["start"] not in (run("bfgs", seed=s, budget=1)["loss"] for s in (0, 1))


def test_himmelblau_ends_a_peer_early():
    early, full = (run("scipy-bfgs", stop=stop) for stop in ("himmelblau", "precision"))
    assert "Himmelblau" in early["message"]
    assert early["evaluations"] < full["evaluations"]


@needs_cutest
def test_cutest_agrees_with_our_own_function():
    problem = cutest.load("rosenbr")
    case = case_of(problem, 0)
    ours = classic.get("rosenbrock").value_and_grad(case.x0)
    assert case.limits == Limits.NONE
    assert np.r_[case.evaluate(case.x0)[:2]] == pytest.approx(np.r_[ours])


@needs_cutest
def test_bounds_are_kept_or_refused():
    for method in ("ssbroyden", "scipy-l-bfgs-b"):
        assert run(method, "cutest:HS45")["loss"] == pytest.approx(1)
    assert "takes no bounds" in run("scipy-bfgs", "cutest:HS45")["message"]


def test_an_equation_reports_its_error():
    fields = run("ssbroyden", "cbs:layers=1:width=4:points=64", budget=60)
    assert fields["loss"] < fields["start"] / 10
    assert 0 < fields["error"] < 1


def test_an_equation_from_a_file_is_the_same_problem():
    path = Path(problems.__file__).with_name("equations") / "cbs.py"
    options = ":layers=1:width=4:points=64"
    own, shipped = (run("bfgs", f"{name}{options}", seed=1, budget=9) for name in (path, "cbs"))
    assert own["loss"] == shipped["loss"]


def test_an_objective_that_cannot_be_pickled_is_built_from_its_file(tmp_path):
    (tmp_path / "locked.py").write_text(
        "import threading, bench\n"
        "lock = threading.Lock()\n"
        "def bowl(x):\n"
        "    with lock:\n"
        "        return x @ x + 3, 2 * x\n"
        "problem = bench.Problem('locked', bowl, [1, 2])\n"
    )
    assert run("bfgs", tmp_path / "locked.py")["loss"] == pytest.approx(3)


def test_functions_imported_from_autograd_keep_their_derivatives():
    from autograd import value_and_grad
    from autograd.numpy import cosh
    from autograd.scipy.special import logsumexp

    problem = bench.Problem("p", value_and_grad(lambda x: logsumexp(cosh(x))), [1.0, 2.0])
    assert run("bfgs", problem)["loss"] == pytest.approx(1 + np.log(2))


def test_compiling_in_the_middle_of_a_run_is_reported_apart():
    kernel = numba.njit(lambda b: b / b)
    method = qnopt.Method("compiled", update=lambda b, h, n: (kernel(b), 1.0))
    fields = run(method, budget=6)
    assert fields["iterations"] > 0
    assert fields["trace"][-1][2] <= fields["seconds"] < fields["compile_seconds"]


@pytest.mark.parametrize("name", SCIPY_PEERS)
def test_every_scipy_method_runs_to_a_tight_answer(name):
    def valley(x):
        return np.cosh(x - [1, 2]) @ [1, 3] - 4, np.sinh(x - [1, 2]) * [1, 3]

    fields = run(name, bench.Problem("valley", valley, [0, 0]), budget=300)
    assert fields["outcome"] in ("stopped", "budget"), fields["message"]
    assert fields["loss"] < 1e-12 and fields["iterations"] > 0


def test_a_misspelt_option_of_scipy_is_an_error():
    assert "Unknown solver options: maxcorr" in run("scipy-l-bfgs-b:maxcorr=3")["message"]


def test_a_function_like_minimize_is_counted_as_it_counts_itself():
    direct = scipy.optimize.minimize(WOOD.value_and_grad, WOOD.x0, jac=True)
    fields = run(scipy.optimize.minimize)
    assert counts(fields) == (direct.nfev, direct.nit)
    assert fields["message"] == direct.message


def test_a_function_needs_only_the_arguments_it_uses_and_cannot_outlast_the_budget():
    def descent(fun, x0, jac):
        while True:
            with suppress(Exception):
                fun(x0)
                x0 -= 1e-5 * jac(x0)

    fields = run(descent, budget=30)
    assert (fields["outcome"], *counts(fields)) == ("budget", 30, None)
    assert len(fields["trace"]) == 30
    assert "'bounds'" in run(descent, bench.Problem("p", bowl, [1], bounds=[(0, 2)]))["message"]


def bowl(x):
    return x @ x, 2 * x


def test_the_minimum_where_a_run_ended_is_found_without_the_solver():
    def wells(x):  # Minima at 2 and at −1, which is the higher.
        (t,) = x
        return t**4 / 4 - t**3 / 3 - t**2, [t**3 - t**2 - 2 * t]

    def claims_success(fun, x0):
        return scipy.optimize.OptimizeResult(x=x0, fun=fun(x0), success=True)

    problem = bench.Problem("wells", wells, [-1.5])
    converged, idle = run("scipy-bfgs", problem), run(claims_success, problem)
    assert converged["local_minimum"] == pytest.approx(converged["loss"]) == -5 / 12
    assert idle["local_minimum"] < idle["loss"] - 0.1
    assert run("bfgs", "wood", budget=5)["local_minimum"] is None


def test_a_saddle_point_is_not_taken_for_a_minimum():
    def saddle(x):
        return (x[0] - 1) ** 2 - x[1] ** 2, [2 * x[0] - 2, -2 * x[1]]

    plane = lambda x: (x[0], [1, 0]), -5, 5  # noqa: E731
    problem = bench.Problem("p", saddle, [0, 0], bounds=[(-9, 9), (0, 1)], constraints=plane)
    fields = run("scipy-slsqp", problem)
    assert (fields["loss"], fields["local_minimum"]) == pytest.approx((0, -1), abs=1e-8)


@pytest.mark.parametrize("method", ["sqp", "default", "scipy-slsqp", "scipy-trust-constr"])
def test_only_feasible_points_count(method):
    line = lambda x: (x.sum(), np.ones(2)), 2, 2  # noqa: E731
    fields = run(method, bench.Problem("p", bowl, [0.0, 0.5], constraints=line))
    assert (fields["start"], fields["constraints"]) == (0.25, 1)
    assert fields["loss"] == pytest.approx(2, rel=1e-8)
    assert fields["trace"][0][0] > 1


@needs_cutest
@pytest.mark.filterwarnings("ignore:Equality and inequality")
def test_a_point_counts_once_for_the_objective_and_the_constraints():
    case, points = case_of(cutest.load("hs71"), 0), set()

    def at(x):
        points.add(x.tobytes())
        return case.evaluate(x)

    _, lower, upper = case.constraints
    scipy.optimize.minimize(
        lambda x: at(x)[:2],
        case.x0,
        jac=True,
        bounds=[(1, 5)] * 4,
        constraints=scipy.optimize.NonlinearConstraint(
            lambda x: at(x).c, lower, upper, lambda x: at(x).jacobian
        ),
        tol=1e-10,
    )
    fields = run("scipy-slsqp:ftol=1e-10", "cutest:HS71")
    assert fields["evaluations"] == len(points)
    assert fields["loss"] == pytest.approx(17.0140173)  # Hock and Schittkowski's value.
    assert "takes no constraints" in run("bfgs", "cutest:HS71")["message"]
