"""The closure, as the solver's objective."""

from functools import partial
from math import isclose, sqrt

from qnopt.linalg.arrays import Vector
from qnopt.linalg.vectors import norm
from qnopt.objective.counted import Objective
from qnopt.objective.point import Point
from qnopt.torch.carryover import CutShort
from qnopt.torch.replica import Replica

# A GPU may add in another order at each call, which in bfloat16 changes a gradient by its epsilon,
# 0.8%. Dropout and fresh samples change it by far more.
RANDOM_GRADIENT_CHANGE = 0.02


class ClosureObjective(Objective):
    """Evaluates on every rank. While `replay` is set, evaluations are read from it and added."""

    def __init__(self, replica: Replica) -> None:
        super().__init__(partial(replica.ranks.everywhere, replica, "evaluate"))
        self._replica, self.x_precision = replica, replica.parameters.precision
        self.calls: dict[float, int] = {}  # The latest closure call that gave each loss.
        self.replay: CutShort | None = None

    def _evaluate(self, x: Vector) -> Point:
        replay = self.replay
        if replay is not None and (point := replay.cache.get(x)):
            self.calls[point.f] = replay.calls.get(point.f, 0)
            return point
        point = super()._evaluate(x)
        self.precision = max(self.precision, self._replica.precision)
        self.calls[point.f] = call = self._replica.counters["func_evals"]
        if replay is not None:
            replay.add(point, call)
        return point

    def is_random(self, point: Point, with_gradient: bool = True) -> bool:
        """Whether a second call at the same weights differs by more than rounding."""
        again = super()._evaluate(point.x)
        return not (
            isclose(again.f, point.f, rel_tol=sqrt(self.precision))
            and (
                not with_gradient
                or norm(again.g - point.g) <= RANDOM_GRADIENT_CHANGE * point.gradient_norm
            )
        )
