"""Dense curvature at the speed of memory.

    H = scale · (base + Σ terms)

An update only changes the scale and appends a rank-two term, so an iteration reads the base once
and writes none of it. When the terms fill their buffer they are folded into the base by blocked
products. The base starts as a diagonal, and becomes a packed triangle at the first fold.
"""

from typing import Self

import numpy as np

from qnopt.interrupts import uninterrupted
from qnopt.linalg import packed
from qnopt.linalg.arrays import Matrix, Vector
from qnopt.linalg.vectors import combine, project
from qnopt.quasi_newton.stores.base import Arrays, Dense, Weights

_TERMS_PER_FOLD = packed.DEPTH // 2


def bytes_needed(n: int) -> int:
    return 8 * (n * (n + 1) // 2 + 2 * _capacity(n, diagonal=True) * n)


def _capacity(n: int, diagonal: bool) -> int:
    """Terms alone serve until they weigh a third of the triangle, which bounds the peak memory."""
    return max(_TERMS_PER_FOLD, n // 12 if diagonal else 0)


class Triangle(Dense):
    kind = "triangle"

    def __init__(self, n: int, base: Vector) -> None:
        self._n, self._weights = n, np.empty((0, 2, 2))
        self._start_from(base)

    def _start_from(self, base: Vector) -> None:
        self._base = base
        self._scale = 1.0
        self._count = 0
        capacity = _capacity(self._n, self._is_diagonal)
        if capacity != len(self._weights):
            self._rows = np.empty((2 * capacity, self._n))  # s and t of each term
            self._weights = np.empty((capacity, 2, 2))

    @property
    def _is_diagonal(self) -> bool:
        return len(self._base) == self._n

    def _make_room(self) -> None:
        """Fold before any use of a full buffer, so that an interrupted run rounds the same."""
        if self._count == len(self._weights):
            with uninterrupted():  # H keeps its value, but not in the middle of a fold.
                self._start_from(self._folded(self._base))

    def direction(self, g: Vector) -> Vector:
        self._make_room()
        from_base = self._base * g if self._is_diagonal else packed.product(self._base, g)
        used = np.arange(2 * self._count)
        shares = self._weights[: self._count] @ project(self._rows, used, g).reshape(-1, 2, 1)
        return combine(self._rows, used, -self._scale * shares.ravel(), -self._scale, from_base)

    def plus(self, factor: float, s: Vector, t: Vector, weights: Weights) -> Self:
        self._make_room()
        new = self._twin()
        new._scale *= factor
        if not 1e-30 < new._scale < 1e30:
            new = new._with_unit_scale()
        ss, st, tt = (weight / new._scale for weight in weights)
        at = new._count
        new._rows[2 * at], new._rows[2 * at + 1] = s, t
        new._weights[at] = (ss, st), (st, tt)
        new._count += 1
        return new

    def _with_unit_scale(self) -> Self:
        """Folds reset the scale too, so only a violent rescaling copies a triangle here."""
        self._base = self._scale * self._base
        self._weights = self._weights.copy()
        self._weights[: self._count] *= self._scale
        self._scale = 1.0
        return self

    def _folded(self, base: Vector) -> Vector:
        """H as a packed triangle, which overwrites `base` if that is one."""
        n = self._n
        triangle = base
        if self._is_diagonal:
            triangle = np.zeros(n * (n + 1) // 2)
            triangle[packed.diagonal_indices(n)] = base
        factor = self._scale
        for first in range(0, self._count, _TERMS_PER_FOLD):
            last = min(first + _TERMS_PER_FOLD, self._count)
            rows = self._rows[2 * first : 2 * last]
            weighted = self._scale * self._weights[first:last] @ rows.reshape(-1, 2, n)
            packed.fold(triangle, factor, weighted.reshape(-1, n).T.copy(), rows)
            factor = 1.0
        return triangle

    def filled(self) -> Self:
        """The same H as a triangle of its own, with no terms pending."""
        return type(self)(self._n, self._folded(self._base.copy()))

    def restarted(self, diagonal: Vector) -> Self:
        return type(self)(self._n, diagonal)

    def arrays(self) -> Arrays:
        return {
            "base": self._base,
            "scale": self._scale,
            "rows": self._rows[: 2 * self._count],
            "weights": self._weights[: self._count],
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        rows, weights = arrays["rows"], arrays["weights"]
        store = cls(rows.shape[1], np.array(arrays["base"]))
        store._scale, store._count = float(arrays["scale"]), len(weights)
        store._rows[: len(rows)], store._weights[: len(weights)] = rows, weights
        return store

    @classmethod
    def from_matrix(cls, matrix: Matrix) -> Self:
        return cls(len(matrix), np.concatenate([row[: i + 1] for i, row in enumerate(matrix)]))

    def todense(self) -> Matrix:
        matrix = np.empty((self._n, self._n))
        packed.unpack(self.filled()._base, matrix)
        return matrix
