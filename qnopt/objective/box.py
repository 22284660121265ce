"""Box constraints.

Variables that the gradient presses against a bound are held, and the method runs on the others.
The search follows the step's projection onto the box, so nothing is evaluated outside it.
"""

from typing import Any

import numpy as np
from scipy.optimize import Bounds

from qnopt.linalg.arrays import EPS, Mask, Vector
from qnopt.linalg.vectors import entrywise, masked
from qnopt.quasi_newton.stores import InverseHessian

_MISMATCH = "The number of bounds is not compatible with the length of `x0`."
_OVERSHOOT = 1 + 8 * EPS  # A step aimed at a bound must not fall short of it by rounding.


@entrywise
def _clip(x: Vector, lower: Vector, upper: Vector) -> Vector:
    return np.minimum(np.maximum(x, lower), upper)


@entrywise
def _can_move(x: Vector, step: Vector, lower: Vector, upper: Vector) -> Mask:
    return ((x > lower) | (step > 0)) & ((x < upper) | (step < 0))


@entrywise
def _free(x: Vector, g: Vector, lower: Vector, upper: Vector) -> Mask:
    return ((x > lower) | (g < 0)) & ((x < upper) | (g > 0))


@entrywise
def _leaves(x: Vector, step: Vector, lower: Vector, upper: Vector) -> Mask:
    return (step < lower - x) | (step > upper - x)


class Box:
    def __init__(self, lower: Vector, upper: Vector) -> None:
        if np.isnan(lower).any() or np.isnan(upper).any():
            raise ValueError("A bound is NaN. Use None or an infinity for an open side.")
        if (upper < lower).any():
            raise ValueError("An upper bound is less than the corresponding lower bound.")
        if (lower == np.inf).any() or (upper == -np.inf).any():
            raise ValueError("The bounds leave a variable no finite value.")
        self.lower, self.upper = lower, upper

    def clip(self, x: Vector) -> Vector:
        return _clip(x, self.lower, self.upper)

    def can_move(self, x: Vector, direction: Vector) -> Mask:
        return _can_move(x, direction, self.lower, self.upper)

    def free(self, x: Vector, g: Vector) -> Mask:
        """The variables that are not held against a bound."""
        return _free(x, g, self.lower, self.upper)

    def steer(
        self, x: Vector, newton: Vector, free: Mask, curvature: InverseHessian
    ) -> tuple[Vector, bool]:
        """A step that lowers the quadratic model inside the box, and whether it is `newton`.

        Walk towards the model's minimum. At each bound on the way, hold that variable and aim for
        the minimum over the rest. Each turn costs a product with H, so where there are many the
        search's projection does the job instead.
        """
        leaving = np.count_nonzero(_leaves(x, newton, self.lower, self.upper))
        if not leaving:
            return newton, True
        turns = min(len(x), 10_000 // len(x))
        if leaving > turns:
            return masked(newton, self.can_move(x, newton)), False
        below, above = self.lower - x, self.upper - x
        walked, target, free = np.zeros_like(x), newton, free.copy()
        columns: list[tuple[int, Vector]] = []
        for _ in range(turns):
            crossing = np.flatnonzero(free & ((target < below) | (target > above)))
            if not len(crossing):
                break
            wall = np.clip(target[crossing], below[crossing], above[crossing])
            shares = (wall - walked[crossing]) / (target - walked)[crossing]
            first = shares.argmin()
            i = int(crossing[first])
            unit = np.zeros_like(x)
            unit[i] = -1.0
            column = curvature.direction(unit)
            for j, earlier in columns:
                column -= column[j] * earlier
            if not column[i] > 0:
                break
            column *= free / column[i]
            columns.append((i, column))
            walked = walked + shares[first] * (target - walked)
            target = target + (wall[first] - target[i]) * column
            target[i], free[i] = wall[first] * _OVERSHOOT, False
        return target * self.can_move(x, target), False


def make_box(bounds: Any, n: int) -> Box | None:
    """Read SciPy's forms: `Bounds`, or one (lower, upper) pair for each variable or for all."""
    if bounds is None:
        return None
    sides: Any
    try:
        if isinstance(bounds, Bounds):
            sides = bounds.lb, bounds.ub
        else:
            pairs = bounds if isinstance(bounds, np.ndarray) else list(bounds)
            sides = np.asarray(pairs).reshape(len(pairs), 2).T
        lower, upper = (
            np.broadcast_to(_limits(side, open_end), n).copy()
            for side, open_end in zip(sides, (-np.inf, np.inf), strict=True)
        )
    except (ValueError, TypeError) as error:
        raise ValueError(f"{_MISMATCH} Give {n} (lower, upper) pairs of numbers.") from error
    box = Box(lower, upper)
    return box if np.isfinite(lower).any() or np.isfinite(upper).any() else None


def _limits(side: Any, open_end: float) -> Vector:
    side = np.asarray(side)
    if side.dtype == object:
        side = np.where(np.equal(side, np.array(None)), open_end, side)
    return side.astype(float)
