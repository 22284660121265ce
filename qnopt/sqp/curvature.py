"""The first matrix, and the update of H from a step."""

import numpy as np

from qnopt.linalg.arrays import Matrix, Vector
from qnopt.linalg.vectors import dot, norm
from qnopt.quasi_newton.first_matrix import LEAST_POWER, SMALL_SPREAD
from qnopt.quasi_newton.secants import Secant
from qnopt.quasi_newton.stores import InverseHessian
from qnopt.quasi_newton.stores.base import Pair

# These were chosen by the points evaluated on 180 CUTEst problems. None of them is critical.
FIRST_STEP = 3.0  # The length of the first step, in the variables' units.
MOST_GROWTH = 3.0  # Of the whole of H, in one iteration.
LEAST_CURVATURE = 0.2  # sᵀy as a share of sᵀH⁻¹s, below which Powell's damping begins.
_RANK_ONE = 0.3, 0.9  # The range of yᵀHy/sᵀy in which SR1 adds a safe amount to H.
# Where a step meets three times the curvature that H expects, all of H shrinks a little. That took
# a third off the evaluations of large problems whose active bounds keep changing.
_FAR_TOO_LARGE, _SHRINKAGE = 0.3, 1.5
_SAMPLE = 1000  # Variables enough to see a trend.


def first_units(x: Vector, g: Vector, J: Matrix) -> Vector:
    """A size for each variable: one for all, unless the start shows that their units differ.

    A change of unit multiplies a variable and divides its column. So fit |slope| ∝ |x|⁻ᵖ along the
    gradient and the rows, and take |x|ᵖ as the unit.
    """
    magnitudes, stride = np.abs(x), 1 + len(x) // _SAMPLE
    largest = magnitudes.max() or 1.0
    slopes, sample = np.abs(np.vstack((g[::stride], J[:, ::stride]))), magnitudes[::stride]
    is_used = (slopes > 0) & (sample > 0)
    log_x = np.log(np.where(is_used, sample, 1.0))
    log_x -= is_used * (log_x.sum(axis=1) / np.maximum(is_used.sum(axis=1), 1))[:, None]
    covariance = float(np.vdot(log_x, np.log(np.where(is_used, slopes, 1.0))))
    power = min(1.0, -covariance / float(np.vdot(log_x, log_x) + SMALL_SPREAD))
    if not power > LEAST_POWER:
        return np.full(len(x), largest)
    typical = np.exp(np.log(sample[sample > 0]).mean())
    return largest * (np.where(x == 0, typical, magnitudes) / largest) ** power


def first_diagonal(g: Vector, units: Vector) -> Vector:
    return units**2 * (FIRST_STEP / (norm(g * units) or 1.0))


def updated(
    store: InverseHessian, diagonal: Vector, is_initial: bool, s: Vector, y: Vector, Bs: Vector
) -> tuple[InverseHessian, Vector] | None:
    """H and its diagonal stand-in, after a step s that changed the Lagrangian's gradient by y.

    The Lagrangian need not be convex, so y may be mixed with Bs = H⁻¹s (Powell's damping).
    """
    sy, sBs = dot(s, y), dot(s, Bs)
    if not 0 < sBs < np.inf:
        return None
    if is_initial and sy > 0:
        size = min(sBs / sy, MOST_GROWTH)
        store, Bs, sBs = store.restarted(size * diagonal), Bs / size, sBs / size
    if sy < LEAST_CURVATURE * sBs:
        share = (1 - LEAST_CURVATURE) * sBs / (sBs - sy)
        y, sy = share * y + (1 - share) * Bs, LEAST_CURVATURE * sBs
    if not 0 < (yDy := dot(y, diagonal * y)) < np.inf:
        return None
    zero = np.zeros(len(s))  # As a step from a point whose gradient is zero, it costs one product.
    pair = Pair(s, y, sy, Secant(), zero, y, y, zero, sBs, sets_size=False)
    result = store.updated(pair, _rule)
    return result and (result[0], diagonal * (sy / yDy))


def _rule(b: float, h: float, n: int) -> tuple[float, float]:
    """SR1 where it is safe, since it needs no exact searches; otherwise self-scaled BFGS."""
    if _RANK_ONE[0] < h < _RANK_ONE[1] and b * h > 1 + 1e-10:
        return 1.0, 1 / (1 - h)
    if b < _FAR_TOO_LARGE:
        return _SHRINKAGE, 1.0
    return min(1.0, max(1 / b, 1 / MOST_GROWTH)), 1.0
