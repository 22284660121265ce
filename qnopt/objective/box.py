"""Box constraints.

Variables that the gradient presses against a bound are active, and the method runs on the others.
The search follows the step's projection onto the box, so nothing is evaluated outside it.
"""

import numpy as np

from qnopt.linalg.arrays import Mask, Vector
from qnopt.linalg.vectors import any_of, entrywise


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
        if any_of(np.isnan(lower) | np.isnan(upper)):
            raise ValueError("A bound is NaN. Use None or an infinity for an open side.")
        if any_of(upper < lower):
            raise ValueError("An upper bound is less than the corresponding lower bound.")
        if any_of((lower == np.inf) | (upper == -np.inf)):
            raise ValueError("The bounds leave a variable no finite value.")
        self.lower, self.upper = lower, upper

    def clip(self, x: Vector) -> Vector:
        return _clip(x, self.lower, self.upper)

    def can_move(self, x: Vector, direction: Vector) -> Mask:
        return _can_move(x, direction, self.lower, self.upper)

    def free(self, x: Vector, g: Vector) -> Mask:
        """The variables that are not active at a bound."""
        return _free(x, g, self.lower, self.upper)

    def leaves(self, x: Vector, step: Vector) -> Mask:
        return _leaves(x, step, self.lower, self.upper)

    def steps_to_bounds(self, x: Vector, direction: Vector) -> Vector:
        """The multiple of the direction at which each variable that it moves meets its bound."""
        moving = direction != 0
        with np.errstate(over="ignore"):
            return (np.where(direction > 0, self.upper, self.lower) - x)[moving] / direction[moving]
