import numpy as np
import pytest
from numpy.linalg import LinAlgError
from scipy.optimize import OptimizeWarning, rosen, rosen_der, rosen_hess

from qnopt import inverse_hessian


def worst_error(measured, true):
    """Relative to the standard errors, so that units do not matter."""
    errors = np.sqrt(np.diag(true))
    return np.abs((measured - true) / np.outer(errors, errors)).max()


class Counts:
    """A Poisson regression on nearly collinear features, in units that differ."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.units = 10 ** rng.uniform(-6, 6, 4)
        self.plain = rng.normal(size=(80, 1)) + 1e-3 * rng.normal(size=(80, 4))
        self.features = self.plain / self.units
        self.x = rng.normal(0, 0.3, 4) * self.units
        self.counts = rng.poisson(np.exp(self.features @ self.x))

    def loss(self, x):
        return np.sum(np.exp(self.features @ x) - self.counts * (self.features @ x))

    def gradient(self, x):
        return self.features.T @ (np.exp(self.features @ x) - self.counts)

    def covariance(self):
        hessian = self.plain.T * np.exp(self.features @ self.x) @ self.plain
        return np.linalg.inv(hessian) * np.outer(self.units, self.units)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("source", ["values", "gradient", "cs"])
def test_an_ill_conditioned_likelihood_is_measured_to_a_thousandth(seed, source):
    fit = Counts(seed)
    jac = {"values": None, "gradient": fit.gradient, "cs": "cs"}[source]
    assert worst_error(inverse_hessian(fit.loss, fit.x, jac=jac), fit.covariance()) < 1e-3


@pytest.mark.parametrize("jac", [None, rosen_der])
def test_nothing_is_evaluated_outside_the_bounds(jac, recorded):
    function, x = recorded(rosen), np.ones(3)
    measured = inverse_hessian(function, [1, 1, 1], jac=jac, bounds=[(1, 2), (0, 1), (None, None)])
    assert worst_error(measured, np.linalg.inv(rosen_hess(x))) < 1e-3
    assert all(1 <= point[0] <= 2 and 0 <= point[1] <= 1 for point in function.points)


def test_a_fixed_variable_has_no_variance():
    def function(x, centre):
        return (x[0] - centre) ** 2 + x[0] * x[1] - x[1] ** 2

    measured = inverse_hessian(function, [3, 0], 3, bounds=[(None, None), (0, 0)])
    np.testing.assert_allclose(measured, [[0.5, 0], [0, 0]], rtol=1e-3)


@pytest.mark.parametrize(
    "function, words",
    [
        (lambda x: x[0] ** 2 - x[1] ** 2, r"curves downwards along x\[1\]"),
        (lambda x: x @ x + 3 * x[0] * x[1], r"downwards along a combination of x\[0\], x\[1\]"),
        (lambda x: 3 + (x[0] + x[1]) ** 2, r"flat along a combination of x\[0\], x\[1\]"),
        (lambda x: x[0] ** 2, r"flat along x\[1\]"),
        (lambda x: 1 + x[0] ** 2 + x[1] ** 4, r"no steady curvature along x\[1\]"),
    ],
)
def test_a_hessian_that_is_not_positive_definite_is_explained(function, words):
    with pytest.raises(LinAlgError, match=f"not positive definite.*{words}"):
        inverse_hessian(function, [0, 0])


def test_noise_that_allows_less_accuracy_gets_a_warning():
    def function(x):
        return np.cosh(x).sum() + x[0] * x[1] / 2 + 1e-4 * np.sin(1e12 * (x[0] + 3 * x[1]) + 1)

    with pytest.warns(OptimizeWarning, match="uncertain by"):
        measured = inverse_hessian(function, [0, 0])
    assert worst_error(measured, np.linalg.inv([[1, 0.5], [0.5, 1]])) < 0.05


@pytest.mark.parametrize(
    "x, bounds, words",
    [([np.nan], None, "'x' is not finite"), ([2], [(0, 1)], "outside"), ([-1], None, "is nan")],
)
def test_a_bad_point_is_refused(x, bounds, words):
    with pytest.raises(ValueError, match=words), np.errstate(invalid="ignore"):
        inverse_hessian(lambda x: -np.log(x[0]), x, bounds=bounds)
