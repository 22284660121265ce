"""The plain matrix, for problems so small that call overhead is the whole cost."""

from typing import Self

import numpy as np
from scipy.linalg.blas import dsymv, dsyr, dsyr2

from qnopt.linalg.arrays import Matrix, Vector
from qnopt.linalg.vectors import add_multiple
from qnopt.quasi_newton.stores.base import Arrays, Dense, Weights


class Square(Dense):
    """H in Fortran order. Only its upper triangle is read, which keeps it exactly symmetric."""

    kind = "square"
    LARGEST = 96  # BLAS starts threads for larger updates.

    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix

    def direction(self, g: Vector) -> Vector:
        return dsymv(-1.0, self._matrix, g)

    def plus(self, factor: float, s: Vector, t: Vector, weights: Weights) -> Self:
        ss, st, tt = weights
        # The sum is suᵀ + usᵀ + c ttᵀ, with u = a s/2 + b t.
        matrix = dsyr2(
            1.0,
            s,
            add_multiple(ss / 2 * s, st, t),
            0,
            1,
            0,
            1,
            0,
            len(s),
            self._matrix * factor,
            1,
        )
        if tt:
            matrix = dsyr(tt, t, 0, 1, 0, len(s), matrix, 1)
        return type(self)(matrix)

    def restarted(self, diagonal: Vector) -> Self:
        return type(self)(np.diag(diagonal).T)

    def arrays(self) -> Arrays:
        return {"matrix": self._matrix}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(np.array(arrays["matrix"], order="F"))

    def todense(self) -> Matrix:
        return np.where(np.tri(len(self._matrix), dtype=bool), self._matrix.T, self._matrix)
