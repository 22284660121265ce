"""Everyday fits with default settings: each kind of trouble, on problems with known answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import qnopt

with_and_without_gradient = pytest.mark.parametrize("exact", [True, False])


def solve(value_and_grad, x0, exact=True, **given):
    function = value_and_grad if exact else lambda x: value_and_grad(x)[0]
    with np.errstate(all="ignore"):
        return qnopt.minimize(function, x0, jac=exact, **given)


class Logistic:
    def __init__(self, n, seed):
        rng = np.random.default_rng(seed)
        self.features = rng.normal(size=(500, n)) * rng.uniform(0.3, 4, n)
        odds = self.features @ (rng.normal(size=n) / self.features.std(axis=0) / n**0.5)
        self.labels = rng.random(500) < special.expit(odds)

    def __call__(self, b):
        odds = self.features @ b
        loss = np.sum(np.logaddexp(0, odds) - self.labels * odds)
        return loss, (special.expit(odds) - self.labels) @ self.features

    def standard_errors(self, b):
        p = special.expit(self.features @ b)
        return np.sqrt(np.diag(np.linalg.inv(self.features.T * p * (1 - p) @ self.features)))


@with_and_without_gradient
@pytest.mark.parametrize("start", [-20.0, -60.0, -200.0])
def test_a_plateau_is_left(exact, start):
    def function(x):
        variance, rate = np.logaddexp(0, x[0]), special.expit(x[0])
        miss = variance - 2
        return 3 + miss**2 + (x[1] - 1) ** 2, np.array([2 * miss * rate, 2 * (x[1] - 1)])

    result = solve(function, [start, 0], exact)
    assert result.reason == "stationary" and result.fun == pytest.approx(3, abs=1e-9)


@with_and_without_gradient
@pytest.mark.parametrize("bounds", [None, [(0, None)] * 2])
def test_factors_that_start_at_zero_leave_their_saddle(exact, bounds):
    def function(x):
        miss = x[0] * x[1] - 4
        return miss**2 + (x[0] - x[1]) ** 2, 2 * miss * x[::-1] + 2 * (x - x[::-1])

    result = solve(function, [0, 0], exact, bounds=bounds)
    assert result.success
    assert_allclose(np.abs(result.x), 2, rtol=1e-6)


@with_and_without_gradient
def test_a_maximum_on_a_bound_is_left(exact):
    """The first step overshoots to the bound, where the slope is zero and the loss is highest."""

    def function(x):
        miss = x[0] ** 2 - 0.01
        return 5 + miss**2, 4 * miss * x

    result = solve(function, [0.8], exact, bounds=[(0, None)])
    assert result.success and result.x == pytest.approx(0.1, abs=1e-4)


@with_and_without_gradient
@pytest.mark.parametrize("date, width", [(2.5e6, 0.05), (1.8e9, 30.0)])
def test_a_date_is_not_its_own_unit(exact, date, width):
    grid = np.linspace(-6, 6, 90)
    times, data = date + width * grid, 3 / (1 + (grid - 0.4) ** 2) + 0.05 * np.cos(7 * grid)

    def function(p):
        u = (times - p[1]) / p[2]
        shape = 1 / (1 + u * u)
        miss = p[0] * shape - data
        along = 4 * p[0] / p[2] * miss * u * shape**2
        return miss @ miss, np.array([2 * miss @ shape, along.sum(), along @ u])

    result = solve(function, [2, date, 1.5 * width], exact)
    assert result.success and result.nfev < 300
    assert_allclose((result.x - [0, date, 0]) / [1, width, width], [3, 0.4, 1], atol=0.01)


@with_and_without_gradient
def test_a_far_minimum_is_not_an_endless_descent(exact):
    result = solve(lambda x: (np.sum((x / 3e40 - 1) ** 2), (x / 3e40 - 1) / 1.5e40), [0, 0], exact)
    assert result.success
    assert_allclose(result.x, 3e40, rtol=1e-6)


@pytest.mark.parametrize("method", [None, "l-bfgs-b"])
def test_a_warm_start_near_zero_costs_about_what_zero_does(method):
    fit = Logistic(12, 0)
    cold = solve(fit, np.zeros(12), method=method)
    warm = solve(fit, np.append(cold.x[0], 1e-4 * cold.x[1:]), method=method)
    assert warm.success and warm.fun == pytest.approx(cold.fun, abs=1e-9)
    assert warm.nfev < 2 * cold.nfev


@pytest.mark.parametrize("seed", range(4))
def test_separable_classes_end_soon_and_in_success(seed):
    fit = Logistic(3, seed)
    fit.labels = fit.features @ [1, -2, 1] > 0
    result = solve(fit, np.zeros(3))
    assert result.reason == "stationary" and result.fun < 1e-9 and result.nfev < 500


@pytest.mark.parametrize("seed", range(3))
def test_a_random_function_is_solved_to_its_noise_or_named(seed):
    rng = np.random.default_rng(seed)
    quiet = qnopt.minimize(lambda x: np.sum((x - 3) ** 2) + rng.normal(5, 1e-3), np.zeros(2))
    assert np.sum((quiet.x - 3) ** 2) < 0.1
    loud = qnopt.minimize(lambda x: rng.random(), np.zeros(2))
    assert loud.reason == "stalled" and "random" in loud.message


def test_a_rough_function_is_followed_past_its_roughness(banana):
    result = qnopt.minimize(lambda x: banana(x)[0] + 1 + 1e-4 * np.sin(1e7 * x).sum(), [0, 1, 1])
    assert banana(result.x)[0] < 0.05


def test_a_slightly_wrong_gradient_is_let_pass_at_the_answer():
    fit = Logistic(3, 1)
    result = solve(lambda b: (fit(b)[0], fit(b)[1] + 1e-2), np.zeros(3))
    assert result.success and "precision of the gradient" in result.message
    assert result.fun - solve(fit, np.zeros(3)).fun < 1e-4


@pytest.mark.parametrize("option", ["eps", "finite_diff_rel_step"])
def test_the_callers_step_is_used_for_every_gradient(option, banana, recorded):
    function, path = recorded(lambda x: banana(x)[0]), []
    result = qnopt.minimize(function, [1, 2, 3], callback=path.append, options={option: 1e-4})
    assert result.success and len(path) > 10
    points = np.array(function.points)
    for x in path:
        steps = 1e-4 * (np.ones(3) if option == "eps" else np.abs(x))
        for neighbour in x + np.diag(steps):
            assert np.abs(points - neighbour).max(axis=1).min() < 1e-12


@with_and_without_gradient
@pytest.mark.parametrize("n", [2, 8, 20, 35])
def test_standard_errors_from_hess_inv(exact, n):
    fit = Logistic(n, n)
    result = solve(fit, np.zeros(n), exact)
    assert_allclose(np.sqrt(np.diag(result.hess_inv)), fit.standard_errors(result.x), rtol=0.1)


class AbsoluteDeviations:
    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.features, self.targets = rng.normal(size=(25, 3)), rng.normal(size=25)

    def __call__(self, x):
        miss = self.features @ x - self.targets
        return np.abs(miss).sum(), np.sign(miss) @ self.features

    def least(self, bounds):
        slacks = np.eye(25)
        return optimize.linprog(
            np.append(np.zeros(3), np.ones(50)),
            A_eq=np.hstack([self.features, slacks, -slacks]),
            b_eq=self.targets,
            bounds=bounds + [(0, None)] * 50,
        ).fun


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("bounds", [[(None, None)] * 3, [(0, None)] * 3])
def test_gradients_show_a_minimum_at_a_kink(seed, bounds):
    fit = AbsoluteDeviations(seed)
    result = solve(fit, np.ones(3), bounds=bounds)
    assert result.success and result.fun == pytest.approx(fit.least(bounds), rel=1e-6)


def test_differences_reach_it_but_can_seldom_show_it():
    fits = [AbsoluteDeviations(seed) for seed in range(10)]
    results = [solve(fit, np.ones(3), exact=False) for fit in fits]
    for fit, result in zip(fits, results, strict=True):
        assert result.fun == pytest.approx(fit.least([(None, None)] * 3), rel=1e-6)
    stalled = [result for result in results if not result.success]
    assert len(stalled) > len(results) / 2
    assert all(r.reason == "stalled" and r.status == 2 and "kink" in r.message for r in stalled)


def softmax_fit(seed, shared):
    """Three classes with a weight each, of which only the differences matter.

    A `shared` feature is the same for every class, so its weight cancels inside the loss.
    """
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(50, 1, 1)) * np.eye(3)
    if shared:
        features = np.dstack([features[..., 1:], np.tile(rng.normal(size=(50, 1)), 3)])
    chosen = features[np.arange(50), rng.integers(3, size=50)].sum(axis=0)

    def function(w):
        weights = np.exp(features @ w)
        totals = weights.sum(axis=1)
        expected = np.einsum("ij,ijk->k", weights / totals[:, None], features)
        return np.log(totals).sum() - chosen @ w, expected - chosen

    return function


@with_and_without_gradient
@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_redundant_variables_stay_near_their_start(exact, shared, seed):
    function = softmax_fit(seed, shared)
    result = solve(function, np.zeros(3), exact)
    assert result.reason == "stationary" and np.abs(result.x).max() < 200
    assert result.fun == pytest.approx(optimize.minimize(function, np.zeros(3), jac=True).fun)


def test_a_function_that_turns_to_nan_is_no_success():
    values = iter([2.0, 1.0])
    assert qnopt.minimize(lambda x: next(values, np.nan), [1.0], jac=np.sign).reason == "not-finite"


@with_and_without_gradient
@pytest.mark.parametrize("start", np.linspace(0, 3, 25))
def test_errors_far_along_an_asymptote_are_not_taken_for_a_descent(exact, start):
    """The loss loses digits as it levels off, as a likelihood in a huge shape parameter does."""

    def function(x):
        error = 1e-16 * np.exp(x[0]) * np.sin(1e9 * x[0])
        return 5 + np.exp(-x[0]) + x[1] ** 2 + error, np.array([-np.exp(-x[0]), 2 * x[1]])

    assert solve(function, [start, 1], exact).fun == pytest.approx(5, abs=1e-4)


@pytest.mark.parametrize("start", [[0, 0, 5], [-1, 2, 5]])
def test_a_variable_that_the_loss_ignores_is_not_moved(start):
    def function(x):
        miss = x[0] * x[1] - 4
        gap = x[0] - x[1]
        return miss**2 + gap**2, 2 * np.array([miss * x[1] + gap, miss * x[0] - gap, 0])

    result = solve(function, start)
    assert result.success and result.fun < 1e-20 and result.x[2] == 5


@with_and_without_gradient
@pytest.mark.parametrize("unit", [1e4, 1e12, 1e30])
def test_a_far_variable_is_solved_though_it_adds_little_to_the_loss(exact, unit):
    def function(x):
        miss = x / [1, unit] - 1
        return 1e8 + [1e8, 1] @ miss**2, 2 * miss * [1e8, 1 / unit]

    result = solve(function, [0, 0], exact)
    assert result.success
    assert_allclose(result.x, [1, unit], rtol=1e-2)
