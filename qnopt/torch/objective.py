"""The closure, as the solver's objective."""

from functools import partial
from math import isclose

from qnopt.linalg.arrays import Vector
from qnopt.linalg.vectors import norm
from qnopt.objective.counted import Objective
from qnopt.objective.point import Point
from qnopt.torch.carryover import CutShort
from qnopt.torch.replica import Replica

# A GPU may add in another order at each call. That leaves most of the loss's digits, and changes a
# bfloat16 gradient by about its epsilon, 0.8%. Dropout and fresh samples change far more.
REPEATED_DIGITS = 2 / 3
RANDOM_GRADIENT_CHANGE = 0.02


class ClosureObjective(Objective):
    """Evaluates on every rank. While `replay` is set, the points in it cost nothing."""

    def __init__(self, replica: Replica) -> None:
        super().__init__(partial(replica.ranks.everywhere, replica, "evaluate"))
        self._replica, self.x_precision = replica, replica.parameters.precision
        self.calls: dict[float, int] = {}  # The latest closure call that gave each loss.
        self.is_random = False  # As far as is known.
        self.replay: CutShort | None = None
        self._since_replay: list[Point] = []

    def end_replay(self, keep: bool) -> None:
        """`keep` adds the new points to it, for an iteration that was cut short again."""
        if keep and self.replay is not None:
            for point in self._since_replay:
                self.replay.add(point, self.calls[point.f])
        self.replay, self._since_replay = None, []

    def test_start(self, point: Point) -> None:
        """Evaluate again. Behind a layer of zeros, only the gradient shows dropout."""
        again = self._evaluate(point.x)
        has_changed = norm(again.g - point.g) > RANDOM_GRADIENT_CHANGE * point.gradient_norm
        self.is_random |= has_changed or self._differ(again.f, point.f)

    def test_end(self, point: Point, decrease: float) -> None:
        """The same where a run has ended after some `decrease`, and the gradient is rounding."""
        self.is_random |= self._differ(self._evaluate(point.x).f, point.f, decrease)

    def _differ(self, a: float, b: float, decrease: float = 0.0) -> bool:
        """A loss that has fallen to zero is a sum of squared rounding errors."""
        rounding = self.precision**REPEATED_DIGITS
        return not isclose(a, b, rel_tol=rounding, abs_tol=rounding**2 * abs(decrease))

    def _evaluate(self, x: Vector) -> Point:
        replay = self.replay
        if replay is not None and (point := replay.cache.get(x)):
            self.calls[point.f] = replay.calls.get(point.f, 0)
            return point
        point = super()._evaluate(x)
        self.precision = max(self.precision, self._replica.precision)
        self.calls[point.f] = self._replica.counters["func_evals"]
        if replay is not None:
            self._since_replay.append(point)
        return point
