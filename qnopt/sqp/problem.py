"""The loss, the constraints and the box together, and their derivatives at a point."""

from math import inf, sqrt

import numpy as np

from qnopt.linalg.arrays import Matrix, Vector
from qnopt.objective.box import Box
from qnopt.objective.counted import Objective
from qnopt.objective.point import Point
from qnopt.objective.scales import Scales
from qnopt.sqp.constraints import Constraints, difference_sizes

Derivatives = tuple[Point, Matrix, Scales]


def all_finite(values: np.ndarray) -> bool:
    return np.count_nonzero(np.isfinite(values)) == values.size  # A third of the time of `all`.


class Problem:
    def __init__(self, objective: Objective, constraints: Constraints, box: Box) -> None:
        self.objective, self.constraints, self.box = objective, constraints, box
        self.movable = box.lower < box.upper
        self.approximate = objective.approximate or constraints.approximate

    def derivatives(self, point: Point, c: Vector, last: Derivatives) -> Derivatives:
        """Differences take their steps from the derivatives at the last point."""
        nearby, J, scales = last
        if self.objective.approximate and not scales.is_central:
            self.objective.adopt(scales := self._guessed(point, nearby, scales))
        if not point.finite:
            point = self.objective(point.x)
        return point, self.constraints.jacobian(point.x, c, J, scales.is_central), scales

    def refined(self, c: Vector, last: Derivatives) -> Derivatives:
        """At the same point, from central differences with measured lengths."""
        point, J, scales = last
        scales = self._guessed(point, point, scales)._replace(is_central=True)
        point, scales = self.objective.measured(point.x, scales)
        return point, self.constraints.jacobian(point.x, c, J, is_central=True), scales

    def what_is_not_finite(self, point: Point, c: Vector, J: Matrix) -> str:
        if not point.finite:
            return "The gradient" if abs(point.f) < inf else "The loss"
        for what, values in ("value", c), ("Jacobian", J):
            if not all_finite(values):
                row = np.argwhere(~np.isfinite(values))[0, 0]
                return f"The {what} of {self.constraints.name(row)}"
        return ""

    def _guessed(self, point: Point, nearby: Point, scales: Scales) -> Scales:
        """A constrained loss is often linear, or zero, so its scale is that of its terms."""
        sizes = difference_sizes(point.x, nearby.f, nearby.g[None])
        slope = float(np.abs(nearby.g) @ sizes)
        terms = max(abs(nearby.f), abs(point.f)) + slope or 1.0
        variation = min(terms, max(slope, scales.decrease)) or terms
        noise = self.objective.precision * terms
        return scales._replace(
            origin=point.x - sizes, decrease=variation, noise=noise, lengths=sizes / sqrt(variation)
        )
