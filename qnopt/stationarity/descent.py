"""Looking for a lower point by values alone, where slopes cannot be trusted."""

from math import inf, sqrt

import numpy as np

from qnopt.linalg.arrays import Vector
from qnopt.objective.neighbourhood import Neighbourhood
from qnopt.objective.scales import NEWTON_REGION
from qnopt.stationarity.monitor import FARTHEST

_MOST_GROWTH = 1e10  # Enough to cross the range of floats in a few dozen trials.


def backtrack(around: Neighbourhood, step: Vector, gain: float, tolerance: float) -> None:
    """Shorten a model's step until f falls, or until the fall would be negligible."""
    while tolerance < gain < inf and not around.change(step) < -tolerance:
        step, gain = step / 4, gain / 4


def extrapolate(around: Neighbourhood, tolerance: float) -> bool:
    """Go on past the lowest point while f keeps falling. Return whether the fall has an end."""
    growth, farthest = 2.0, FARTHEST * max(1.0, np.abs(around.scales.origin).max())
    while growth >= 2:
        lowest = around.lowest
        if lowest.f == -inf or np.abs(lowest.x).max() > farthest:
            return False
        room = 1 / np.abs((lowest.x - around.point.x) / around.sizes).max()
        if 1 < room < growth:  # Slow down at the variables' sizes, so as to end in a near valley.
            growth = 2.0
        has_fallen = around.point.f - lowest.f > NEWTON_REGION * around.scales.decrease
        if around.at(growth * (lowest.x - around.point.x)).f == -inf and has_fallen:
            return False
        if around.lowest.f < lowest.f - tolerance:
            growth = min(2 * growth, _MOST_GROWTH)
        else:
            growth = min(sqrt(growth), growth / 2)
    return True
