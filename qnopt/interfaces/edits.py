"""Telling whether the objective has been edited since a state was saved.

The saved point is evaluated again. Another machine or thread count may round differently, so
what counts as an edit is a change well beyond the function's own response to rounding.
"""

from collections.abc import Iterator
from math import frexp, isclose

import numpy as np

from qnopt.linalg.arrays import Vector
from qnopt.linalg.vectors import norm
from qnopt.objective.box import Box
from qnopt.objective.counted import Objective
from qnopt.objective.point import Point

# A function may work in float32 without saying so. The shift is a few units in its last place.
LEAST_PRECISION = float(np.finfo(np.float32).eps)
SHIFT_IN_ULPS = 4
NEIGHBOURS = 4  # Each is one sample of the rounding error, and may be small by chance.
MARGIN = 30  # A normal sample exceeds this many times the largest of four once in a million.
AGREEING_DIGITS = 0.4  # The least share of its digits that an unedited loss keeps.
TRUNCATION = 1e-3  # Of a differenced gradient, whose steps may differ from the saved one's.


def find_edit(
    objective: Objective, box: Box | None, saved: Point, now: Point, x0: Vector, first_loss: float
) -> str | None:
    """Say what has changed between two evaluations at one x, unless rounding explains it."""
    changes = _changes(saved, now)
    if not changes.any():
        return None
    loss_edit = f"its loss was {saved.f!r} and is now {now.f!r}"
    precision = objective.precision
    floor = precision * abs(first_loss)  # A loss near zero may be what is left of larger terms.
    if not isclose(now.f, saved.f, rel_tol=precision**AGREEING_DIGITS, abs_tol=floor):
        return loss_edit
    rounding = precision * np.array([abs(saved.f), saved.gradient_norm])
    if _is_float32(saved.f) and _is_float32(now.f):  # At a minimum, neighbours may all round alike.
        rounding[0] = max(precision, LEAST_PRECISION) * abs(saved.f)
    if objective.approximate and changes[1] > 0:
        along_change = objective.slope_error(now, (now.g - saved.g) / changes[1])
        rounding[1] = max(along_change, TRUNCATION * saved.gradient_norm)
    for neighbour in _neighbours(objective, box, now.x, x0):
        if neighbour.finite:
            rounding = np.maximum(rounding, _changes(now, neighbour))
        if (changes <= MARGIN * rounding).all():
            return None
    if changes[0] > MARGIN * rounding[0]:
        return loss_edit
    return f"its gradient had norm {saved.gradient_norm:.3g} and has changed by {changes[1]:.3g}"


def _is_float32(value: float) -> bool:
    return (2 * frexp(value)[0] / LEAST_PRECISION).is_integer()


def _changes(old: Point, new: Point) -> Vector:
    return np.array([abs(new.f - old.f), norm(new.g - old.g)])


def _neighbours(objective: Objective, box: Box | None, x: Vector, x0: Vector) -> Iterator[Point]:
    precision = max(LEAST_PRECISION, objective.precision, objective.x_precision)
    shifts = SHIFT_IN_ULPS * precision * np.maximum(np.abs(x), np.abs(x - x0))
    random = np.random.default_rng(0)
    for _ in range(NEIGHBOURS):
        near = x + shifts * random.uniform(-1, 1, len(x))
        yield objective(near if box is None else box.clip(near))
