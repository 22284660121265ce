"""Why a point that cannot be improved may still not be a minimum."""

from math import inf, isfinite, sqrt

import numpy as np

from qnopt.driver.stopping import Reason, Stop
from qnopt.linalg.arrays import EPS, Vector
from qnopt.linalg.vectors import dot, norm
from qnopt.objective.neighbourhood import Neighbourhood, Probe
from qnopt.objective.point import Point
from qnopt.objective.scales import NEWTON_REGION, USUAL_RESPONSE, assumed_noise

# Four times as far from a smooth minimum, f has risen 16 times as much. From a kink it is 4 times.
_SMOOTH_RISE = 8
_SHORTEST_MULTIPLE = 5  # Of a probe. Below it, t and t² differ too little.
_SLOPE_MARGIN = 0.25  # By which a chord may lie outside the slopes at its ends.
_NOISE_SHARE = 0.01  # Of the loss and of the decrease made. With more noise, neither is known.


def converged(f: float, gradient_norm: float, limit: str = "function") -> Stop:
    return Stop(
        Reason.STATIONARY,
        f"Converged to the precision of the {limit}: "
        f"loss {f:.6g}, gradient norm {gradient_norm:.3g}.",
    )


def unbounded(point: Point) -> Stop:
    return Stop(
        Reason.UNBOUNDED,
        f"The descent has no end: the loss is {point.f:.3g} and still falling, with "
        f"variables as large as {np.abs(point.x).max():.3g}.",
    )


def describe(around: Neighbourhood) -> str:
    return f"loss {around.point.f:.6g}, gradient norm {norm(around.gradient):.3g}"


def wrong_gradient(around: Neighbourhood, step: Vector) -> Stop | None:
    """By the mean value theorem, a short chord's slope lies between the slopes at its ends.

    The chords are on a step that lowers f. They avoid its start, where there may be a kink, and
    two must fail, since one may hold a jump.
    """
    ends = [(t, around.at(t * step, np.inf)) for t in (1 / 2, 1 / 4, 1 / 8)]
    for (far, a), (near, b) in zip(ends, ends[1:], strict=False):
        chord, slopes = (a.f - b.f) / (far - near), (dot(a.g, step), dot(b.g, step))
        margin = _SLOPE_MARGIN * abs(chord) + 2 * around.noise / (far - near)
        if not (chord < min(slopes) - margin or chord > max(slopes) + margin):
            return None
    length = norm(step)
    return Stop(
        Reason.WRONG_GRADIENT,
        f"The gradient disagrees with the function: along one direction it gives a slope of "
        f"{slopes[1] / length:.3g}, but the values give {chord / length:.3g}. Check the gradient, "
        "or leave it out to have it differenced.",
    )


def blocked(around: Neighbourhood, uphill: Vector) -> Stop | None:
    """A point from which f rises at first order is not stationary, though nothing near is lower."""
    if _is_zero(around) or not uphill.any():
        return None
    step = around.visible_step(uphill)
    if not around.contains(4 * step):
        return None
    near, far = around.change(step), around.change(4 * step)
    if near <= around.band.least / 2:  # No length gives a small rise: there is none, or a jump.
        return stalled(around) if around.band.most < far < inf else None
    if isfinite(near) and not far < _SMOOTH_RISE * near:
        return None
    if not isfinite(around.change(-step)):
        message = f"The function is not finite just downhill of here: {describe(around)}."
        return Stop(Reason.NOT_FINITE, f"{message} Bounds may keep the variables in its domain.")
    return stalled(around)


def crosses_kink(around: Neighbourhood, probe: Probe) -> bool:
    """Over t times a probe, a smooth second difference grows t² times, and a kink's t times."""
    rise = max(around.band.most, NEWTON_REGION * around.scales.loss_scale(around.point.f))
    t = sqrt(rise / probe.curvature)
    step = t * probe.step
    if t < _SHORTEST_MULTIPLE or _is_zero(around) or (np.abs(step) > around.sizes).any():
        return False
    if not (around.contains(step) and around.contains(-step)):
        return False
    between, ahead = t**1.5 * probe.curvature, around.change(step)
    return ahead - t * probe.slope < between and ahead + around.change(-step) < between


def _is_zero(around: Neighbourhood) -> bool:
    """Whether the loss has fallen to zero, as a norm does at an exact fit."""
    vanished = min(USUAL_RESPONSE * around.noise, EPS**0.5 * around.scales.decrease)
    return abs(around.point.f) <= vanished


def stalled(around: Neighbourhood, circumstance: str = "and no search finds a lower one") -> Stop:
    objective = around.objective
    if max(objective.precision, objective.x_precision) > EPS:
        cause = "Either it has a kink here, or its precision cannot resolve more: use float64."
    else:
        cause = "It may have a kink or a jump here: smooth that, or use a method without gradients."
    return Stop(
        Reason.STALLED,
        f"Stalled at a point where the function is not stationary, {circumstance}: "
        f"{describe(around)}. {cause}",
    )


def noise_dominates(around: Neighbourhood, probes: list[Probe], has_flat: bool) -> Stop | None:
    point, noise = around.point, around.noise - around.x_rounding
    if noise <= max(
        assumed_noise(point.f, around.objective.precision), _NOISE_SHARE * around.scales.decrease
    ):
        return None
    is_small = noise < _NOISE_SHARE * abs(point.f)
    short = around.objective.precision ** (1 / 3) * around.sizes
    if any(is_small or (np.abs(probe.step) < short).all() for probe in probes) or (
        is_small and not has_flat
    ):
        return None
    if around.objective.repeats(point):
        cause = "The function is rough: tighten the tolerances of any solver inside it."
    else:
        cause = "The function is random: fix its seed or its sample while it is minimized."
    return Stop(
        Reason.STALLED,
        f"Stalled in noise of {noise:.3g}, with no trend: {describe(around)}. {cause}",
    )
