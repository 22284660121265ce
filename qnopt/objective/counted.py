"""The function being minimized, as the engine sees it: counted, budgeted and never asked twice."""

from collections.abc import Callable
from math import inf, isfinite, nan
from time import perf_counter
from typing import NamedTuple

import numpy as np

from qnopt.driver.stopping import Reason, Stop
from qnopt.linalg.arrays import EPS, Vector
from qnopt.linalg.vectors import norm


class Point(NamedTuple):
    """An evaluated point. Nothing writes to its arrays."""

    x: Vector
    f: float
    g: Vector
    gradient_norm: float

    @property
    def finite(self) -> bool:
        return isfinite(self.f) and isfinite(self.gradient_norm)


class BudgetSpent(Exception):
    def __init__(self, stop: Stop) -> None:
        super().__init__(stop)
        self.stop = stop


class Objective:
    """Wraps `function(x) -> (f, g)`, which leaves x alone and returns a new float64 vector.

    `precision` is the machine epsilon of the function's own arithmetic.
    """

    approximate = False  # Whether the gradient comes from differences.
    x_precision = EPS  # Of the type that the function rounds x to, which its value may not show.
    latest_value = nan  # At the last point whose gradient was differenced.

    def __init__(
        self, function: Callable[[Vector], tuple[float, Vector]], precision: float = EPS
    ) -> None:
        self._function = function
        self.precision = precision
        self.nfev = self.njev = 0
        self._recent: dict[bytes, Point] = {}
        self.limit()

    def limit(self, maxfun: float = inf, maxtime: float = inf) -> None:
        """Allow evaluations until `nfev` reaches `maxfun`, or for `maxtime` seconds from now."""
        self._maxfun, self._maxtime = maxfun, maxtime
        self._deadline = perf_counter() + maxtime

    def spend(self) -> None:
        """Count an evaluation that is about to be made, or refuse it."""
        if self.nfev + 1 > self._maxfun:
            message = f"Maximum number of evaluations reached: maxfun = {self._maxfun:.0f}."
            raise BudgetSpent(Stop(Reason.MAXFUN, message))
        if perf_counter() > self._deadline and self.nfev:
            message = f"Time limit reached: maxtime = {self._maxtime:g} s."
            raise BudgetSpent(Stop(Reason.MAXTIME, message))
        self.nfev += 1

    def coarsen(self) -> bool:
        """Count the rounding of x from now on. Return whether that changes anything."""
        finer, self.precision = self.precision, max(self.precision, self.x_precision)
        return self.precision > finer

    def forget(self) -> None:
        """Drop remembered values, because the function has changed."""
        self._recent.clear()

    def __call__(self, x: Vector, ceiling: float = inf) -> Point:
        """Evaluate at x. Where f exceeds `ceiling`, a costly gradient may be left as NaN."""
        if len(x) > 4096:  # With so many variables, two trials do not round to the same point.
            return self._evaluate(x, ceiling)
        key = x.tobytes()
        point = self._recent.get(key)
        if point is None:
            point = self._recent[key] = self._evaluate(x, ceiling)
            if len(self._recent) > 64:
                del self._recent[next(iter(self._recent))]
        return point

    def value(self, x: Vector) -> float:
        return self(x, -inf).f

    def _evaluate(self, x: Vector, ceiling: float) -> Point:
        self.spend()
        self.njev += 1
        f, g = self._function(x)
        return Point(x, f, g, norm(g))

    @property
    def steps(self) -> Vector | None:
        """The differencing steps, which are part of a run's state."""
        return None

    def restore(self, origin: Vector, steps: Vector | None) -> None:
        """Take up the settings of a run that started at `origin`."""

    def sharpen(self, point: Point, noise: float) -> Point | None:
        """The same point with a better gradient, if one can be had."""
        return None

    def outruns_gradient(self, point: Point, direction: Vector, gain: float) -> bool:
        """Whether a step is so short that the gradient's error may dominate it."""
        return False


def without_gradient(x: Vector, f: float) -> Point:
    return Point(x, f, np.full(len(x), nan), nan)
