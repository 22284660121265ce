"""Is this point a minimum? The answer rests on the function's own values.

A smooth function with an accurate gradient is settled by a quick pass, with one probe for each
direction. Anything irregular calls for the careful pass, which measures the noise and takes slopes
and curvatures from values on both sides.
"""

from contextlib import suppress
from functools import partial
from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from qnopt.driver.stopping import Reason, Stop
from qnopt.linalg.arrays import EPS, Matrix, Vector
from qnopt.linalg.vectors import any_of, norm
from qnopt.objective.neighbourhood import GoalReached, Neighbourhood, random_vector
from qnopt.objective.noise import ROUGHEST, measure_noise
from qnopt.objective.point import Point
from qnopt.objective.scales import MOST_DENSE, NEWTON_REGION
from qnopt.stationarity import diagnosis
from qnopt.stationarity.bundle import shows_minimum
from qnopt.stationarity.descent import backtrack, extrapolate, falls_steadily, follow_concave
from qnopt.stationarity.lanczos import explore
from qnopt.stationarity.model import Model, Prober
from qnopt.stationarity.probes import Irregular, gain_off_bounds, gradient_probe
from qnopt.stationarity.variables import classify

# A gradient from an adaptive solver, or from the caller's own differences, is a little wrong. That
# is let pass while the decrease that it hides is below this share of the loss scale...
_INEXACT_GRADIENT = 1e-4
# ...or, where the loss falls to zero, of the decrease made. Then x is right to 3e-5 of its path.
_INEXACT_AT_ZERO = 1e-9
# A decrease that ends the run, as a share of the loss scale. In a curved valley of equal minima,
# each further pass would find as much again. Towards an asymptote, each would follow the noise.
_TRIFLE = 1e-11
_FAR = 100  # In sizes. From there on, a variable's own rounding may exceed the noise.


class Finding(NamedTuple):
    """A better point to go on from, a reason to stop, or a last point and the reason."""

    point: Point | None
    stop: Stop | None


class StationarityCheck:
    """`inverse_hessian` is a guess at it, where there are few enough variables for a matrix."""

    def __init__(self, around: Neighbourhood, inverse_hessian: Matrix | None) -> None:
        self._around, self._objective, self._point = around, around.objective, around.point
        self._variables = classify(around, inverse_hessian)
        self.model = Model(around, self._variables)
        self.measured_noise = 0.0

    def run(self, search_failed: bool) -> Finding:
        is_smooth = not (self._objective.approximate or search_failed)
        finding = self._check_smooth() if is_smooth else None
        return self._near(finding or self._careful_pass(may_be_rough=search_failed))

    def measure_noise(self, may_be_rough: bool) -> None:
        _, inwards, lengths, metric = self._variables
        n = len(lengths)
        direction = metric.step(random_vector(metric.size, n)) + inwards * lengths
        if direction.any():
            self.measured_noise = measure_noise(self._around, direction / sqrt(n), may_be_rough)

    def _near(self, finding: Finding) -> Finding:
        """Put back variables that f ignores, or that went far to gain less than rounding can."""
        around, point, (end, stop) = self._around, self._point, finding
        if end is None:
            return finding
        step = end.x - point.x
        scale = around.scales.loss_scale(point.f)
        # A variable that has stayed near zero has no size, but its length shows how far it matters.
        sizes = np.maximum(around.sizes, np.minimum(self._variables.lengths * sqrt(scale), 1.0))
        is_idle = (np.abs(step) > _FAR * sizes) | ((point.g == 0) & (end.g == 0))
        if not any_of(step[is_idle]):
            return finding
        around.goal = -inf
        near = around.at(step * ~is_idle, inf)
        if min(near.f, point.f) - end.f > NEWTON_REGION * scale:
            return finding
        if falls_steadily(around, near, end):
            return finding
        if near.finite and near.f < point.f - around.noise:
            return Finding(near, stop)
        return Finding(None, stop or self._stationary())

    def _check_smooth(self) -> Finding | None:
        """With no sign of roughness, a probe that falls far ends the check, as off a plateau."""
        around = self._around
        around.goal = self._point.f - ROUGHEST * abs(self._point.f) - around.band.most
        try:
            with suppress(Irregular):
                return self._quick_pass()
            return self._careful_pass(may_be_rough=False)
        except GoalReached:
            around.goal = -inf
            finding = self._lower_point()
            return finding if finding.point else None

    def _quick_pass(self) -> Finding:
        is_whole = self._explore(partial(gradient_probe, self._around))
        if not self.model.unmodelled and (is_whole or not self.model.flat):
            finding = self._newton_step(is_whole)
            if finding:
                return finding
        raise Irregular

    def _careful_pass(self, may_be_rough: bool) -> Finding:
        self.model = Model(self._around, self._variables)
        self.measure_noise(may_be_rough)
        around, model, tolerance = self._around, self.model, self._around.noise
        is_whole = self._explore(around.probe)
        has_kink = bool(model.probes) and diagnosis.crosses_kink(around, model.probes[0])
        if self._objective.approximate and model.gain > tolerance and not (has_kink or model.flat):
            finding = self._newton_step(is_whole)
            if finding and finding.stop:
                return finding
        backtrack(around, model.newton_step, model.gain, tolerance)
        for probe in model.unmodelled:
            follow_concave(around, probe, tolerance)
        end = None
        if around.lowest.f < self._point.f - tolerance:
            end, stop = self._lower_point()
            scale = around.scales.loss_scale(self._point.f)
            trifle = max(_TRIFLE * scale, min(around.band.target, NEWTON_REGION * scale))
            if not (end and is_whole and max(self._point.f - end.f, model.gain) < trifle):
                return Finding(end, stop)
        return self._verdict(end, has_kink)

    def _verdict(self, end: Point | None, has_kink: bool) -> Finding:
        """Nothing is lower, or only `end` by a trifle. That alone does not make a minimum."""
        around, model = self._around, self.model
        stop = diagnosis.noise_dominates(around, model.probes + model.unmodelled, model.flat > 0)
        blocked = None if stop else diagnosis.blocked(around, self._uphill())
        if has_kink and not (stop or blocked):
            blocked = diagnosis.stalled(around)
        if not (stop or blocked):
            return Finding(end, self._stationary())
        if not stop and around.lowest.f < self._point.f - around.noise:
            return Finding(end, None) if end else self._lower_point()  # It may be only a slope.
        if blocked and blocked.reason == Reason.STALLED:
            return self._at_kink(blocked)
        return Finding(None, stop or blocked)

    def _at_kink(self, stalled: Stop) -> Finding:
        """Differences across a kink are no gradients, and a bundle grows with the variables."""
        around, point = self._around, self._point
        if self._objective.approximate or len(point.x) > MOST_DENSE:
            return Finding(None, stalled)
        is_minimum = shows_minimum(around)
        lower = around.lowest if around.lowest.f < point.f - around.noise else None
        if is_minimum:
            return Finding(lower, self._stationary())
        return Finding(lower, None if lower else stalled)

    def _explore(self, prober: Prober) -> bool:
        """Measure the model. Return whether it accounts for all the decrease that is left."""
        metric, tolerance = self._variables.metric, self._around.noise
        is_whole = explore(self.model, prober, self._around, metric, tolerance)
        if self._around.box is None:
            return is_whole
        return gain_off_bounds(self._around, self.model, self._variables) <= tolerance and is_whole

    def _newton_step(self, is_whole: bool) -> Finding | None:
        """Take the model's step, unless the function contradicts it. It may be the last one."""
        around, point = self._around, self._point
        step, gain, tolerance = self.model.newton_step, self.model.gain, self._around.noise
        end = around.at(step) if any_of(step) else point
        shortfall = gain - (point.f - end.f)
        if not shortfall <= gain / 2 + around.noise or around.lowest.f < end.f - tolerance:
            return None
        if not end.finite and not (end := self._objective(end.x)).finite:
            return None
        # A step that is too long by a share δ falls short by δ·gain, and leaves δ²·gain.
        is_in_noise = gain <= tolerance or end.f >= point.f  # Then the gain is at most twice that.
        is_last = is_in_noise or (
            is_whole
            and gain <= NEWTON_REGION * around.scales.loss_scale(end.f)
            and shortfall * shortfall <= gain * tolerance
        )
        if not is_last:
            return Finding(end, None)
        end = self._polished(end)
        is_better = end.f <= point.f + tolerance and any_of(end.x != point.x)
        return Finding(end if is_better else None, self._stationary())

    def _polished(self, end: Point) -> Point:
        """Under a large constant the probes are long, and exact slopes show what that has left."""
        around, directions = self._around, self.model.directions
        slopes = directions.dot(end.g)
        if self._objective.approximate or slopes.dot(slopes) <= EPS * around.scales.decrease:
            return end
        again = around.at(end.x - self._point.x - slopes.dot(directions), inf)
        is_flatter = norm(directions.dot(again.g)) < norm(slopes)
        return again if is_flatter and again.f <= end.f + around.noise else end

    def _lower_point(self) -> Finding:
        around, point, scales = self._around, self._point, self._around.scales
        if not extrapolate(around, self._around.noise):
            return Finding(None, diagnosis.unbounded(point))
        lowest = around.lowest
        if not self._objective.approximate:
            stop = diagnosis.wrong_gradient(around, lowest.x - point.x)
            allowed = _INEXACT_GRADIENT * scales.loss_scale(point.f)
            if stop and point.f - lowest.f <= max(allowed, _INEXACT_AT_ZERO * scales.decrease):
                return Finding(None, self._stationary("gradient"))
            if stop:
                return Finding(None, stop)
        end = lowest if lowest.finite else self._objective(lowest.x)
        if not end.finite:
            message = f"The gradient is not finite just downhill: {diagnosis.describe(around)}."
            return Finding(None, Stop(Reason.NOT_FINITE, message))
        # A loss that only tends to zero, as on separable data, has then lost all its digits twice.
        has_vanished = 0 <= end.f <= EPS**2 * min(scales.decrease, 1.0)
        return Finding(end, self._stationary() if has_vanished else None)

    def _uphill(self) -> Vector:
        """The gradient's direction in the metric, or any direction if there is no gradient."""
        free, _, _, metric = self._variables
        whitened = metric.whitened_gradient(self._around.gradient * free)
        if not whitened.any():
            whitened = random_vector(metric.size, 0)
        return metric.step(whitened / norm(whitened)) if free.any() else np.zeros(len(free))

    def _stationary(self, limit: str = "function") -> Stop:
        return diagnosis.converged(self._point.f, norm(self._around.gradient), limit)
