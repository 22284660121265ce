"""Noticing cheaply, at every iteration, that progress may have sunk below rounding.

Nothing here ends a run: it only calls for the stationarity check.
"""

from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from qnopt.linalg.arrays import Vector
from qnopt.linalg.vectors import dot
from qnopt.linesearch.line import Line
from qnopt.objective.counted import Objective
from qnopt.objective.differences import Differences
from qnopt.objective.scales import Scales

PATIENCE = 8  # Iterations that lower neither the loss nor the gain that H predicts.


class Stagnation(NamedTuple):
    iterations: int = 0  # Since the loss, or the gain that H predicts, last fell.
    least_gain: float = inf

    def after(self, line: Line, decrease: float) -> "Stagnation":
        gain = -line.start.slope
        if decrease > line.noise or gain < self.least_gain / 2:
            return Stagnation(0, gain)
        return Stagnation(self.iterations + 1, self.least_gain)


def assumed_noise(f: float, precision: float) -> float:
    """The rounding error of a typical sum: hundreds of units in the last place of a float64."""
    return precision**0.83 * abs(f) + 1e-285  # Near underflow, products lose their digits.


class Monitor:
    def __init__(self, objective: Objective, origin: Vector, has_gtol: bool) -> None:
        self._objective, self._has_gtol = objective, has_gtol
        self._origin_squared = dot(origin, origin)

    def diverges(self, line: Line) -> bool:
        point = line.start.point
        return dot(point.x, point.x) > 1e60 * max(1.0, self._origin_squared) or point.f < -1e290

    def lost_in_rounding(
        self, line: Line, gradient: Vector, scales: Scales, stagnant: int, is_initial: bool
    ) -> bool:
        """Whether the gain that H predicts is lost in the rounding of f or of x."""
        objective, point, gain = self._objective, line.start.point, -line.start.slope
        precision = objective.precision
        if not 1e-290 < gain < inf or stagnant >= 8 * PATIENCE:
            return True
        if is_initial:
            return False
        if (isinstance(objective, Differences) and objective.approximate) and (
            gain <= max(scales.noise, precision * abs(point.f))
            or stagnant >= PATIENCE
            or objective.outruns_gradient(point, line.direction, gain)
        ):
            return True
        # A large constant in f hides the gain early, but an exact gradient still leads the way.
        step_squared = dot(line.direction, line.direction)
        size_squared = max(dot(point.x, point.x), self._origin_squared)
        if stagnant >= PATIENCE and step_squared < sqrt(precision) * size_squared:
            return True
        if step_squared > precision * size_squared:
            return False
        if gain <= precision * abs(point.f) and not self._has_gtol:
            return True
        if gain <= 8 * precision * dot(np.abs(gradient), np.abs(point.x)):
            return True
        # A minimum at zero never meets the rounding of x, so the start sets a floor.
        return bool(np.all(np.abs(line.direction) <= 1e-20 * np.abs(scales.origin).max()))
