"""Noticing cheaply, at every iteration, that a run may be over.

Nothing here ends a run in success: it only calls for the stationarity check.
"""

from math import inf, sqrt
from typing import NamedTuple

from qnopt.linalg.arrays import EPS, OVERFLOW, Vector
from qnopt.linalg.vectors import norm
from qnopt.linesearch.line import Line, Trial
from qnopt.objective.counted import Objective
from qnopt.objective.scales import ZERO_RESOLUTION, Scales

FARTHEST = 1e100  # Beyond this multiple of the start, squares of x approach overflow.
# Trials spent while neither the loss nor the gain that H predicts fell. Inside the noise of f,
# exact slopes may still lead somewhere, and differences cannot.
PATIENCE, PATIENCE_WITH_DIFFERENCES = 20, 4
_NOTABLE = 1e-3  # A step's share of the decrease that was made before it, or that it promised.
_LEAP = 0.25  # Of |x|. Ill-conditioned quadratics often take late steps of a fifth of this.
_STEP_ROUNDINGS = 8  # A step of fewer roundings of x has lost its direction.


class Stagnation(NamedTuple):
    trials: int = 0  # Since the loss, or the gain that H predicts, last fell.
    least_gain: float = inf

    def after(self, line: Line, trial: Trial, scales: Scales, is_updated: bool) -> "Stagnation":
        gain, decrease = -line.start.slope, line.start.point.f - trial.point.f
        # Inside the noise, `trial.change` comes from the slopes.
        has_fallen = decrease > line.noise or -trial.change > _NOTABLE * scales.decrease
        is_crawling = not is_updated and -trial.change < _NOTABLE * gain
        if (has_fallen or gain < self.least_gain / 2) and not is_crawling:
            return Stagnation(0, gain)
        return Stagnation(self.trials + line.trials, self.least_gain)


class Monitor:
    def __init__(self, objective: Objective, origin: Vector) -> None:
        self._objective, self._origin_norm = objective, norm(origin)
        self._patience = PATIENCE_WITH_DIFFERENCES if objective.approximate else PATIENCE

    def diverges(self, line: Line) -> bool:
        point = line.start.point
        return line.x_norm > FARTHEST * max(1.0, self._origin_norm) or point.f < -OVERFLOW

    def is_late_leap(self, line: Line, trial: Trial, scales: Scales, last_decrease: float) -> bool:
        """Whether a run that had all but settled moves far, as it does towards an asymptote."""
        if _NOTABLE * scales.loss_scale(line.start.point.f) <= last_decrease < inf:
            return False
        if not scales.decrease:  # The last decrease is unknown at the start, as after a recovery.
            return False
        return trial.step * line.length > _LEAP * max(line.x_norm, self._origin_norm)

    def has_settled(self, line: Line, scales: Scales, share: float, recoveries: int) -> bool:
        """Whether the gain that H predicts is a negligible share of the loss scale."""
        point, gain = line.start.point, -line.start.slope
        if gain < EPS ** (2 + recoveries) * scales.decrease:
            return True  # A loss that heads for zero has all but arrived.
        # Each time that the check has found more, H's own estimate is trusted less.
        if gain > share * 0.1**recoveries * scales.loss_scale(point.f):
            return False
        # Where noise hides what is left from the check, exact slopes go further by themselves.
        return self._objective.approximate or line.noise < sqrt(share) * scales.decrease

    def lost_in_rounding(self, line: Line, gradient: Vector, stagnation: Stagnation) -> bool:
        """Whether the gain that H predicts is lost in the rounding of f, of x or of the slope."""
        objective, point, gain = self._objective, line.start.point, -line.start.slope
        if stagnation.trials >= self._patience or gain <= line.slope_error:
            return True
        precision, step = objective.precision, line.length
        if step > sqrt(precision) * max(line.x_norm, self._origin_norm):
            return False
        resolution = _STEP_ROUNDINGS * precision * norm(gradient * point.x)  # They are independent.
        return gain <= resolution or step <= ZERO_RESOLUTION * self._origin_norm
