"""The quadratic program of one iteration, and its exact solution where it is small:

    minimize gᵀd + ½ dᵀH⁻¹d    subject to    lower ≤ Jd + softness·λ ≤ upper,  below ≤ d ≤ above.

λ holds the multipliers. A positive softness replaces a row by a quadratic penalty, which any d
can meet.
"""

from functools import lru_cache
from math import isfinite
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dnrm2, dtrsv
from scipy.linalg.lapack import dpotrf

from qnopt.linalg.arrays import Mask, Matrix, Vector
from qnopt.quasi_newton.stores import InverseHessian

# DAQP's defaults ask for six digits, and the last steps of a run are far shorter than that.
_SETTINGS = {"primal_tol": 1e-13, "sing_tol": 1e-14, "progress_tol": 1e-30}
_SOLVED = 1
_TINY = 1e-300


class Subproblem(NamedTuple):
    g: Vector
    J: Matrix
    lower: Vector
    upper: Vector
    below: Vector
    above: Vector
    softness: Vector | None = None


class Solution(NamedTuple):
    d: Vector
    multipliers: Vector  # Positive at a lower limit, negative at an upper one.
    Bd: Vector  # H⁻¹d, or an estimate of it.
    free: Mask | None = None  # The variables that H moved, if it did not move them all.


def solve_exactly(program: Subproblem, H: InverseHessian) -> Solution | None:
    """None where the rows are inconsistent, or rounding has spoiled H.

    With H = LLᵀ and d = Lz, the program is one of least distance in z.
    """
    g, J, lower, upper, below, above, softness = program
    m, n = J.shape
    L, is_indefinite = dpotrf(H.todense(), lower=True)
    if is_indefinite:
        return None
    centre, A = -g.dot(L), np.concatenate((J.dot(L), L))
    if softness is not None:  # One more variable a row, for its violation.
        centre = np.append(centre, np.zeros(m))
        A = np.hstack((A, np.eye(m + n, m) * np.sqrt(softness)))
    lower, upper = np.concatenate((lower, below)), np.concatenate((upper, above))
    if (solved := least_distance(centre, A, lower, upper)) is None:
        return None
    z, multipliers = solved[0][:n], solved[1]
    d = np.minimum(np.maximum(L.dot(z), below), above)
    if np.count_nonzero(on_bounds := multipliers[m:]):  # Rounding must not leave them short.
        np.putmask(d, on_bounds > 0, below)
        np.putmask(d, on_bounds < 0, above)
    return Solution(d, multipliers[:m], dtrsv(L, z, lower=1, trans=1))


def least_distance(
    centre: Vector, A: Matrix, lower: Vector, upper: Vector
) -> tuple[Vector, Vector] | None:
    """The z nearest to `centre` with lower ≤ Az ≤ upper, and the λ with z = centre + Aᵀλ.

    DAQP's tolerances are absolute, so it gets rows of unit length and a solution of unit size.
    """
    import daqp

    norms = np.sqrt(np.vecdot(A, A))
    if np.count_nonzero(norms) < len(norms):
        if ((lower > 0) | (upper < 0))[norms == 0].any():
            return None
        lower, upper = np.where(norms, lower, -np.inf), np.where(norms, upper, np.inf)
        norms[norms == 0] = 1.0
    lower, upper = lower / norms, upper / norms
    size = max(dnrm2(centre), lower[lower.argmax()], -upper[upper.argmin()], _TINY)
    z, _, status, details = daqp.solve(
        _identity(len(centre)),
        centre / -size,
        A / norms[:, None],
        upper / size,
        lower / size,
        **_SETTINGS,
    )
    if status != _SOLVED or not isfinite(z.dot(z)):
        return None
    return size * z, -size * details["lam"] / norms


@lru_cache(maxsize=2)
def _identity(n: int) -> Matrix:
    return np.eye(n)
