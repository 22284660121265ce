"""The function being minimized, as a solver sees it: counted, and not asked twice in a step."""

from collections.abc import Callable
from math import inf

from qnopt.driver.budget import Budget
from qnopt.linalg.arrays import EPS, Vector
from qnopt.linalg.vectors import norm
from qnopt.objective.point import Cache, Point
from qnopt.objective.scales import Scales

CACHED_POINTS = 64  # More than a line search tries.
MOST_CACHED_VARIABLES = 4096  # With more, two trials do not round to the same point.
# Shares of a step, so small that no smooth function changes much. Their ratios are irrational,
# because rounding errors can be periodic.
_SHORT_BY = tuple(1e-5 * prime**0.5 for prime in (2, 7, 3, 11))
# If a decrease is mere error, k neighbours agree to a share q of it with a chance of about qᵏ.
_CHANCE = 1e-6


class Objective:
    """Wraps `function(x) -> (f, g)`, which leaves x alone and returns a new vector.

    That is float64, except that L-BFGS also takes the float32 gradient of a large network.

    `precision` is the machine epsilon of the function's own arithmetic, and `x_precision` that of
    the type to which it rounds x. Clear `cache` when the function changes.
    """

    approximate = False  # Whether the gradient comes from differences.
    x_precision = EPS

    def __init__(
        self, function: Callable[[Vector], tuple[float, Vector]], budget: Budget | None = None
    ) -> None:
        self._function, self.budget = function, budget or Budget()
        self.precision = EPS
        self.cache = Cache(CACHED_POINTS)

    def __call__(self, x: Vector, ceiling: float = inf) -> Point:
        """Evaluate at x. Where f exceeds `ceiling`, a costly gradient may be left as NaN."""
        point = self.cache.get(x)
        if point is None:
            point = self._evaluate(x)
            if len(x) <= MOST_CACHED_VARIABLES:
                self.cache.put(point)
        return point

    def forget_all_but(self, point: Point) -> None:
        """Between iterations, so that a resumed run evaluates what the unbroken one does."""
        self.cache.clear(point if len(point.x) <= MOST_CACHED_VARIABLES else None)

    def value(self, x: Vector) -> float:
        return self(x, -inf).f

    def adopt(self, scales: Scales) -> None:
        """Take up what a run has measured."""

    def measured(self, x: Vector, scales: Scales) -> tuple[Point, Scales]:
        """The point, and the scales with whatever computing its gradient has added to them."""
        return self(x), scales

    def slope_error(self, point: Point, direction: Vector) -> float:
        """How wrong the gradient's account of a step may be."""
        return 0.0

    def confirms(self, start: Vector, end: Point, decrease: float) -> bool:
        """Whether a decrease is real. Points just short of `end` would not share an error.

        Far from where it was meant to be used, a formula may lose all its digits.
        """
        scatter = 0.0
        for count, share in enumerate(_SHORT_BY, 1):
            change = abs(self.value(end.x - share * (end.x - start)) - end.f)
            if not change <= _CHANCE ** (1 / len(_SHORT_BY)) * decrease:
                break
            if (scatter := max(scatter, change)) <= _CHANCE ** (1 / count) * decrease:
                return True
        return False

    def repeats(self, point: Point) -> bool:
        """Whether a second evaluation gives the same value."""
        return self._evaluate(point.x).f == point.f

    def _evaluate(self, x: Vector) -> Point:
        self.budget.spend()
        f, g = self._function(x)
        if -inf < f < inf:  # Or else no gradient is asked for.
            self.budget.njev += 1
        return Point(x, f, g, norm(g))
