import numpy as np
import pytest
from scipy.optimize import minimize

from problems import classic


def small_form(name):
    return classic.get(name, 12 if name in classic.SCALABLE else None)


@pytest.mark.parametrize("name", classic.NAMES)
def test_gradient_matches_differences(name):
    problem = small_form(name)
    sizes = np.where(problem.x0 == 0, 1, np.abs(problem.x0))
    x = problem.x0 + 0.1 * sizes * np.random.default_rng(0).normal(size=len(sizes))
    value, gradient = problem.value_and_grad(x)
    for i, step in enumerate(np.diag(1e-6 * sizes)):
        change = problem.value_and_grad(x + step)[0] - problem.value_and_grad(x - step)[0]
        assert change == pytest.approx(2 * step[i] * gradient[i], rel=1e-6, abs=1e-14 * value)


@pytest.mark.parametrize("name", classic.NAMES)
def test_scipy_arrives_at_a_stated_minimum(name):
    problem = small_form(name)
    result = minimize(problem.value_and_grad, problem.x0, jac=True, method="BFGS", tol=1e-13)
    minima = [m for m in (problem.minimum, problem.local_minimum) if m is not None]
    assert any(result.fun == pytest.approx(m, rel=1e-9, abs=1e-16) for m in minima)


def test_running_sums_and_bands_match_the_printed_sums():
    n = 9
    x, t = np.random.default_rng(1).normal(size=n), np.arange(1, n + 1) / (n + 1)
    kernel = np.minimum.outer(t, t) * (1 - np.maximum.outer(t, t))
    r = x + kernel @ (x + t + 1) ** 3 / (2 * (n + 1))
    assert classic.get("integral-equation", n).value_and_grad(x)[0] == pytest.approx(r @ r)
    band = np.tri(n, k=1) - np.tri(n, k=-6) - np.eye(n)
    r = x * (2 + 5 * x**2) + 1 - band @ (x * (1 + x))
    assert classic.get("broyden-banded", n).value_and_grad(x)[0] == pytest.approx(r @ r)


def test_names_take_a_size_and_any_spelling():
    problem = classic.get("Extended_Rosenbrock:6")
    assert (problem.name, len(problem.x0)) == ("extended-rosenbrock:6", 6)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("wod", "wood"),
        ("wood:5", "4 variables"),
        ("extended-powell:6", "of 4"),
        ("tridia:x", "whole"),
    ],
)
def test_bad_names_are_explained(name, cause):
    with pytest.raises(ValueError, match=cause):
        classic.get(name)
