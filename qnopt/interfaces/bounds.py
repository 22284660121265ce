"""Reading bounds in SciPy's forms."""

from typing import Any

import numpy as np
from scipy.optimize import Bounds

from qnopt.linalg.arrays import Vector
from qnopt.objective.box import Box

_MISMATCH = "The number of bounds is not compatible with the length of `x0`."


def make_box(bounds: Any, n: int) -> Box | None:
    """Read SciPy's forms: `Bounds`, or one (lower, upper) pair for each variable or for all."""
    if bounds is None:
        return None
    sides: Any
    try:
        if isinstance(bounds, Bounds):
            sides = bounds.lb, bounds.ub
        else:
            sides = _table(bounds if isinstance(bounds, np.ndarray) else list(bounds)).T
        lower, upper = (
            np.broadcast_to(_limits(side, open_end), n).copy()
            for side, open_end in zip(sides, (-np.inf, np.inf), strict=True)
        )
    except (ValueError, TypeError) as error:
        raise ValueError(f"{_MISMATCH} Give {n} (lower, upper) pairs of numbers.") from error
    box = Box(lower, upper)
    return box if np.isfinite(lower).any() or np.isfinite(upper).any() else None


def _table(pairs: Any) -> np.ndarray:
    try:
        table = np.asarray(pairs)
    except ValueError:  # Numbers are mixed with arrays of one entry.
        table = np.array([[np.asarray(limit).item() for limit in pair] for pair in pairs])
    return table.reshape(len(pairs), 2)


def _limits(side: Any, open_end: float) -> Vector:
    side = np.asarray(side)
    if side.dtype == object:
        side = np.where(np.equal(side, np.array(None)), open_end, side)
    return side.astype(float)
