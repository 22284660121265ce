"""The inverse Hessian that fits a run's latest pairs best.

Self-scaling inflates H along directions that it has not revisited. That is good for steps and bad
for standard errors, so what is reported is fitted afresh, with no further evaluation: the
symmetric A that minimizes Σ wₖ²‖Asₖ − yₖ‖² + ‖A − A₀‖², in coordinates where H is the identity.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.linalg.blas import dgemm
from scipy.linalg.lapack import dpotrf, dsyevr, dtrtri

from qnopt.linalg.arrays import Matrix, Vector
from qnopt.objective.scales import MOST_DENSE
from qnopt.stationarity.model import Pairs

_LEAST_ERROR = 1e-4  # Of a pair, so that no weight dwarfs the others.
# Steps meet the stiff directions first, so those that they have not met are softer than A₀ says.
# A₀ is scaled to fit the few that they have only just met: where they outweigh it this many times.
_JUST_MET = 3
_FEW = 3  # Or a tenth of them, if that is more. Both were chosen on logistic and Poisson fits.
# NumPy has another BLAS than SciPy's LAPACK, and two pools of threads would take turns spinning.
_times = partial(dgemm, 1.0)


def with_pairs(pairs: Pairs, new: Pairs) -> Pairs:
    """Twice as many as there are variables see most directions, and old ones are out of date."""
    n = len(new[0][0]) if new else 0
    return (pairs + new)[-2 * n - 4 :] if 0 < n <= MOST_DENSE else pairs


def fitted_inverse(pairs: Sequence[tuple[Vector, Vector]], guess: Matrix) -> Matrix:
    """`guess` is H, which is also the answer where no positive definite matrix fits."""
    lower, failure = dpotrf(guess, lower=True)
    if failure or not pairs:
        return guess
    both = np.array(pairs)
    with np.errstate(all="ignore"):
        s, y = both[:, 0], both[:, 1]
        both /= np.sqrt((s * y).sum(axis=1))[:, None, None]
        # On one quadratic sⱼᵀyₖ = sₖᵀyⱼ, so a pair's asymmetry with later ones is its error.
        products = _times(s, y.T)
        order = np.arange(len(s))
        errors = (np.abs(products - products.T) * (order > order[:, None])).max(axis=1)
        # A₀ is the diagonal matrix that matches the pairs in size.
        s_squared, y_squared = (both * both).sum(axis=0)
        diagonal = np.sqrt(y_squared / s_squared)
        diagonal = np.where((diagonal > 0) & (diagonal < np.inf), diagonal, 1 / guess.diagonal())

        both /= errors[:, None, None] + _LEAST_ERROR
        s, y = _times(s, dtrtri(lower, lower=True)[0].T), _times(y, lower)
        # The normal equations AG + GA = YᵀS + SᵀY + 2A₀, with G = SᵀS + I, in G's eigenvectors.
        values, vectors, *_ = dsyevr(_times(s.T, s))
        axes = _times(lower, vectors)
        measured = _times(_times(y, vectors).T, _times(s, vectors))
        prior = _times(axes.T * diagonal, axes)
        first = values.searchsorted(_JUST_MET)
        if first:
            ratios = (measured.diagonal() / prior.diagonal() + 1) / (values + 1)
            few = np.abs(ratios[first : first + max(_FEW, len(values) // 10)])
            prior *= few.prod() ** (1 / max(len(few), 1))
        right = measured + measured.T + 2 * prior
        root, failure = dpotrf(right / (values[:, None] + values + 2), lower=True)
        factor = _times(dtrtri(root, lower=True)[0], axes.T)
        inverse = _times(factor.T, factor)
    return guess if failure or not np.isfinite(inverse).all() else inverse
