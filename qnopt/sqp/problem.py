"""The loss, the constraints and the box together, and their derivatives at a point."""

from collections.abc import Callable
from math import inf, sqrt

import numpy as np

from qnopt.linalg.arrays import Matrix, Vector
from qnopt.linalg.vectors import dot
from qnopt.objective.box import Box
from qnopt.objective.counted import Objective
from qnopt.objective.neighbourhood import Neighbourhood, random_vector
from qnopt.objective.noise import measure_noise
from qnopt.objective.point import Point
from qnopt.objective.scales import Scales
from qnopt.sqp.constraints import Constraints, difference_sizes
from qnopt.sqp.state import SqpState


def all_finite(values: np.ndarray) -> bool:
    return np.count_nonzero(np.isfinite(values)) == values.size  # A third of the time of `all`.


class Problem:
    def __init__(self, objective: Objective, constraints: Constraints, box: Box) -> None:
        self.objective, self.constraints, self.box = objective, constraints, box
        self.movable = box.lower < box.upper
        self.approximate = objective.approximate or constraints.approximate

    def derivatives(self, point: Point, c: Vector, last: SqpState) -> tuple[Point, Matrix, Scales]:
        """Differences take their steps from the derivatives at the last point."""
        scales = last.scales
        if self.objective.approximate and not scales.is_central:
            self.objective.adopt(scales := self._guessed(point, last))
        if not point.finite:
            point = self.objective(point.x)
        return point, self.constraints.jacobian(point.x, c, last), scales

    def refined(self, state: SqpState, weights: Vector, may_be_rough: bool) -> SqpState:
        """With central differences, whose steps suit the measured noise of the loss and rows."""
        (x, f, g, _), c, c_noise = state.point, state.c, 0.0
        scales = self._guessed(state.point, state)._replace(is_central=True)

        def noise(change: Callable[[Vector], float]) -> float:
            """Of a function that is zero at x, and whose terms are about 1."""
            objective = Objective(lambda z: (1 + change(z), 0 * x))
            around = Neighbourhood(objective, objective(x), 0 * x, self.box, Scales(scales.origin))
            direction = around.sizes * random_vector(len(x), 0) * self.movable
            return measure_noise(around, direction, may_be_rough) if direction.any() else 0.0

        if self.objective.approximate:
            unit = abs(f) + min(dot(np.abs(g), scales.sizes(x)), state.ranges.spread) or 1.0
            f_noise = unit * noise(lambda z: (self.objective.value(z) - f) / unit)
            scales = scales._replace(noise=max(f_noise, scales.noise))
        if self.constraints.approximate:
            mix = weights * np.sign(random_vector(len(c), 0))
            c_noise = noise(lambda z: float(mix @ (self.constraints.values(z) - c)))
        point, scales = self.objective.measured(x, scales)
        state = state._replace(scales=scales, c_noise=c_noise)
        J = self.constraints.jacobian(x, c, state)
        return state if self.what_is_not_finite(point, c, J) else state._replace(point=point, J=J)

    def what_is_not_finite(self, point: Point, c: Vector, J: Matrix) -> str:
        if not point.finite:
            return "The gradient" if abs(point.f) < inf else "The loss"
        for what, values in ("value", c), ("Jacobian", J):
            if not all_finite(values):
                row = np.argwhere(~np.isfinite(values))[0, 0]
                return f"The {what} of {self.constraints.name(row)}"
        return ""

    def _guessed(self, point: Point, last: SqpState) -> Scales:
        """A constrained loss is often linear, or zero, so its scale is that of its terms."""
        nearby, scales = last.point, last.scales
        sizes = difference_sizes(point.x, nearby.f, nearby.g[None], last.ranges.travelled)
        slope = dot(np.abs(nearby.g), sizes)
        terms = max(abs(nearby.f), abs(point.f)) + slope or 1.0
        variation = min(terms, max(slope, scales.decrease)) or terms
        noise = self.objective.precision * terms
        return scales._replace(
            origin=point.x - sizes, decrease=variation, noise=noise, lengths=sizes / sqrt(variation)
        )
