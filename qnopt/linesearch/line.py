"""The objective along one direction: all that a line search sees."""

from math import inf, isfinite, nan
from typing import NamedTuple

import numpy as np

from qnopt.linalg.arrays import EPS, OVERFLOW, Vector
from qnopt.linalg.vectors import all_of, dot, masked, norm, plus_multiple
from qnopt.objective.box import Box
from qnopt.objective.counted import Objective
from qnopt.objective.point import Point


class Trial(NamedTuple):
    step: float
    change: float  # f − f₀, or infinity where the function or its gradient is not finite.
    slope: float  # NaN where it is not known.
    point: Point
    projected: bool = False  # A bound has turned the path.
    is_null: bool = False  # The search has ended with it, though it is too far to move to.


class Line:
    """x + step·direction, projected onto the box. Changes in f below `noise` mean nothing."""

    def __init__(
        self, objective: Objective, point: Point, direction: Vector, box: Box | None, noise: float
    ) -> None:
        self._objective, self._box = objective, box
        self.direction, self.noise = direction, noise
        self.x_norm, self.length = norm(point.x), norm(direction)
        self.start = Trial(0.0, 0.0, dot(point.g, direction), point)
        self.left_domain = self.fell_to_infinity = False
        self.slope_error = objective.slope_error(point, direction)
        self.trials = 0
        self._resolution: float | None = None

    def trial(self, step: float, c1: float = 0.0) -> Trial:
        """A costly gradient is left out where the decrease is less than c1 of the linear one."""
        self.trials += 1
        first_slope, origin = self.start.slope, self.start.point
        x = plus_multiple(origin.x, step, self.direction)
        moving, projected = self.direction, False
        if self._box is not None:
            x, unclipped = self._box.clip(x), x
            inside = x == unclipped
            if projected := not all_of(inside):
                moving = masked(self.direction, inside)
        point = self._objective(x, origin.f + c1 * step * first_slope + 3 * self.noise)
        if self._box is not None and point.gradient_norm == inf:
            # A slope that is infinite against a bound, as that of √x is, only holds the variable.
            g = np.where(np.isinf(point.g) & ~self._box.free(x, point.g), 0.0, point.g)
            point = Point(x, point.f, g, norm(g))
        change, slope = point.f - origin.f, dot(point.g, moving)

        if not (isfinite(change) and isfinite(point.gradient_norm) and isfinite(slope)):
            if 0 < change < inf or (self._objective.approximate and -OVERFLOW < change <= 0):
                return Trial(step, change, nan, point)
            self.left_domain = True
            self.fell_to_infinity |= change < -OVERFLOW
            return Trial(step, inf, nan, point)
        if abs(change) <= self.noise:  # Rounding hides the change, but the slopes still show it.
            estimate = step * (first_slope + slope) / 2
            if abs(estimate) <= 2 * self.noise:
                change = estimate
        if projected and change < 0:  # The slope jumps at a corner, and may never be small.
            slope = min(slope, 0.0)
        return Trial(step, change, slope, point, projected)

    def is_parabola(self, trial: Trial, misfit: float) -> bool:
        """Whether the slopes at the ends give the change in f, to this share of sᵀy."""
        first, last = self.start.slope, trial.slope
        error = abs(trial.change - trial.step * (first + last) / 2)
        return error < misfit * trial.step * (last - first) and not trial.projected

    def can_leap(self, step: float) -> bool:
        """Whether a far longer step is safe. One that dwarfs x may land on a distant plateau."""
        return self._box is not None or step * self.length < self.x_norm / 2

    def separates(self, a: float, b: float) -> bool:
        """Whether there is another point between two steps."""
        width = abs(a - b)
        if width * self.slope_error < self.noise / 100 and self.slope_error:
            return False
        if width * -self.start.slope > 100 * self.noise and width > 1e-3 * max(a, b) > 1e-6:
            return True
        if self._resolution is None:
            moving = self.direction != 0
            with np.errstate(over="ignore"):
                room = np.abs(self.start.point.x[moving] / self.direction[moving])
            self._resolution = 4 * EPS * float(room.min())
        return width > max(self._resolution, 8 * EPS * max(a, b))
