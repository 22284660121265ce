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

    def repeats(self, point: Point) -> bool:
        is_same = super().repeats(point)
        self.is_random |= not is_same
        return is_same

    def test_for_randomness(self, point: Point) -> None:
        """Unlike `repeats`, it allows for rounding, as nothing else suggests randomness yet."""
        again = self._evaluate(point.x)
        self.is_random = not (
            isclose(again.f, point.f, rel_tol=self.precision**REPEATED_DIGITS)
            and norm(again.g - point.g) <= RANDOM_GRADIENT_CHANGE * point.gradient_norm
        )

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
