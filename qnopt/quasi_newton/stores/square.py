"""The plain matrix, for problems so small that call overhead is the whole cost."""

from functools import lru_cache
from typing import Self

import numpy as np
from scipy.linalg.blas import dsymv, dsyr, dsyr2

from qnopt.linalg.arrays import Mask, Matrix, Vector
from qnopt.linalg.vectors import add_multiple
from qnopt.quasi_newton.stores.base import Arrays, Dense, Weights
from qnopt.quasi_newton.stores.staleness import Staleness, restore_staleness, staleness_arrays


class Square(Dense):
    """H in Fortran order. Only its upper triangle is read, which keeps it exactly symmetric."""

    kind = "square-2"
    LARGEST = 96  # BLAS starts threads for larger updates.

    def __init__(self, matrix: Matrix, staleness: Staleness | None = None) -> None:
        self._matrix, self.staleness = matrix, staleness

    @classmethod
    def from_diagonal(cls, diagonal: Vector) -> Self:
        return cls(np.diag(diagonal).T, Staleness.of_diagonal(diagonal))

    def direction(self, g: Vector) -> Vector:
        return dsymv(-1.0, self._matrix, g)

    def plus(self, factor: float, s: Vector, t: Vector, weights: Weights) -> Self:
        ss, st, tt = weights
        # The sum is suᵀ + usᵀ + c ttᵀ. Arguments go by position, since keywords cost a microsecond.
        n, u = len(s), add_multiple(ss / 2 * s, st, t)
        matrix = dsyr2(1.0, s, u, 0, 1, 0, 1, 0, n, self._matrix * factor, 1)
        if tt:
            matrix = dsyr(tt, t, 0, 1, 0, n, matrix, 1)
        return type(self)(matrix, self.staleness)

    def restarted(self, diagonal: Vector) -> Self:
        return self.from_diagonal(diagonal)

    def arrays(self) -> Arrays:
        return {"matrix": self._matrix, **staleness_arrays(self.staleness)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(np.array(arrays["matrix"], order="F"), restore_staleness(arrays))

    def todense(self) -> Matrix:
        return np.where(_lower(len(self._matrix)), self._matrix.T, self._matrix)


@lru_cache(maxsize=8)
def _lower(n: int) -> Mask:
    return np.tri(n, dtype=bool)
