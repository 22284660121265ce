"""Making a pair conjugate to the one before it (Davidon, 1975; Vlček and Lukšan, 2013).

With exact searches on a quadratic, Broyden's family takes conjugate steps, forgets no pair and ends
within n iterations. Unit steps lose all three properties. But on a quadratic any combination of
pairs is a pair, so (s − βs₋, y − βy₋) gives the update that an exact search would have led to.
"""

from math import sqrt

from qnopt.linalg.arrays import Vector
from qnopt.linalg.vectors import dot, plus_multiple
from qnopt.quasi_newton.stores.base import Pair

# On one quadratic sᵀy₋ = s₋ᵀy. They may differ by this share of the pairs' sizes. From 0.025 to
# 0.1, evaluations on CUTEst and on likelihoods differ by a few hundredths either way.
_MOST_ASYMMETRY = 0.05
_LEAST_REMAINDER = 1e-8  # Of sᵀy. The subtraction then leaves half of its digits.


def conjugated(pair: Pair, previous: tuple[Vector, Vector]) -> Pair:
    """The pair as it is, unless the two agree with one quadratic."""
    s_old, y_old = previous
    sy_old, forward, backward = dot(s_old, y_old), dot(pair.s, y_old), dot(s_old, pair.y)
    if not sy_old > 0:
        return pair
    beta = (forward + backward) / 2 / sy_old
    sy = pair.sy - beta * sy_old * beta
    if not sy > _LEAST_REMAINDER * pair.sy:
        return pair
    if not abs(forward - backward) < _MOST_ASYMMETRY * sqrt(sy) * sqrt(sy_old):
        return pair
    s, y = plus_multiple(pair.s, -beta, s_old), plus_multiple(pair.y, -beta, y_old)
    _, _, _, secant, g, g_end, g_next, direction, sBs, sets_size, may_restart, _ = pair
    if sBs:  # The last update made H⁻¹s₋ = y₋.
        sBs = max(sBs - beta * (2 * forward - beta * sy_old), 0.0) or None
    return Pair(s, y, sy, secant, g, g_end, g_next, direction, sBs, sets_size, may_restart, True)
