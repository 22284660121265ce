"""The first matrix."""

import numpy as np

from qnopt.linalg.arrays import Vector
from qnopt.linalg.vectors import dot, norm

_SAMPLE = 1000  # Variables enough to see a trend.


def first_diagonal(x: Vector, g: Vector, fitted: bool) -> Vector | None:
    """The first matrix, where it is not the identity."""
    size = norm(g)
    if 1e-280 < size < 1e-100 or size > 1e100:
        return np.full(len(x), 1 / size)  # So that gᵀHg is in range.
    return _squared_units(x, g) if fitted else None


def _squared_units(x: Vector, g: Vector) -> Vector | None:
    """Squared units for the variables, where the start shows that they differ.

    A change of unit multiplies a variable and divides its gradient. So fit |g| ∝ |x|⁻ᵖ and take
    |x|ᵖ as the unit: p is near 1 for a physical model's parameters, and near 0 for a network's.
    """
    stride = 1 + len(x) // _SAMPLE
    sample = np.abs((x[::stride], g[::stride]))
    if not sample.all():
        sample = sample[:, sample.all(axis=0)]
    count = sample.shape[1]
    if count < 2:
        return None
    log_x, log_g = np.log(sample)
    centre = log_x.sum() / count
    log_x -= centre
    power = min(1.0, -dot(log_x, log_g) / (dot(log_x, log_x) + 2))  # The 2 discounts small spreads.
    if power < 0.25:
        return None
    return np.clip(np.where(x == 0, np.exp(centre), np.abs(x)), 1e-100, 1e100) ** (2 * power)


def first_size(sy: float, yHy: float) -> float:
    """The factor for the first matrix, from the first pair.

    That pair sees mostly the stiffest directions, so the usual sᵀy/yᵀHy is too small for the rest.
    """
    return 2 * sy / yHy
