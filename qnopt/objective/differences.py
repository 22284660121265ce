"""An objective whose gradient comes from its values.

The steps follow from each variable's measured length L and the noise ε (Gill, Murray, Saunders and
Wright, 1983). A forward step of 2L√ε balances truncation against noise, and leaves the slope wrong
by 2√ε/L. Central differences take over if that is too much.
"""

from collections.abc import Callable, Iterable, Iterator
from math import inf, sqrt
from typing import Any

import numpy as np

from qnopt.driver.budget import Budget
from qnopt.linalg.arrays import EPS, UNDERFLOW, Vector
from qnopt.linalg.vectors import norm
from qnopt.objective.box import Box
from qnopt.objective.counted import Objective
from qnopt.objective.length_search import LengthSearch
from qnopt.objective.neighbourhood import LEAST_ROUNDINGS
from qnopt.objective.point import Point, without_gradient
from qnopt.objective.quotients import Quotients
from qnopt.objective.scales import Scales, assumed_noise

SCHEMES = ("2-point", "3-point", "cs")
# Lengths need only be right to a small factor, so their probes may change f by this share of it.
_LONGEST_FIT = 1e-4
# At x = 0, no rounding stops a probe from shrinking into noise, so this share of the size does.
_SHORTEST_FIT = 1e-60
_LEAST_STEP = 4  # In roundings of x.


class Differences(Objective):
    """`values(points)` gives the loss at each point, and may overwrite the points."""

    def __init__(
        self,
        values: Callable[[Iterable[Vector]], Iterable[Any]],
        scheme: str,
        box: Box | None,
        budget: Budget,
        absolute_step: Any = None,
        relative_step: Any = None,
    ) -> None:
        super().__init__(lambda x: self(x)[1:3], budget)
        self._values, self._scheme, self._box = values, scheme, box
        self._absolute_step, self._relative_step = absolute_step, relative_step
        self.approximate = scheme != "cs"

    def adopt(self, scales: Scales) -> None:
        n, box = len(scales.origin), self._box
        given = {"eps": self._absolute_step, "finite_diff_rel_step": self._relative_step}
        for name, step in given.items():
            if step is not None and (np.size(step) not in (1, n) or not np.all(step)):
                raise ValueError(f"Option {name!r} must be one step or {n}, none zero.")
        self._movable = np.arange(n) if box is None else np.flatnonzero(box.lower < box.upper)
        self._scales = scales
        self._is_central = scales.is_central or self._scheme == "3-point"

    def __call__(self, x: Vector, ceiling: float = inf) -> Point:
        point = self.cache.get(x)
        if point is None:
            self.cache.put(point := self._evaluate(x))
        if not point.finite and -inf < point.f < ceiling:
            quotients, chosen = Quotients(self._counted, x, point.f, self._box), self._movable
            steps = self.steps(x, point.f)[chosen]
            if not self.approximate:
                point = self._with_slopes(point, quotients.complex_step(chosen, steps))
            elif self._is_central:
                point = self._with_slopes(point, quotients.central(chosen, steps)[0])
            else:
                point = self._with_slopes(point, quotients.forward(chosen, steps))
        return point

    def measured(self, x: Vector, scales: Scales) -> tuple[Point, Scales]:
        """The point with a new gradient, and the scales with the lengths that were met there."""
        self.adopt(scales)
        point = self(x, -inf)
        self.cache.clear()
        self.cache.put(point := without_gradient(x, point.f))
        is_given = self._absolute_step is not None or self._relative_step is not None
        if is_given or not self.approximate or not abs(point.f) < inf:
            return self(x), scales
        slopes, lengths = self._fit(point, scales)
        self.adopt(scales := scales._replace(lengths=lengths))
        return self._with_slopes(point, slopes), scales

    def slope_error(self, point: Point, direction: Vector) -> float:
        """How wrong the gradient's account of a step may be."""
        if not self.approximate:
            return 0.0
        steps, noise = self.steps(point.x, point.f), self._noise(point.x, point.f)
        return (1 if self._is_central else 4) * noise * norm(direction / steps)

    def steps(self, x: Vector, f: float) -> Vector:
        scales, magnitudes = self._scales, np.abs(x)
        if self._absolute_step is not None:
            steps = np.abs(self._absolute_step)
        elif self._relative_step is not None:
            steps = np.abs(self._relative_step) * np.where(x == 0, 1.0, magnitudes)
        elif not self.approximate:
            return EPS * scales.sizes(x)
        elif scales.lengths is None:
            steps = self.precision ** (1 / 3 if self._is_central else 1 / 2) * scales.sizes(x)
        elif self._is_central:
            steps = sqrt(scales.band(f, self._noise(x, f)).target) * scales.lengths
        else:
            steps = 2 * sqrt(self._noise(x, f)) * scales.lengths
        return np.maximum(steps, _LEAST_STEP * EPS * magnitudes)

    def _evaluate(self, x: Vector) -> Point:
        self.budget.spend()
        (f,) = self._values([x.copy()])
        return without_gradient(x, f.real)

    def _noise(self, x: Vector, f: float) -> float:
        """In a sum of squares, rounding each residual gives the term in √f."""
        lengths = self._scales.lengths
        residuals = 0.0 if lengths is None else sqrt(abs(f)) * norm(x / lengths)
        return max(self._scales.noise, self.precision * (abs(f) + residuals), UNDERFLOW)

    def _fit(self, point: Point, scales: Scales) -> tuple[Vector, Vector]:
        """Slopes and lengths from central differences, with the variables searched side by side."""
        x, f, movable = point.x, point.f, self._movable
        sizes = scales.sizes(x)
        shortest = np.maximum(LEAST_ROUNDINGS * self.precision * np.abs(x), _SHORTEST_FIT * sizes)
        first = self.precision ** (1 / 4) * sizes
        if scales.lengths is not None:
            first = sqrt(scales.band(f, self._noise(x, f)).target) * scales.lengths
        steps = np.clip(first, shortest, sizes)[movable]
        quotients = Quotients(self._counted, x, f, self._box)
        slopes, curvatures = quotients.central(movable, steps)

        # The values that were differenced may be far larger than f, which is often zero at x0.
        is_straight = np.abs(curvatures * steps) < np.abs(slopes) / 100
        size = max([abs(f), *np.abs(slopes * steps)[is_straight].tolist()])
        band = scales.band(size, max(scales.noise, assumed_noise(size, self.precision)))
        band = band._replace(most=max(band.most, _LONGEST_FIT * size))
        limits = zip(
            steps.tolist(), shortest[movable].tolist(), sizes[movable].tolist(), strict=True
        )
        searches = [LengthSearch(band, *limit, longest=max(limit[2], 1.0)) for limit in limits]
        pending = list(range(len(movable)))
        while True:
            changes, responses = (slopes * steps).tolist(), (curvatures * steps * steps).tolist()
            pending = [i for i in pending if not searches[i].update(changes[i], responses[i])]
            if not pending:
                break
            steps[pending] = [searches[i].length for i in pending]
            slopes[pending], curvatures[pending] = quotients.central(
                movable[pending], steps[pending]
            )

        # Where no probe showed a curvature, the variable's size stands in until it does.
        found = np.array([search.found for search in searches], dtype=bool)
        lengths = sizes / sqrt(max(size, scales.decrease) or 1.0)
        lengths[movable[found]] = (steps / np.sqrt(np.maximum(np.abs(responses), band.least)))[
            found
        ]
        return slopes, lengths

    def _with_slopes(self, point: Point, slopes: Vector) -> Point:
        g = np.zeros(len(point.x))
        g[self._movable] = slopes
        self.budget.njev += 1
        self.cache.put(point := Point(point.x, point.f, g, norm(g)))
        return point

    def _counted(self, points: Iterable[Vector], count: int) -> Iterator[Any]:
        """A batch is refused whole, because workers take all its points before evaluating any."""
        self.budget.spend(count)
        return iter(self._values(points))
