"""Conjugate pairs, null steps and the first step in a box."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import qnopt
from qnopt.quasi_newton.conjugate_pairs import conjugated
from qnopt.quasi_newton.secants import Secant
from qnopt.quasi_newton.stores import updated_by
from qnopt.quasi_newton.stores.base import Pair
from qnopt.quasi_newton.stores.square import Square

USERS = [name for name, method in qnopt.METHODS.items() if method.uses_quadratics]


def quadratic(n, seed):
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.normal(size=(n, n)))[0]
    hessian, centre = axes * np.geomspace(1, 30, n) @ axes.T, rng.normal(size=n)
    return hessian, centre, lambda x: ((x - centre) @ (g := hessian @ (x - centre)) / 2, g)


def two_pairs(seed, change=0.0):
    """A store that has learnt one pair, that pair, and the pair of a step that follows it."""
    hessian, _, _ = quadratic(5, seed)
    old, g = np.random.default_rng([seed, 1]).normal(size=(2, 5))
    store = updated_by(Square.from_diagonal(np.ones(5)), [(old, hessian @ old)])
    s = 0.7 * store.direction(g)
    y = hessian @ s + change * np.linalg.norm(hessian @ s) * old
    g_next, sBs = g + y, -0.7 * s @ g
    pair = Pair(s, y, s @ y, Secant(), g, g_next, g_next, store.direction(g), sBs, False)
    return hessian, store, (old, hessian @ old), pair


@pytest.mark.parametrize("seed", range(5))
def test_a_conjugated_pair_is_a_true_pair_of_the_quadratic(seed):
    hessian, store, previous, pair = two_pairs(seed)
    new = conjugated(pair, previous)
    assert new.is_conjugate
    assert new.s @ previous[1] == pytest.approx(0, abs=1e-10)
    assert_allclose(new.y, hessian @ new.s, atol=1e-10)
    assert new.sy == pytest.approx(new.s @ new.y)
    assert new.sBs == pytest.approx(new.s @ np.linalg.solve(store.todense(), new.s))


def test_pairs_that_no_quadratic_has_are_left_alone():
    _, _, previous, pair = two_pairs(0, change=0.3)
    assert conjugated(pair, previous) is pair


@pytest.mark.parametrize("name", USERS)
@pytest.mark.parametrize("n", [2, 5, 9])
def test_a_quadratic_takes_about_n_iterations(name, n):
    """One more than with exact searches, since the last unit step stands in for the last search."""
    _, centre, function = quadratic(n, n)
    options = {"maxiter": n + 1}
    result = qnopt.minimize(function, np.zeros(n), jac=True, method=name, options=options)
    assert_allclose(result.x, centre, atol=1e-8)


def test_without_conjugate_pairs_it_takes_more():
    _, centre, function = quadratic(9, 9)
    method = replace(qnopt.METHODS["ssbroyden-cubic"], uses_quadratics=False)
    result = qnopt.minimize(function, np.zeros(9), jac=True, method=method, options={"maxiter": 10})
    assert np.abs(result.x - centre).max() > 1e-4


@pytest.mark.parametrize("name", USERS)
def test_a_trial_past_a_parabola_updates_the_matrix_and_is_no_iteration(name, recorded):
    hessian = np.array([[3.0, 1], [1, 2]])
    function, x0 = recorded(lambda x: (x @ hessian @ x / 2, hessian @ x)), np.array([0.01, 0.012])
    result = qnopt.minimize(function, x0, jac=True, method=name, options={"maxiter": 1})
    first, second = (point - x0 for point in function.points[1:3])
    assert abs(np.linalg.det([first, second])) > 0.01 * np.prod(
        np.linalg.norm([first, second], axis=1)
    )
    assert result.nit == 1 and result.fun < function(x0)[0] < function(x0 + first)[0]


def test_a_run_that_ends_on_a_null_step_resumes_exactly(tmp_path):
    _, centre, function = quadratic(4, 0)
    x0, path = centre + 0.01, tmp_path / "run"
    cut = qnopt.minimize(function, x0, jac=True, options={"checkpoint": path, "maxfun": 2})
    assert cut.nit == 0 and not cut.state.is_initial
    resumed = qnopt.minimize(function, x0, jac=True, options={"checkpoint": path})
    assert_array_equal(resumed.history.loss, qnopt.minimize(function, x0, jac=True).history.loss)


@pytest.mark.parametrize("name", USERS)
def test_steps_meet_the_search_that_the_caller_names(name, banana):
    options = {"line_search": "strong-wolfe", "c2": 0.3, "return_all": True, "gtol": 1e-4}
    path = qnopt.minimize(banana, [-1.0, 0, 1], jac=True, method=name, options=options).allvecs
    for x, x_next in zip(path, path[1:], strict=False):
        assert abs(banana(x_next)[1] @ (x_next - x)) <= -0.3 * banana(x)[1] @ (x_next - x)


@pytest.mark.parametrize("upper, first", [(30, 30), (1e10, 101), (None, 1.01), (0.5, 0.5)])
def test_the_first_trial_goes_to_a_bound_that_is_not_absurdly_far(upper, first, recorded):
    function = recorded(lambda x: ((x[0] - 20) ** 2, 2 * (x - 20)))
    qnopt.minimize(function, [0.0], jac=True, bounds=[(None, upper)])
    assert function.points[1] == pytest.approx(first)


def test_a_lower_plateau_at_the_bound_does_not_end_the_first_search():
    def function(x):
        return np.exp(-2 * x[0]) - np.exp(-x[0]), np.exp(-x) - 2 * np.exp(-2 * x)

    result = qnopt.minimize(function, [-0.5], jac=True, bounds=[(-1, 50)], tol=1e-6)
    assert result.x == pytest.approx(np.log(2), abs=1e-3)
