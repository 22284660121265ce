"""A guess M = FFᵀ at the inverse Hessian of the free variables, which preconditions the check.

A good guess saves probes. A bad one costs some, but does not change the verdict.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from qnopt.linalg.arrays import Mask, Matrix, Vector
from qnopt.linalg.vectors import all_of


class Metric(NamedTuple):
    factor: np.ndarray  # F, with a column for each free variable, or its diagonal.
    inverse: np.ndarray  # F⁻ᵀ, likewise.

    @classmethod
    def diagonal(cls, lengths: Vector, free: Mask) -> "Metric":
        return cls(lengths * free, free / lengths)

    @classmethod
    def dense(cls, matrix: Matrix, free: Mask) -> "Metric | None":
        """None unless the matrix is positive definite."""
        is_whole = all_of(free)
        lower, failure = dpotrf(matrix if is_whole else matrix[np.ix_(free, free)], lower=True)
        if failure or not all_of(np.isfinite(lower)):
            return None
        if is_whole:
            return cls(lower, dtrtri(lower, lower=True)[0].T)
        factor, inverse = np.zeros((2, len(free), len(lower)))
        factor[free], inverse[free] = lower, dtrtri(lower, lower=True)[0].T
        return cls(factor, inverse)

    @property
    def size(self) -> int:
        """Of the whitened vectors."""
        return self.factor.shape[-1]

    def step(self, whitened: Vector) -> Vector:
        return _times(self.factor, whitened)

    def gradient(self, whitened: Vector) -> Vector:
        return _times(self.inverse, whitened)

    def whitened_step(self, step: Vector) -> Vector:
        return _times(self.inverse.T, step)

    def whitened_gradient(self, gradient: Vector) -> Vector:
        return _times(self.factor.T, gradient)


def _times(matrix: np.ndarray, vector: Vector) -> Vector:
    return matrix * vector if matrix.ndim == 1 else matrix.dot(vector)
