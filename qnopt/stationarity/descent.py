"""Looking for a lower point by values alone, where slopes cannot be trusted."""

from math import inf, sqrt

import numpy as np

from qnopt.linalg.arrays import Vector
from qnopt.objective.neighbourhood import Neighbourhood, Probe
from qnopt.objective.point import Point
from qnopt.objective.scales import NEWTON_REGION
from qnopt.stationarity.monitor import FARTHEST

_SHARES = 0.11, 0.23, 0.37, 0.59  # Of a step. They are uneven, so that rounding shows no pattern.
_SLACK = 0.1  # For the noise in a decrease that is only just measurable.
_MOST_GROWTH = 1e10  # Enough to cross the range of floats in a few dozen trials.


def backtrack(around: Neighbourhood, step: Vector, gain: float, tolerance: float) -> None:
    """Shorten a model's step until f falls, or until the fall would be negligible."""
    while tolerance < gain < inf and not around.change(step) < -tolerance:
        step, gain = step / 4, gain / 4


def follow_concave(around: Neighbourhood, probe: Probe, tolerance: float) -> None:
    """Lengthen a concave probe while f falls, until the fall stands clear of the noise."""
    step, change, goal = probe.step, 0.0, around.point.f - tolerance
    while probe.curvature < 0 and around.lowest.f >= goal:
        step, before = 4 * step, change
        if not (change := around.change(step)) < before:
            return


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


def falls_steadily(around: Neighbourhood, start: Point, end: Point) -> bool:
    """Whether f falls from one point to the other below the chord, as rounding does not."""
    decrease, offset, step = start.f - end.f, start.x - around.point.x, end.x - start.x
    if not decrease > around.band.least:
        return False
    shares = ((t, (start.f - around.at(offset + t * step).f) / decrease) for t in _SHARES)
    return all(share > t * (1 - _SLACK) for t, share in shares)
