"""The plain matrix, for problems so small that call overhead is the whole cost."""

from functools import lru_cache
from typing import Self

import numpy as np
from scipy.linalg.blas import daxpy, ddot, dscal, dsymv, dsyr, dsyr2

from qnopt.linalg.arrays import Mask, Matrix, Vector
from qnopt.quasi_newton.stores.base import Arrays, Dense, Pair, Weights, broyden_terms
from qnopt.quasi_newton.stores.staleness import Staleness, restore_staleness, staleness_arrays
from qnopt.quasi_newton.updates import UpdateRule


class Square(Dense):
    """H in Fortran order. Only its upper triangle is read, which keeps it exactly symmetric."""

    kind = "square-2"
    LARGEST = 96  # BLAS starts threads for larger updates.

    def __init__(self, matrix: Matrix, staleness: Staleness | None = None) -> None:
        self._matrix, self.staleness = matrix, staleness

    @classmethod
    def from_diagonal(cls, diagonal: Vector) -> Self:
        matrix = np.zeros((len(diagonal),) * 2, order="F")
        matrix.flat[:: len(diagonal) + 1] = diagonal
        return cls(matrix, Staleness.of_diagonal(diagonal))

    def direction(self, g: Vector) -> Vector:
        return dsymv(-1.0, self._matrix, g)

    def _update(self, pair: Pair, rule: UpdateRule) -> tuple[Self, Vector, float] | None:
        """A product with so small a matrix costs less than the arithmetic that would save it."""
        Hy = dsymv(1.0, self._matrix, pair.y)
        yHy = ddot(pair.y, Hy)
        if (terms := broyden_terms(pair.sy, yHy, pair.sBs, pair.sets_size, rule, len(Hy))) is None:
            return None
        new = self.plus(terms[0], pair.s, Hy, terms[1])
        return new, new.direction(pair.g_next), yHy

    def plus(self, factor: float, s: Vector, t: Vector, weights: Weights) -> Self:
        ss, st, tt = weights
        # The sum is suᵀ + usᵀ + c ttᵀ. Arguments go by position, since keywords cost a microsecond.
        n = len(s)
        u = daxpy(t, dscal(ss / 2, s.copy()), n, st)
        matrix = self._matrix.copy("F") if factor == 1 else self._matrix * factor
        matrix = dsyr2(1.0, s, u, 0, 1, 0, 1, 0, n, matrix, 1)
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
