import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import Bounds, lsq_linear, rosen, rosen_der

import qnopt


@pytest.mark.parametrize("name", list(qnopt.METHODS))
@given(seed=st.integers(0, 2**32 - 1), n=st.sampled_from([1, 2, 5, 12, 110]))
def test_bounded_least_squares(name, seed, n):
    rng = np.random.default_rng(seed)
    A, b = rng.standard_normal((2 * n + 1, n)), 3 * rng.standard_normal(2 * n + 1)
    lower = np.where(rng.random(n) < 0.2, -np.inf, -rng.random(n) / 3)
    upper = np.where(rng.random(n) < 0.2, np.inf, rng.random(n) / 3)

    def function(x):
        assert np.all((lower <= x) & (x <= upper))
        return np.sum((A @ x - b) ** 2), 2 * A.T @ (A @ x - b)

    x0 = rng.standard_normal(n)
    result = qnopt.minimize(function, x0, jac=True, method=name, bounds=Bounds(lower, upper))
    assert result.success
    assert_allclose(result.x, lsq_linear(A, b, (lower, upper), "bvls", 1e-14).x, atol=1e-6)


@pytest.mark.parametrize("jac", [None, "3-point", "cs", rosen_der])
@pytest.mark.parametrize("search", ["strong-wolfe", "exact"])
def test_nothing_is_evaluated_outside(jac, search, recorded):
    function = recorded(rosen)
    lower, upper = np.array([-2, 0.3, 0.2, 0]), np.array([0.5, 0.3, 0.2 + 1e-9, np.inf])
    bounds, options = Bounds(lower, upper), {"line_search": search}
    result = qnopt.minimize(function, [3, 3, 3, -3], jac=jac, bounds=bounds, options=options)
    points = np.real(function.points)
    assert np.all((lower <= points) & (points <= upper))
    assert result.success
    assert_allclose(result.x, [0.5, 0.3, 0.2, 0.04], atol=1e-7)
    assert np.isnan(result.jac[1]) != callable(jac)


@pytest.mark.parametrize(
    "bounds",
    [[(None, 0.5)] * 2, [(None, 0.5)], np.array([[-np.inf, 0.5]] * 2), Bounds(ub=0.5)],
)
def test_every_form_of_bounds(bounds):
    assert_allclose(qnopt.minimize(rosen, [0, 0], bounds=bounds).x, [0.5, 0.25], atol=1e-7)


def test_all_variables_fixed():
    result = qnopt.minimize(rosen, [0, 0], bounds=[(2, 2), (3, 3)])
    assert (result.success, result.nfev, result.fun) == (True, 1, 101)


def test_many_variables_reach_their_bounds_together():
    slopes = np.random.default_rng(0).standard_normal(50_000)
    x0, bounds = np.zeros(len(slopes)), Bounds(-1, 2)
    result = qnopt.minimize(lambda x: (np.sum(slopes * x), slopes), x0, jac=True, bounds=bounds)
    assert result.success and result.nfev < 60
    assert_array_equal(result.x, np.where(slopes > 0, -1, 2))


def test_a_function_that_is_infinite_on_its_bound():
    with np.errstate(all="ignore"):
        result = qnopt.minimize(lambda x: np.sum(90 * x - np.log(x)), [1, 2], bounds=[(0, None)])
    assert result.success
    assert_allclose(result.x, 1 / 90, rtol=1e-6)


def test_a_minimum_on_a_bound_where_the_slope_is_infinite():
    with np.errstate(divide="ignore"):
        result = qnopt.minimize(
            lambda x: (np.sqrt(x).sum(), 0.5 / np.sqrt(x)), [1, 2], jac=True, bounds=[(0, None)]
        )
    assert result.success and result.fun == 0
