"""The closure, as the solver's objective."""

from math import inf, isclose, sqrt

import numpy as np
from numpy.typing import DTypeLike

from qnopt.driver.budget import BudgetSpent
from qnopt.linalg.arrays import Vector
from qnopt.linalg.vectors import LONG, norm
from qnopt.objective.box import Box
from qnopt.objective.counted import Objective
from qnopt.objective.neighbourhood import random_vector
from qnopt.objective.point import Point
from qnopt.quasi_newton.methods import Method
from qnopt.torch.carryover import CutShort
from qnopt.torch.parameters import FlatParameters
from qnopt.torch.replica import Replica

# A GPU may add in another order at each call. That leaves most of the loss's digits, and changes a
# bfloat16 gradient by about its epsilon, 0.8%. Dropout and fresh samples change far more.
REPEATED_DIGITS = 2 / 3
RANDOM_GRADIENT_CHANGE = 0.02


class ClosureObjective(Objective):
    """Evaluates on every rank. While `replay` is set, the points in it cost nothing."""

    def __init__(self, replica: Replica, method: Method, box: Box | None) -> None:
        dtype = _gradient_type(replica.parameters, method)
        super().__init__(lambda x: replica.ranks.everywhere(replica, "evaluate", x, dtype))
        self._replica, self._box, self.x_precision = replica, box, replica.parameters.precision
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
        if has_changed or self._differ(again.f, point.f):
            self.is_random |= not self._is_rounding(point, again)

    def test_end(self, point: Point) -> None:
        """The same where a run has ended, and its gradient may be all rounding."""
        again = self._evaluate(point.x)
        if self._differ(again.f, point.f):
            self.is_random |= not self._is_rounding(point, again)

    def slope_beside_zeros(self, point: Point) -> float | None:
        """The gradient's norm once the weights that are zero, with no slope, have moved a little.

        A new loss may make a saddle of such a point, and leave its value and gradient as they are.
        """
        zeros = (point.x == 0) & (point.g == 0)
        if not zeros.any():
            return None
        near = self._nearby(point.x, zeros)
        return near.gradient_norm if near.finite else inf

    def _differ(self, a: float, b: float) -> bool:
        return not isclose(a, b, rel_tol=self.precision**REPEATED_DIGITS)

    def _is_rounding(self, point: Point, again: Point) -> bool:
        """Near a minimum, rounding is a large share of the gradient, and of a loss near zero.

        It is far less than the effect of moving x in the middle of its digits. Randomness is not.
        """
        try:
            near = self._nearby(point.x, point.x)
        except BudgetSpent:
            return False
        share = max(self.precision, self.x_precision) ** (1 / 4)
        return norm(again.g - point.g) <= share * norm(near.g - point.g) and (
            abs(again.f - point.f) <= share * abs(near.f - point.f)
            or not self._differ(again.f, point.f)
        )

    def _nearby(self, x: Vector, sizes: np.ndarray) -> Point:
        shares = sqrt(max(self.precision, self.x_precision)) * random_vector(len(x), 0)
        near = x + shares * sizes
        return self._evaluate(near if self._box is None else self._box.clip(near))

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


def _gradient_type(parameters: FlatParameters, method: Method) -> DTypeLike:
    """L-BFGS keeps a narrow model's pairs in float32, so wider gradients would only cost time.

    The other methods subtract products with H, and BLAS would widen a short vector at each call.
    """
    is_narrow = parameters.is_narrow and method.keeps_pairs and parameters.size > LONG
    return np.float32 if is_narrow else np.float64
