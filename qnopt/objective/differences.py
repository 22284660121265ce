"""Gradients from function values, inside the bounds.

Forward differences serve while the steps are long. Near the end, central ones take over,
with a step for each variable fitted to its curvature and to the measured noise of the function.
"""

from collections.abc import Callable, Iterable
from math import inf
from typing import Any

import numpy as np

from qnopt.driver.budget import Budget
from qnopt.linalg.arrays import EPS, Indices, Vector
from qnopt.linalg.vectors import norm
from qnopt.objective.box import Box
from qnopt.objective.counted import Objective
from qnopt.objective.point import Point, without_gradient
from qnopt.objective.scales import Scales

SCHEMES = ("2-point", "3-point", "cs")
_FITTINGS = 12

Values = Callable[[Iterable[Vector]], Iterable[Any]]


class Differences(Objective):
    """`values(points)` gives the loss at each point, and may overwrite the points."""

    approximate = True

    def __init__(
        self,
        values: Values,
        scheme: str,
        box: Box | None,
        budget: Budget,
        absolute_step: Any = None,
        relative_step: Any = None,
    ) -> None:
        super().__init__(lambda x: self(x)[1:3], budget)
        self._values, self._scheme, self._box = values, scheme, box
        self._absolute_step, self._relative_step = absolute_step, relative_step
        self._steps: Vector | None = None
        self.approximate = scheme != "cs"

    @property
    def steps(self) -> Vector | None:
        return self._steps

    def adopt(self, scales: Scales) -> None:
        origin, steps = scales.origin, scales.steps
        given = {"eps": self._absolute_step, "finite_diff_rel_step": self._relative_step}
        for name, step in given.items():
            if step is not None and (np.size(step) not in (1, len(origin)) or not np.all(step)):
                raise ValueError(f"Option {name!r} must be one step or {len(origin)}, none zero.")
        self._typical = np.where(origin == 0, 1.0, np.abs(origin))
        self._least_sizes = 0.1 * self._typical
        self._origin, self._steps = origin, steps
        box = self._box
        self._movable = (
            np.arange(len(origin)) if box is None else np.flatnonzero(box.lower < box.upper)
        )

    def __call__(self, x: Vector, ceiling: float = inf) -> Point:
        point = self.cache.get(x)
        if point is None:
            self.budget.spend()
            (f,) = self._values([x.copy()])
            point = without_gradient(x, f.real)
            self.cache.put(point)
        if not point.finite and -inf < point.f < ceiling:
            point = self._with_gradient(x, point.f)
            self.cache.put(point)
        return point

    def _with_gradient(self, x: Vector, f: float) -> Point:
        g = np.zeros(len(x))
        chosen = self._movable
        steps = self._step_sizes(x)[chosen]
        if self._scheme == "cs":
            g[chosen] = (
                self._shifted(x.astype(complex), chosen, x[chosen] + 1j * steps).imag / steps
            )
        elif self._forward:
            g[chosen] = self._one_sided(x, f, chosen, steps)
        else:
            g[chosen], _ = self._parabola(x, f, chosen, steps)
        self.budget.njev += 1
        return Point(x, f, g, norm(g))

    @property
    def _forward(self) -> bool:
        return self._scheme == "2-point" and self._steps is None

    def _sizes(self, x: Vector) -> Vector:
        # A variable may shrink below its start, but one that is passing zero still needs a step.
        return np.maximum(np.abs(x), self._least_sizes)

    def _step_sizes(self, x: Vector) -> Vector:
        if self._steps is not None:
            steps = self._steps
        elif self._absolute_step is not None:
            steps = np.abs(self._absolute_step)
        elif self._relative_step is not None:
            steps = np.abs(self._relative_step) * np.where(x == 0, 1.0, np.abs(x))
        else:
            power = {"2-point": 1 / 2, "3-point": 1 / 3, "cs": 1}[self._scheme]
            return self.precision**power * self._sizes(x)
        return np.maximum(steps, 4 * EPS * np.abs(x))

    def _shifted(self, x: np.ndarray, chosen: Indices, coordinates: np.ndarray) -> np.ndarray:
        """The loss with each chosen variable in turn moved to its coordinate."""

        def points() -> Iterable[np.ndarray]:
            for i, coordinate in zip(chosen.tolist(), coordinates.tolist(), strict=True):
                self.budget.spend()
                point = x.copy()
                point[i] = coordinate
                yield point

        return np.array(list(self._values(points())), dtype=x.dtype)

    def _inside(self, x: Vector, chosen: Indices, steps: Vector, reach: int) -> Vector:
        """Steps turned, or shortened, so that `reach` of them fit in the box."""
        if self._box is None:
            return steps
        below, above = (x - self._box.lower)[chosen], (self._box.upper - x)[chosen]
        ahead = (above >= reach * steps) | (above >= below)
        return np.where(ahead, np.minimum(steps, above / reach), -np.minimum(steps, below / reach))

    def _slopes(self, x: Vector, f: float, chosen: Indices, steps: Vector) -> tuple[Vector, Vector]:
        """Chord slopes, and the steps as they were really taken."""
        coordinates = x[chosen] + steps
        if self._box is not None:
            coordinates = np.clip(coordinates, self._box.lower[chosen], self._box.upper[chosen])
        taken = coordinates - x[chosen]
        values = self._shifted(x, chosen, coordinates)
        with np.errstate(all="ignore"):
            return (values - f) / taken, taken

    def _one_sided(self, x: Vector, f: float, chosen: Indices, steps: Vector) -> Vector:
        steps = self._inside(x, chosen, steps, reach=1)
        slopes, _ = self._slopes(x, f, chosen, steps)
        if not np.isfinite(slopes).all():  # The function's domain ends on this side.
            lost = ~np.isfinite(slopes)
            slopes[lost], _ = self._slopes(x, f, chosen[lost], -steps[lost])
        return slopes

    def _parabola(
        self, x: Vector, f: float, chosen: Indices, steps: Vector
    ) -> tuple[Vector, Vector]:
        """Slope and curvature from a point on each side, or from two on the side with room."""
        first = self._inside(x, chosen, steps, reach=2)
        second = -first
        if self._box is not None:
            mirrored = x[chosen] + second
            fits = (mirrored >= self._box.lower[chosen]) & (mirrored <= self._box.upper[chosen])
            second = np.where(fits, second, 2 * first)
        a, first = self._slopes(x, f, chosen, first)
        b, second = self._slopes(x, f, chosen, second)
        with np.errstate(all="ignore"):
            curvature = 2 * (a - b) / (first - second)
            slopes = a - curvature * first / 2
        return np.where(np.isfinite(slopes), slopes, np.where(np.isfinite(a), a, b)), curvature

    def outruns_gradient(self, point: Point, direction: Vector, gain: float) -> bool:
        if not self._forward:
            return False
        relative = direction / self._step_sizes(point.x)
        length = norm(relative)  # In differencing steps.
        return length < 100 or gain < 30 * length * self.precision * abs(point.f)

    def refine_differences(self, point: Point, noise: float) -> Point | None:
        """Balance rounding against truncation: h³ = noise · length / curvature.

        The curvature is taken to change over a variable's size, or its journey if that is less.
        """
        if not self.approximate:
            return None
        x, f, sizes = point.x, point.f, self._sizes(point.x)
        steps = self.precision ** (1 / 3) * sizes if self._steps is None else self._steps.copy()
        longest = 0.1 * np.maximum(sizes, self._typical).clip(1)  # Even if f ignores the variable.
        journeys = np.abs(x - self._origin)
        g, pending = np.zeros(len(x)), self._movable
        for attempt in range(_FITTINGS):
            h, size = steps[pending], sizes[pending]
            g[pending], curvature = self._parabola(x, f, pending, h)
            with np.errstate(all="ignore"):
                blur = np.sqrt(noise / np.abs(curvature))  # Nothing shorter changes f visibly.
                length = np.minimum(size, np.maximum(journeys[pending], 1e3 * blur))
                best = np.max([np.cbrt(blur**2 * length), 5 * blur, 1e-10 * length], axis=0)
                unseen = np.abs(curvature) * h**2 <= 10 * noise
            longer = np.maximum(30 * h, 1e-9 * (h > size))  # A tiny start may only stand for zero.
            steep = np.abs(g[pending]) * h > 1e3 * noise
            best = np.where(unseen, np.where(steep, h, longer), best)
            best = np.where(np.isfinite(curvature), best, h / 30).clip(
                1e-14 * size, longest[pending]
            )
            again = (best > 5 * h) | (best < h / 5)
            if attempt + 1 == _FITTINGS or not again.any():
                break
            pending = pending[again]
            steps[pending] = best[again]
        if self._steps is not None and np.array_equal(steps, self._steps):
            return None
        self._steps = steps
        self.budget.njev += 1
        self.cache.clear()
        return Point(x, f, g, norm(g))
