"""Units, origins and the order of the variables change neither the answer nor the verdict."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import qnopt

N = 5
MOST_COST = 3  # Beside the plain problem's.


def likelihood(rng):
    """A Poisson regression, whose minimum is unique."""
    features = rng.normal(size=(60, N)) + rng.normal(size=(60, 1)) / 2
    counts = rng.poisson(np.exp(features @ rng.normal(0, 0.3, N)))

    def function(x):
        logs = features @ x
        return np.sum(np.exp(logs) - counts * logs), (np.exp(logs) - counts) @ features

    return function


class Change:
    """The loss factor · f + constant, in variables units · x[order] + origin."""

    def __init__(self, kind, rng):
        self.units = 10 ** rng.uniform(-8, 8, N) if kind == "units" else np.ones(N)
        self.origin = 10 ** rng.uniform(0, 6, N) if kind == "origin" else np.zeros(N)
        self.order = rng.permutation(N) if kind == "order" else np.arange(N)
        self.factor = 10 ** rng.uniform(-12, 12) if kind == "factor" else 1
        self.constant = rng.choice([-1, 1]) * 10 ** rng.uniform(2, 6) if kind == "constant" else 0

    def back(self, z):
        return ((z - self.origin) / self.units)[np.argsort(self.order)]

    def solve(self, function, x0, exact):
        def changed(z):
            f, g = function(self.back(z))
            value = self.factor * f + self.constant
            return (value, self.factor * g[self.order] / self.units) if exact else value

        with np.errstate(all="ignore"):
            return qnopt.minimize(changed, self.units * x0[self.order] + self.origin, jac=exact)


CHANGES = pytest.mark.parametrize("kind", ["units", "origin", "order", "factor", "constant"])


@CHANGES
@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("seed", range(6))
def test_a_minimum_stays_where_it_is_and_costs_about_the_same(kind, exact, seed):
    rng = np.random.default_rng(seed)
    function, x0, change = likelihood(rng), rng.normal(0, 0.3, N), Change(kind, rng)
    plain, changed = Change(None, rng).solve(function, x0, exact), change.solve(function, x0, exact)
    assert plain.reason == changed.reason == "stationary"
    assert_allclose(change.back(changed.x), plain.x, atol=1e-5)
    assert changed.nfev <= MOST_COST * plain.nfev


@CHANGES
@pytest.mark.parametrize("seed", range(3))
def test_a_failure_keeps_its_reason(kind, seed):
    rng = np.random.default_rng(seed)
    function, x0, change = likelihood(rng), rng.normal(0, 0.3, N), Change(kind, rng)
    failures = {
        "wrong-gradient": lambda x: (function(x)[0], function(x)[1] + 20),
        "unbounded": lambda x: (x[1:] @ x[1:] - x[0], np.append(-1, 2 * x[1:])),
        "not-finite": lambda x: (np.sum((x - 5) ** 2) if x[0] < 2 else np.nan, 2 * (x - 5)),
    }
    for reason, failing in failures.items():
        assert change.solve(failing, x0, exact=True).reason == reason
