"""Variables that the caller holds in a type narrower than float64."""

from types import ModuleType
from typing import Any

import numpy as np

from qnopt.linalg.arrays import Vector


def rounded_inwards(limit: Any, nearest: Any, inside: float, xp: ModuleType = np) -> Any:
    """A bound, moved towards `inside` (±∞) to a number that its variable can hold.

    `nearest` is the bound rounded to that type, and `xp` the library of both: NumPy or torch.
    """
    is_outside = nearest < limit if inside > 0 else nearest > limit
    return xp.where(is_outside, xp.nextafter(nearest, xp.full_like(nearest, inside)), nearest)


def with_lost_digits(x: Vector, finer: Vector, finer_rounded: Vector) -> Vector:
    """x, with the entries of `finer` wherever x is only their rounding."""
    return np.where(finer_rounded == x, finer, x)
