"""The function around one point, seen through probes whose lengths suit its noise."""

from functools import lru_cache
from math import inf, isfinite, sqrt
from typing import NamedTuple

import numpy as np

from qnopt.linalg.arrays import EPS, UNDERFLOW, Vector
from qnopt.linalg.vectors import any_of, dot, largest, norm
from qnopt.objective.box import Box
from qnopt.objective.counted import Objective
from qnopt.objective.length_search import LengthSearch
from qnopt.objective.point import Point
from qnopt.objective.scales import NEAR, ZERO_RESOLUTION, Band, Scales, assumed_noise

NEGLIGIBLE = 1e-14  # A decrease, as a share of the loss scale. It is about the rounding of a sum.
LEAST_ROUNDINGS = 30  # A probe spans this many roundings of x, so that it keeps its direction.
MOST_CONDITION = 1e14  # A curvature that is smaller beside its parts' is their rounding.
FARTHEST = 1e40  # In sizes. A function that is still flat there ignores the direction.
# Of a random vector. Symmetry puts many saddles along one variable, which a tiny entry would hide.
_LEAST_ENTRY = 0.1


class Probe(NamedTuple):
    """Along the step p, f(x + tp) ≈ f + slope·t + curvature·t²/2."""

    step: Vector
    slope: float
    curvature: float
    end: Point  # At x + p.


class GoalReached(Exception):
    """A probe has found a value below the neighbourhood's `goal`."""


class Neighbourhood:
    """It remembers the lowest point that it has evaluated, and never leaves the box."""

    def __init__(
        self, objective: Objective, point: Point, gradient: Vector, box: Box | None, scales: Scales
    ) -> None:
        """`gradient` is the point's, without the entries of active variables."""
        self.objective, self.point, self.box, self.scales = objective, point, box, scales
        self.gradient, self.lowest, self.left_domain = gradient, point, False
        self.goal = -inf
        self.sizes = scales.sizes(point.x)
        x_precision = max(objective.precision, objective.x_precision)
        self.resolution = x_precision * np.abs(point.x) + ZERO_RESOLUTION * np.abs(scales.origin)
        self.resolution += 1e-300
        self.x_rounding = norm(gradient * self.resolution) + UNDERFLOW  # Its effect on f.
        if point.f == 0:  # It has underflowed or cancelled, so its digits say nothing of its noise.
            self.x_rounding += EPS**2 * scales.decrease
        self.assume(assumed_noise(point.f, objective.precision))

    def assume(self, noise: float) -> None:
        """From now on, a change in f below `self.noise` does not count."""
        negligible = NEGLIGIBLE * self.scales.loss_scale(self.point.f)
        self.noise = max(noise, negligible) + self.x_rounding
        self.band = self.scales.band(self.point.f, self.noise)

    def inside(self, step: Vector) -> Vector:
        x = self.point.x + step
        return x if self.box is None else self.box.clip(x)

    def contains(self, step: Vector) -> bool:
        return self.box is None or not any_of(self.box.leaves(self.point.x, step))

    def at(self, step: Vector, ceiling: float = -inf) -> Point:
        """The point at x + step. Below `ceiling` it has its gradient, even where that is costly."""
        point = self.objective(self.inside(step), ceiling)
        self.left_domain |= not isfinite(point.f)
        if point.f < self.lowest.f and self._is_credible(point):
            self.lowest = point
            if point.f < self.goal:
                raise GoalReached
        return point

    def _is_credible(self, point: Point) -> bool:
        """Nearby, −∞ is a pole. Far out it may be the logarithm of an underflow."""
        if largest((point.x - self.point.x) / self.sizes) < NEAR:
            return True
        decrease = self.point.f - point.f
        return self.noise < decrease < inf and self.objective.confirms(
            self.point.x, point, decrease
        )

    def change(self, step: Vector) -> float:
        return self.at(step).f - self.point.f

    def length_search(self, direction: Vector, band: Band) -> LengthSearch:
        """For a multiple of a direction whose curvature is thought to be 1."""
        shortest = LEAST_ROUNDINGS / largest(direction / self.resolution)
        size = max(1 / largest(direction / self.sizes), shortest)
        longest = FARTHEST / largest(direction / np.maximum(self.sizes, 1.0))
        return LengthSearch(band, band.target**0.5, shortest, size, longest)

    def probe(self, direction: Vector) -> Probe | None:
        """Slope and curvature from values alone, or None where no length shows them."""
        search, step, room = self.length_search(direction, self.band), None, inf
        while True:
            previous, (probe, second_difference) = step, self._parabola(search.length * direction)
            step = probe.step
            if room == inf and abs(second_difference) < self.band.least and len(step) > 1:
                search.limit(room := self._room_to_grow(step))
            if search.update(probe.slope, second_difference):
                return probe if search.found else None
            if previous is not None and np.array_equal(step, previous):  # The box ends here.
                return None

    def visible_step(self, direction: Vector) -> Vector:
        """A step along the direction over which f changes by just enough to be measured."""
        least = self.band.least
        search = self.length_search(direction, Band(least, 3 * least, 10 * least))
        while True:
            step = search.length * direction
            if not self.contains(step) and self.contains(-step):
                step = -step
            if search.update(0.0, self.change(step)) or search.length > search.size:
                return step

    def _room_to_grow(self, step: Vector) -> float:
        """By what factor a step that f ignores may grow, before its parts' rounding shows in f.

        On a plateau f ignores the parts too. Where variables are redundant, the parts cancel.
        """
        shares = random_vector(len(step), 0).argsort() / (len(step) - 1)
        parts = abs(self.change(shares * step))
        return sqrt(MOST_CONDITION * self.band.least / parts) if parts > self.band.least else inf

    def _parabola(self, step: Vector) -> tuple[Probe, float]:
        """Through a point on each side, or through two on the side that has room and is finite."""
        x, f = self.point.x, self.point.f
        ahead, behind = self.inside(step) - x, self.inside(-step) - x
        if self.box is not None and dot(ahead, step) < -dot(behind, step):
            ahead = behind
        end = self.at(ahead)
        back = self.at(-ahead) if self.contains(-ahead) else None
        if back and isfinite(back.f) and not isfinite(end.f):
            ahead, end, back = -ahead, back, end
        if back and isfinite(back.f):
            second_difference = curvature = (end.f - f) + (back.f - f)
        else:
            second_difference = (end.f - f) - 2 * self.change(ahead / 2)
            curvature = 4 * second_difference
        return Probe(ahead, end.f - f - curvature / 2, curvature, end), second_difference


def random_vector(n: int, number: int) -> Vector:
    """Nearly normal deviates that depend only on the arguments, so that runs can be repeated."""
    return _short_random(n, number) if n <= 1000 else _short_random.__wrapped__(n, number)


@lru_cache(maxsize=256)
def _short_random(n: int, number: int) -> Vector:
    deviates = np.random.default_rng([n, number]).standard_normal(n)
    return deviates + np.copysign(_LEAST_ENTRY, deviates)
