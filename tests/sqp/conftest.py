import numpy as np
import pytest
from hypothesis import settings
from scipy.optimize import NonlinearConstraint

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


def _hs71(unit=1.0, units=(1.0, 1.0), scales=1.0):
    """Problem 71 of Hock and Schittkowski, with the loss, rows and variables in other units."""
    units = np.array(units)

    def loss(z):
        a, b, c, d = z * scales
        gradient = np.array([d * (2 * a + b + c), a * d, a * d + 1, a * (a + b + c)])
        return unit * (a * d * (a + b + c) + c), unit * gradient * scales

    rows = NonlinearConstraint(
        lambda z: units * [np.prod(z * scales), np.sum((z * scales) ** 2)],
        units * [25, 40],
        units * [np.inf, 40],
        jac=lambda z: units[:, None] * [np.prod(z * scales) / z, 2 * z * scales**2],
    )
    bounds = np.outer(np.ones(4) / scales, [1, 5])
    x0 = np.array([1.0, 5, 5, 1]) / scales
    return {"fun": loss, "x0": x0, "jac": True, "bounds": bounds, "constraints": rows}


_hs71.solution = np.array([1, 4.74299963, 3.82114998, 1.37940829])


@pytest.fixture(scope="session")
def hs71():
    return _hs71
