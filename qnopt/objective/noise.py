"""Measuring the noise of a function from a table of its values (Moré and Wild, 2011).

Noise is whatever a probe cannot resolve: rounding, the error of a solver inside the function, or
chance. It depends on the probe's length, which depends on the noise, so the two are iterated.
"""

from math import inf, isfinite

import numpy as np

from qnopt.linalg.arrays import UNDERFLOW, Vector
from qnopt.objective.neighbourhood import Neighbourhood
from qnopt.objective.scales import assumed_noise

_OFFSETS = np.array([0, 1, 1.9, 3.2, 4.1, 5.3, 6])  # Uneven, so that rounding shows no pattern.
_PARABOLA = np.vander(_OFFSETS, 3)
_OFF_PARABOLA = np.eye(len(_OFFSETS)) - _PARABOLA @ np.linalg.pinv(_PARABOLA)
_BOUND = 4  # The largest of the seven residuals is about one standard deviation.
# The table begins a probe's length away, clear of a kink or a jump at x, and is so narrow that a
# smooth function's cubic term is a millionth of what it is over the probe.
_SPACINGS = 0.01, 0.1, 1, 10  # The wider ones are for a coarsely rounded function.
_FEWEST_LEVELS = 4  # A table with fewer distinct values is too fine for the function's rounding.
AGREEMENT = 10  # Between a guess at the noise and the measurement that it leads to.
_MOST_ROUNDS = 6
# Roughness, such as an adaptive solver's, shows only over long probes. The search for it begins at
# this share of the loss, where the probes are as long as a quadratic model allows.
ROUGHEST = 1e-3


def measure_noise(around: Neighbourhood, direction: Vector, may_be_rough: bool) -> float:
    """A bound on the error of f, which `around` then assumes."""
    floor = 2 * around.objective.precision * abs(around.point.f)
    assumed = assumed_noise(around.point.f, around.objective.precision)
    if around.point.f and around.x_rounding > assumed:  # The gradient says so, and may be wrong.
        seen = abs(around.change(np.copysign(around.resolution, around.gradient)))
        around.x_rounding = min(around.x_rounding, max(_BOUND * seen, UNDERFLOW))
        around.assume(assumed)
    guess = ROUGHEST * abs(around.point.f) if may_be_rough else around.noise
    noise = max(guess, around.scales.noise, floor)
    for _ in range(_MOST_ROUNDS):
        around.assume(noise)
        step = around.visible_step(direction)
        scatter = _scatter(around, step)
        if _BOUND * scatter > assumed:
            scatter = min(scatter, AGREEMENT * _scatter(around, -step))  # Not just one jump.
        guess, noise = noise, max(_BOUND * scatter, floor) if scatter < inf else floor
        if noise <= assumed or guess / AGREEMENT < noise < guess * AGREEMENT:
            break
    around.assume(noise)
    return noise + UNDERFLOW


def _scatter(around: Neighbourhood, step: Vector) -> float:
    """How far the values near x + step lie from a parabola. Infinite where they are not finite."""
    for spacing in _SPACINGS:
        multiples = 1 + spacing * _OFFSETS
        line = _into_box(around, step, multiples[-1])
        if around.change(line) == around.change(multiples[-1] * line):
            continue
        changes = [around.change(multiple * line) for multiple in multiples]
        if not all(map(isfinite, changes)):
            return inf
        levels = sorted(set(changes))
        if len(levels) >= _FEWEST_LEVELS:
            scatter = float(np.abs(_OFF_PARABOLA @ changes).max())
            # Values that repeat are rounded or flat, and then no noise exceeds their finest step.
            return scatter if len(levels) == len(changes) else min(scatter, np.diff(levels).min())
    return 0.0


def _into_box(around: Neighbourhood, step: Vector, multiple: float) -> Vector:
    """The step, with each variable turned round or stopped if its multiple would leave the box."""
    box, x = around.box, around.point.x
    if box is None:
        return step
    turned = np.where(box.leaves(x, multiple * step), -step, step)
    return turned * ~box.leaves(x, multiple * turned)
