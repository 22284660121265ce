"""Which variables the check moves, and in what units."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from qnopt.linalg.arrays import Mask, Matrix, Vector
from qnopt.linalg.vectors import all_of
from qnopt.objective.lengths import measure_lengths
from qnopt.objective.neighbourhood import Neighbourhood
from qnopt.stationarity.metric import Metric

# H may hardly move a variable that has a huge unit, and a share of a probe below the rounding of x
# is lost. So the metric moves each variable by this many roundings...
_LEAST_ROUNDINGS = 100
# ...and by this share of its measured length. A true inverse Hessian gives 1/√n at least.
_LEAST_LENGTH = 1e-3


class Variables(NamedTuple):
    free: Mask  # Those that a probe can move both ways.
    inwards: Vector  # ±1 for those that rest on a bound with little force, and otherwise 0.
    lengths: Vector
    metric: Metric  # Of the free ones.


def classify(around: Neighbourhood, inverse_hessian: Matrix | None) -> Variables:
    point, box, lengths = around.point, around.box, around.scales.lengths
    free, inwards, metric = np.ones(len(point.x), bool), np.zeros(len(point.x)), None
    shortest = _LEAST_ROUNDINGS / sqrt(around.band.target) * around.resolution
    if inverse_hessian is not None:
        least = shortest if lengths is None else np.maximum(shortest, _LEAST_LENGTH * lengths)
        inverse_hessian = inverse_hessian.copy()
        inverse_hessian.flat[:: len(free) + 1] += least * least
        metric = Metric.dense(inverse_hessian, free)
    if metric is not None:
        lengths = 1 / np.sqrt((metric.inverse**2).sum(axis=1))
    else:
        lengths = np.maximum(_probed_lengths(around) if lengths is None else lengths, shortest)

    if box is not None:
        below, above = point.x - box.lower, box.upper - point.x
        free = np.minimum(below, above) > lengths * sqrt(around.band.least)
        inwards = np.where(above > below, 1.0, -1.0) * (box.lower < box.upper)
        is_pressed = point.g * inwards * lengths > sqrt(around.band.target)
        inwards *= ~(free | is_pressed)
        if metric is not None and inverse_hessian is not None and not all_of(free):
            metric = Metric.dense(inverse_hessian, free) if free.any() else None
    return Variables(free, inwards, lengths, metric or Metric.diagonal(lengths, free))


def _probed_lengths(around: Neighbourhood) -> Vector:
    point, box = around.point, around.box
    guess = around.sizes / sqrt(max(abs(point.f), around.scales.decrease, around.noise))
    moving = np.ones(len(guess), bool) if box is None else box.free(point.x, point.g)
    if around.objective.approximate or not moving.any():
        return guess
    measured = measure_lengths(around, moving, guess)
    return guess if measured is None else np.where(moving, measured, guess)
