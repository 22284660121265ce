"""`success` means a stationary point, whatever the scale, and nothing else does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime

import qnopt

START, MINIMUM = np.array([-1.0, 0.5, 3.0]), np.array([2.0, 4.0, 4.0])
with_and_without_gradient = pytest.mark.parametrize("exact", [True, False])


def solve(value_and_grad, x0, exact=True, **given):
    function = value_and_grad if exact else lambda x: value_and_grad(x)[0]
    with np.errstate(all="ignore"):
        result = qnopt.minimize(function, x0, jac=exact, **given)
        assert result.fun == value_and_grad(result.x)[0] or np.isnan(result.fun)
    assert any(character.isdigit() for character in result.message) or result.nit == 0
    return result


@with_and_without_gradient
@pytest.mark.parametrize(
    "factor, constant, units",
    [
        (1e-12, 0, 1),
        (1e12, 0, 1),
        (1e-60, 0, 1),
        (1e60, 0, 1),
        (1e-200, 0, 1),
        (1e200, 0, 1),
        (1, 1e5, 1),
        (1, 0, 1e-9),
        (1, 0, 1e9),
        (1, 0, np.array([1e7, 1e-7, 1])),
        (1e-9, -1e-7, np.array([1e-8, 1e3, 1e8])),
    ],
)
def test_scale_offset_and_units_leave_the_answer(method, exact, factor, constant, units, banana):
    def function(x):
        f, g = banana(x / units)
        return factor * f + constant, factor * g / units

    result = solve(function, START * units, exact, method=method)
    assert result.success
    assert_allclose(result.x / units, MINIMUM, rtol=1e-6 if exact else 1e-3)


def test_an_exact_gradient_sees_past_a_huge_constant(banana):
    result = solve(lambda x: (banana(x)[0] + 1e16, banana(x)[1]), START)
    assert result.success
    assert_allclose(result.x, MINIMUM, rtol=1e-6)


@with_and_without_gradient
@pytest.mark.parametrize("start", [0.0, 1.0])
def test_a_start_that_tells_nothing_of_the_units(method, exact, start):
    rng = np.random.default_rng(0)
    features = rng.random((40, 4)) + 3 * rng.random((40, 1))
    targets = features @ rng.standard_normal(4) + 0.1 * rng.standard_normal(40)
    units = np.array([1e-7, 1, 1e4, 1e7])
    A = features / units
    result = solve(
        lambda x: (np.sum((A @ x - targets) ** 2), 2 * A.T @ (A @ x - targets)),
        np.full(4, start),
        exact,
        method=method,
    )
    assert result.success
    assert_allclose(result.x / units, np.linalg.lstsq(features, targets)[0], rtol=1e-4)


def test_the_default_keeps_descending(banana):
    assert solve(banana, START).fun < 1e-24


@with_and_without_gradient
@pytest.mark.parametrize("power", [2, 4, 8])
def test_a_minimum_at_zero_ends_in_success(exact, power):
    weights = np.array([1.0, 5, 20])
    result = solve(lambda x: (weights @ x**power, power * weights * x ** (power - 1)), START, exact)
    assert result.success and result.fun < 1e-20 and result.nit < 1000


@pytest.mark.parametrize("gtol", [0, 1e-200])
def test_rounding_at_the_answer_is_not_a_failure(gtol):
    t = np.linspace(0, 9, 50)
    A, data = np.column_stack([t, np.ones(50)]), 1e3 * np.cos(5 * t)
    result = solve(
        lambda p: (np.sum((A @ p - data) ** 2), 2 * A.T @ (A @ p - data)),
        [0, 0],
        options={"gtol": gtol},
    )
    assert result.success
    assert_allclose(result.x, np.linalg.lstsq(A, data)[0], rtol=1e-10)


@pytest.mark.parametrize("wrap", [np.float32, lambda value: float(np.float32(value))])
@pytest.mark.parametrize("options", [{}, {"gtol": 1e-5}])
def test_single_precision_is_differenced_with_a_step_it_can_see(wrap, options, banana):
    def function(x):
        return wrap(banana(x.astype(np.float32).astype(float))[0])

    result = qnopt.minimize(function, START, options=options)
    assert result.success
    assert_allclose(result.x, MINIMUM, rtol=1e-3)


def test_a_noisy_function_is_solved_to_its_noise(banana):
    result = qnopt.minimize(lambda x: banana(x)[0] + 1e-8 * np.sin(1e15 * x).sum(), START)
    assert result.success
    assert_allclose(result.x, MINIMUM, rtol=1e-2)


@with_and_without_gradient
@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x.sum(), np.ones(3)),
        lambda x: (-x @ x, -2 * x),
        lambda x: (x[:2] @ x[:2] - 1e-6 * x[2], np.array([2 * x[0], 2 * x[1], -1e-6])),
        lambda x: (-np.log(x @ x), -2 * x / (x @ x)),
        lambda x: (-np.exp(x).sum(), -np.exp(x)),
        lambda x: (np.log(np.abs(x - 5)).sum(), 1 / (x - 5)),
    ],
)
def test_an_endless_descent_is_no_success(function, exact):
    result = solve(function, START, exact)
    assert (result.success, result.reason) == (False, "unbounded") and np.isfinite(result.fun)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda g: -g,
        lambda g: 0 * g,
        lambda g: g + 0.05,
        lambda g: g * [1, 1, 0],
        lambda g: g * [1, -1, 1],
        lambda g: (g + [0, 1, 0])[::-1],
    ],
)
def test_a_wrong_gradient_is_named(spoil, method):
    weights = np.array([1.0, 4, 9])

    def function(x):
        return weights @ (x - MINIMUM) ** 2, spoil(2 * weights * (x - MINIMUM))

    result = solve(function, START, method=method)
    assert (result.success, result.reason) == (False, "wrong-gradient")
    assert result.fun <= function(START)[0]


@with_and_without_gradient
def test_a_cliff_on_the_way_down_is_no_success(exact):
    for beyond, reason in (np.nan, "not-finite"), (1e3, "stalled"):
        result = solve(lambda x, f=beyond: (x @ x if x[0] > 1 else f, 2 * x), [3.0, 1], exact)
        assert (result.success, result.reason) == (False, reason)


@pytest.mark.parametrize("n", range(2, 13))
def test_a_saddle_is_left_whichever_variable_it_lies_along(n):
    for i in range(n):
        along = np.arange(n) == i

        def function(x, along=along):
            terms = np.where(along, (x**2 - 1) ** 2 / 8, x**2 / 2)
            return terms.sum(), np.where(along, x * (x**2 - 1) / 2, x)

        result = solve(function, np.where(along, 0, np.linspace(0.5, 1, n)))
        assert result.reason == "stationary" and result.fun < 1e-12


def test_a_curved_kink_is_no_success_short_of_its_minimum(method):
    def function(x):
        side = np.sign(x[1] - x[0] ** 2)
        value = 50 * abs(x[1] - x[0] ** 2) + abs(1 - x[0])
        return value, np.array([-100 * side * x[0] - np.sign(1 - x[0]), 50 * side])

    result = solve(function, [-1.2, 2], method=method, options={"maxiter": 500})
    if result.success:
        assert result.reason == "stationary" and result.fun < 1e-6
    else:
        assert result.reason in ("stalled", "maxiter")


@pytest.mark.parametrize("value, gradient", [(np.nan, 0), (np.inf, 0), (-np.inf, 0), (1, np.nan)])
def test_a_start_that_is_not_finite(value, gradient):
    result = solve(lambda x: (value, np.full(3, gradient)), START, tol=1e-3)
    assert (result.success, result.status, result.nfev) == (False, 3, 1)


@with_and_without_gradient
def test_a_start_at_the_minimum_or_on_a_plain(exact, banana):
    assert np.allclose(solve(banana, MINIMUM, exact).x, MINIMUM)
    assert solve(banana, MINIMUM, exact).success
    assert solve(lambda x: (7.0, np.zeros(3)), START, exact).success


@with_and_without_gradient
@pytest.mark.parametrize("shift", [1e6, 1e9])
def test_variables_far_from_zero(exact, shift, banana):
    result = solve(lambda x: banana(x - shift), START + shift, exact)
    assert result.success
    assert_allclose(result.x - shift, MINIMUM, rtol=1e-3)


@with_and_without_gradient
@pytest.mark.parametrize("x0", [[1e-20, 1e-300, 1e-12], [1e-10, 1, 1]])
def test_a_tiny_start_that_stands_for_zero(exact, x0, banana):
    result = solve(banana, x0, exact)
    assert result.success
    assert_allclose(result.x, MINIMUM, rtol=1e-5)


def test_a_gradient_that_the_caller_differenced_is_good_enough(banana):
    result = solve(lambda x: (banana(x)[0], approx_fprime(x, lambda z: banana(z)[0])), START)
    assert result.success
    assert_allclose(result.x, MINIMUM, rtol=1e-3)


def test_the_edge_of_a_flat_minimum_is_a_success():
    result = qnopt.minimize(lambda x: np.sum(np.maximum(0, 2 - x) ** 2), START)
    assert result.success and result.fun < 1e-16
