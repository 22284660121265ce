"""Measuring each variable's length from a few changes of the gradient.

This is matrix-free equilibration (Bradley and Murray, 2011). A step p with random signs changes the
gradient by y, and √|pᵢ/yᵢ| is the length of a variable that is not coupled to the others. For one
that is, each round halves the error in the length's logarithm.
"""

import numpy as np

from qnopt.linalg.arrays import Mask, Vector
from qnopt.objective.neighbourhood import Neighbourhood, random_vector

_ROUNDS = 2  # A third saved no evaluations on NIST's fits or on likelihoods.
LOG_VARIANCE = 0.3  # Of a coupled variable's log length, as for √ of a normal deviate's size.
_INERT_GROWTH = 1e3  # For a variable whose slope has not changed in any digit.


def measure_lengths(around: Neighbourhood, free: Mask, guess: Vector) -> Vector | None:
    """None where the function is not finite nearby. `guess` matters only up to a factor."""
    point, lengths = around.point, guess
    reach = max(around.objective.precision, around.objective.x_precision) ** (1 / 3)
    moved, changed = np.zeros((2, len(guess)))
    for number in range(_ROUNDS):
        step = np.copysign(lengths, random_vector(len(guess), number)) * free
        step *= reach / np.abs(step / around.sizes).max()
        if around.box is not None:
            step[around.box.leaves(point.x, step)] *= -1
        end = around.at(step, np.inf)
        if not end.finite:
            return None
        p, y = np.abs(end.x - point.x), np.abs(end.g - point.g) * free
        if not (work := p @ y):
            return None
        # Earlier rounds keep a small share, in case yᵢ is near zero by chance.
        moved, changed = moved / 3 + p / np.sqrt(work), changed / 3 + y / np.sqrt(work)
        inert = _INERT_GROWTH * lengths * np.sqrt((p / lengths) @ (p / lengths) / work)
        is_seen = (moved > 0) & (changed > 0)
        lengths = np.sqrt(np.divide(moved, changed, out=inert**2, where=is_seen))
    return lengths
