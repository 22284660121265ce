"""Answers and verdicts of "sqp"."""

from zlib import crc32

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint, rosen, rosen_der

import qnopt

pytestmark = pytest.mark.filterwarnings("error")
seeds = st.integers(0, 10**6)


def squares(x):
    return x @ x


def eq(function):
    return {"type": "eq", "fun": function}


def ineq(function):
    return {"type": "ineq", "fun": function}


def without_derivatives(problem):
    rows = problem["constraints"]
    rows = NonlinearConstraint(rows.fun, rows.lb, rows.ub)
    return {**problem, "fun": lambda x: problem["fun"](x)[0], "jac": None, "constraints": rows}


@given(seeds)
def test_units_of_the_loss_and_the_rows_change_no_step(hs71, seed):
    powers = np.random.default_rng(seed).uniform(-12, 12, 3)
    plain = qnopt.minimize(**hs71())
    result = qnopt.minimize(**hs71(10 ** powers[0], 10 ** powers[1:]))
    assert (result.reason, result.nfev) == ("stationary", plain.nfev)
    assert_allclose(result.x, plain.x, rtol=1e-9)
    assert_allclose(result.x, hs71.solution, rtol=1e-4)


@given(seeds, st.booleans())
def test_units_of_the_variables_change_no_answer(hs71, seed, has_derivatives):
    units = 10 ** np.random.default_rng(seed).uniform(-6, 6, 7)
    problem = hs71(units[0], units[1:3], units[3:])
    result = qnopt.minimize(**(problem if has_derivatives else without_derivatives(problem)))
    assert result.success
    assert_allclose(result.x * units[3:], hs71.solution, rtol=1e-4)


@given(seeds, st.sampled_from([3, 12, 150]))
def test_a_quadratic_program_built_around_its_answer(seed, n):
    rng = np.random.default_rng(seed)
    answer, A, curvatures = rng.uniform(1, 2, n), rng.normal(size=(2, n)), rng.uniform(1, 30, n)
    on_bounds = rng.uniform(1, 2, n) * (np.arange(n) % 3 == 2)
    multipliers, units = np.array([rng.normal(), rng.uniform(1, 2)]), 10 ** rng.uniform(-6, 6, 2)
    slope, limits = multipliers @ A + on_bounds, units * (A @ answer)
    result = qnopt.minimize(
        lambda x: (
            slope @ (x - answer) + curvatures @ (x - answer) ** 2 / 2,
            slope + curvatures * (x - answer),
        ),
        rng.uniform(0, 4, n),
        jac=True,
        bounds=Bounds(np.where(on_bounds, answer, 0), np.inf),
        constraints=[
            LinearConstraint(units[0] * A[0], limits[0], limits[0]),
            LinearConstraint(units[1] * A[1], limits[1]),
        ],
    )
    assert result.success
    assert_allclose(result.x, answer, atol=1e-4)
    assert_allclose(result.multipliers * units, multipliers, atol=1e-3)


HARD = {
    "inconsistent linearization": (
        [0, 1],
        [eq(lambda x: x[0] + x[1] - 2), ineq(lambda x: x[0] ** 2 - 2.25)],
        [1.5, 0.5],
    ),
    "redundant equalities": (
        [3, -1],
        [eq(lambda x: x.sum() - 2), eq(lambda x: 3 * x.sum() - 6), eq(lambda x: x.sum() ** 3 - 8)],
        [1, 1],
    ),
    "more equalities than variables": (
        [3, 3],
        [eq(lambda x: [x @ x - 5, x[0] * x[1] - 2, x[1] - x[0] ** 3 - 1, x[1] - 2 * x[0]])],
        [1, 2],
    ),
    "no slope at the start": ([0], [ineq(lambda x: x @ x - 4)], [2]),
    "a far start": ([1e6, -3e5], [eq(lambda x: x[0] + 2 * x[1] - 5)], [1, 2]),
    "a far answer": ([0, 0], [eq(lambda x: x[0] + 2 * x[1] - 5e8)], [1e8, 2e8]),
    "a start that stands for zero": ([1e-14, 1], [eq(lambda x: x[0] + 2 * x[1] - 5)], [1, 2]),
    "a tiny answer": ([0, 0], [eq(lambda x: x[0] + 2 * x[1] - 5e-10)], [1e-10, 2e-10]),
}


@pytest.mark.parametrize("jac", [None, lambda x: 2 * x])
@pytest.mark.parametrize("name", HARD)
def test_hard_constraints(name, jac):
    x0, constraints, answer = HARD[name]
    result = qnopt.minimize(squares, x0, jac=jac, constraints=constraints)
    assert result.success
    assert_allclose(abs(result.x), answer, rtol=1e-4)


def test_map_coordinates_without_derivatives():
    centre = np.array([4.5e5, 5.2e6])
    result = qnopt.minimize(
        lambda x: np.linalg.norm(x - centre - [30, 40]),
        centre + [-3, 2],
        constraints=ineq(lambda x: 10 - np.linalg.norm(x - centre)),
    )
    assert result.success
    assert_allclose(result.x - centre, [6, 8], atol=1e-2)


@pytest.mark.parametrize("distance", [1e4, 1e8])
def test_a_far_start_does_not_make_the_loss_look_like_zero(distance):
    weights = np.array([1, 10, 100])
    result = qnopt.minimize(
        lambda x: (weights @ x**2 + np.hypot(1, x).sum(), 2 * weights * x + x / np.hypot(1, x)),
        distance * np.array([1, -2, 3]),
        jac=True,
        constraints=LinearConstraint([1, 0, 0], 1),
    )
    assert result.success
    assert_allclose(result.x, [1, 0, 0], atol=1e-4)


@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize("jac", [None, rosen_der])
def test_a_minimum_inside_the_constraints(jac, offset):
    inside = ineq(lambda x: 9 - x @ x)
    result = qnopt.minimize(lambda x: rosen(x) + offset, [-1.2, 1], jac=jac, constraints=inside)
    assert result.success and result.multipliers == pytest.approx([0])
    assert_allclose(result.x, 1, atol=1e-3)


def test_a_constant_loss_finds_a_feasible_point():
    result = qnopt.minimize(lambda x: 0.0, [3, 1], constraints=eq(lambda x: x @ x - 1))
    assert result.success and result.maxcv < 1e-8


@pytest.mark.parametrize("culprit", ["loss", "constraint"])
def test_a_trial_that_is_not_finite_is_shortened(culprit):
    outside = []

    def guarded(function, name):
        def wrapper(x):
            if name == culprit and x.min() < 0.9:
                outside.append(x)
                return np.nan
            return function(x)

        return wrapper

    row = ineq(guarded(lambda x: x[0] * x[1] - 1, "constraint"))
    result = qnopt.minimize(guarded(np.sum, "loss"), [5, 3], constraints=row)
    assert result.success and outside
    assert_allclose(result.x, 1, atol=1e-4)


def test_rounded_constraints_are_met_to_their_precision():
    result = qnopt.minimize(np.sum, [1, 0.2], constraints=eq(lambda x: np.float32(x @ x) - 2))
    assert result.success
    assert_allclose(result.x, -1, atol=1e-2)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
@pytest.mark.parametrize("has_jacobian", [False, True])
def test_infeasibility_names_the_constraint(unit, has_jacobian):
    rows = NonlinearConstraint(
        lambda x: unit * np.array([x[0], x @ x + 1]),
        -np.inf,
        [5 * unit, 0],
        jac=(lambda x: unit * np.array([[1, 0], 2 * x])) if has_jacobian else "2-point",
    )
    constraints = [LinearConstraint([1, 1], -3, 3), rows]
    result = qnopt.minimize(np.sum, [1, 2], jac=np.ones_like, constraints=constraints)
    assert (result.success, result.status, result.reason) == (False, 4, "infeasible")
    assert "entry 1 of constraint 1" in result.message
    assert result.maxcv == pytest.approx(unit)


def test_two_discs_that_do_not_meet():
    discs = [ineq(lambda x: 1 - x @ x), ineq(lambda x: 1 - (x[0] - 3) ** 2 - x[1] ** 2)]
    result = qnopt.minimize(lambda x: x[1], [0.5, 2], constraints=discs)
    assert result.reason == "infeasible" and 1 < result.x[0] < 2


@pytest.mark.parametrize(("limit", "reason"), [(2, "stationary"), (3, "infeasible")])
def test_fixed_variables_are_still_checked(limit, reason):
    row = eq(lambda x: x.sum() - limit)
    assert qnopt.minimize(squares, [0, 0], bounds=[(1, 1)] * 2, constraints=row).reason == reason


def test_an_unbounded_problem_says_so():
    result = qnopt.minimize(
        np.sum, [1, 2], jac=np.ones_like, constraints=LinearConstraint([1, -1], 0, 0)
    )
    assert (result.success, result.reason) == (False, "unbounded")


def test_a_wrong_gradient_is_no_success():
    result = qnopt.minimize(
        squares, [3, 1], jac=lambda x: -x, constraints=LinearConstraint([1, 1], 2, 2)
    )
    assert (result.status, result.reason) == (8, "wrong-gradient")


@pytest.mark.parametrize(("shift", "factor"), [(1, 1), (0, 2)])
def test_a_wrong_derivative_that_leads_downhill_is_no_success(shift, factor):
    result = qnopt.minimize(
        lambda x: squares(x - [1, 2]),
        [1, 0],
        jac=lambda x: 2 * (x - [1, 2 + shift]),
        constraints=NonlinearConstraint(squares, 1, 1, jac=lambda x: 2 * x * [1, factor]),
    )
    assert (result.status, result.reason) == (8, "wrong-gradient")


def test_a_start_at_a_symmetric_maximum_is_left():
    result = qnopt.minimize(
        lambda x: (-squares(x), -2 * x),
        [0.5, 0.5],
        jac=True,
        bounds=Bounds(0, 1),
        constraints=LinearConstraint([1, 1], 1, 1),
    )
    assert result.success and result.fun == pytest.approx(-1)


def test_a_start_at_the_minimum_is_kept():
    result = qnopt.minimize(squares, [0, 0], bounds=Bounds([1, 0], np.inf), method="sqp")
    assert result.success and list(result.x) == [1, 0]


@pytest.mark.parametrize(
    "spoil", [lambda y: y.round(8), lambda y: y + 1e-9 * crc32(y.tobytes()) / 2**32]
)
@pytest.mark.parametrize("seed", range(4))
def test_noise_is_measured_before_differences_are_believed(spoil, seed):
    rng = np.random.default_rng(seed)
    target = rng.uniform(1, 2, 3)
    result = qnopt.minimize(
        lambda x: spoil(squares(x - target)),
        rng.normal(size=3),
        constraints=ineq(lambda x: spoil(1 - squares(x))),
    )
    assert result.success
    assert_allclose(result.x, target / np.linalg.norm(target), atol=1e-3)


def test_a_long_step_from_a_steep_start_says_nothing_of_its_end():
    def loss(x):
        wall = np.exp(40 * x.prod())
        return wall + squares(x - [0, 3]), 40 * wall * x[::-1] + 2 * (x - [0, 3])

    result = qnopt.minimize(loss, [2, 1], jac=True, constraints=LinearConstraint([1, 0], 0, 0))
    assert result.success
    assert_allclose(result.x, [0, 3], atol=1e-4)


def peak_fit():
    """A Poisson likelihood of height, centre, width and a sloping background, and its minimum."""
    t = np.linspace(0, 1, 60)

    def mean(p):
        return p[0] * np.exp(-(((400 + 300 * t - p[1]) / p[2]) ** 2) / 2) + p[3] + p[4] * t

    best = np.array([300.0, 532, 12, 40, 25])
    return lambda p: np.sum(mean(p) - mean(best) * np.log(mean(p))), best


@pytest.mark.parametrize("i", [0, 2, 3])
@pytest.mark.parametrize("jac", [None, "cs"])
def test_a_profile_likelihood_stays_near_its_fit(i, jac):
    loss, best = peak_fit()
    row = eq(lambda p: p[i] * p[2] - 1.02 * best[i] * best[2])
    result = qnopt.minimize(loss, best, jac=jac, bounds=Bounds(1e-6), constraints=row)
    assert result.success and 0 < result.fun - loss(best) < 1


def test_a_plateau_is_no_success():
    def loss(x):
        well = np.exp(-(x[0] ** 2))
        return 1e-6 * x[1] ** 2 - well, [2 * x[0] * well, 2e-6 * x[1]]

    result = qnopt.minimize(loss, [0.5, 0.5], jac=True, constraints=LinearConstraint([1, 1], 100))
    assert result.reason == "stalled" and "ignores x[0]" in result.message


def test_a_minimum_above_an_infeasible_start_is_no_plateau():
    def loss(x):
        return (squares(x) - 1) ** 2 + x[0] / 2, 4 * (squares(x) - 1) * x + 0.5

    result = qnopt.minimize(loss, [-1.1], jac=True, constraints=LinearConstraint([1], 0.5))
    assert result.success and result.x == pytest.approx(0.9304, abs=1e-4)


def test_a_far_start_does_not_excuse_a_violation():
    rows = LinearConstraint(np.ones((2, 2)), [1, 1.001], [1, 1.001])
    result = qnopt.minimize(squares, [1e9, -1e9], jac=lambda x: 2 * x, constraints=rows)
    assert result.reason == "infeasible"


def test_limits_that_disagree_in_the_eighth_digit_are_met():
    row = eq(lambda x: x.sum() - 1)
    result = qnopt.minimize(squares, np.zeros(3), bounds=Bounds(0, 0.33333333), constraints=row)
    assert result.success and result.maxcv == pytest.approx(1e-8)


def test_a_constraint_that_jumps_does_not_use_up_the_iterations():
    row = ineq(lambda x: np.sign(1 - x[0]))
    result = qnopt.minimize(lambda x: squares(x - 3), [0, 0], constraints=row)
    assert result.reason == "stalled" and result.nit < 200


def test_a_start_that_is_not_finite_names_its_cause():
    result = qnopt.minimize(squares, [1, 1], constraints=[eq(np.sum), ineq(lambda x: np.nan)])
    assert result.reason == "not-finite" and "constraint 1" in result.message


def test_maximum_entropy_in_the_subspace_store():
    n = 20_000
    A = np.vstack([np.ones(n), np.random.default_rng(0).uniform(-1, 1, (3, n))])
    answer = np.exp([0, 0.5, -0.3, 0.4] @ A)
    answer /= answer.sum()
    result = qnopt.minimize(
        lambda p: (p @ np.log(p), np.log(p) + 1),
        np.full(n, 1 / n),
        jac=True,
        bounds=Bounds(1e-12, 1),
        constraints=LinearConstraint(A, A @ answer, A @ answer),
    )
    assert result.success and result.state.inverse_hessian.kind == "subspace"
    assert result.nfev < 60
    assert_allclose(result.x, answer, rtol=1e-2)


def test_many_variables_that_cannot_be_feasible():
    n = 300
    rows = [LinearConstraint(np.ones(n), 1, 1), LinearConstraint(np.linspace(0, 1, n), 2)]
    result = qnopt.minimize(
        lambda x: (x @ x, 2 * x), np.ones(n), jac=True, bounds=Bounds(0, 1), constraints=rows
    )
    assert result.reason == "infeasible"
