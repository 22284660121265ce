"""The check's probes that use more than values along a free direction."""

from math import inf

import numpy as np

from qnopt.linalg.arrays import Vector
from qnopt.linalg.vectors import dot
from qnopt.objective.neighbourhood import Neighbourhood, Probe
from qnopt.objective.scales import MOST_DENSE
from qnopt.stationarity.descent import backtrack
from qnopt.stationarity.model import Model
from qnopt.stationarity.variables import Variables

_MOST_MISFIT = 0.1  # Between a probe's values and its gradients, as a share of its curvature.
_QUICK_TRIALS = 3  # A quadratic needs two: the second has the right length.


class Irregular(Exception):
    """A probe has met something that is not a convex quadratic."""


def gradient_probe(around: Neighbourhood, direction: Vector) -> Probe | None:
    """Slope and curvature from the gradient at one point, confirmed by the value there."""
    point = around.point
    search = around.length_search(direction, around.band)
    for _ in range(_QUICK_TRIALS):
        step = search.length * direction
        end = around.at(step if around.contains(step) else -step, inf)
        step = end.x - point.x
        slope, curvature = dot(point.g, step), dot(end.g - point.g, step)
        if abs(curvature) + abs(end.f - point.f) < around.noise:
            return around.probe(direction)  # It may be flat, which only long probes can tell.
        if search.update(0.0, curvature):
            misfit = end.f - point.f - slope - curvature / 2
            if search.found and abs(misfit) <= _MOST_MISFIT * curvature:
                return Probe(step, slope, curvature, end)
            break
    raise Irregular


def gain_off_bounds(around: Neighbourhood, model: Model, variables: Variables) -> float:
    """Probe the variables that rest on a bound with little force: together, then singly."""
    _, inwards, lengths, _ = variables
    resting, total = np.flatnonzero(inwards), 0.0
    groups = [resting] if len(resting) > 1 else []
    if len(resting) == 1 or len(lengths) <= MOST_DENSE:
        groups += list(resting[:, None])
    for group in groups:
        direction = np.zeros(len(lengths))
        direction[group] = inwards[group] * lengths[group]
        probe, _ = model.conjugate_probe(direction, around.probe)
        if probe and probe.curvature > 0:
            multiple = -probe.slope / probe.curvature
            if multiple > 0 or around.contains(multiple * probe.step):
                gain = -multiple * probe.slope / 2
                backtrack(around, multiple * probe.step, gain, around.noise)
                total += gain
    return total
