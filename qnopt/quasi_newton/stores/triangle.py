"""Dense curvature at the speed of memory.

    H = scale · (base + Σ terms)

An update only changes the scale and appends a rank-two term, so an iteration reads the base once
and writes none of it. When the terms fill their buffer they are folded into the base by blocked
products. The base starts as a diagonal, and becomes a packed triangle at the first fold.
"""

from importlib import import_module
from types import ModuleType
from typing import Self

import numpy as np

from qnopt.interrupts import uninterrupted
from qnopt.linalg import packed
from qnopt.linalg.arrays import Matrix, Vector
from qnopt.linalg.rows import WORK_FOR_NUMBA, Rows, restore_rows
from qnopt.quasi_newton.stores.base import Arrays, Dense, Weights
from qnopt.quasi_newton.stores.staleness import Staleness, restore_staleness, staleness_arrays

_TERMS_PER_FOLD = packed.DEPTH // 2
_STRIP_HEIGHT = 64  # Rows of the whole matrix that are formed together, in cache.
_WIDEST_SCALE = 1e30  # Weights are divided by the scale, and must stay in range.


def bytes_needed(n: int) -> int:
    return 8 * (packed.size(n) + 2 * _capacity(n, diagonal=True) * n)


def _capacity(n: int, diagonal: bool) -> int:
    """Terms alone serve until they weigh a third of the triangle, which bounds the peak memory."""
    return max(_TERMS_PER_FOLD, n // 12) if diagonal else _TERMS_PER_FOLD


class Triangle(Dense):
    kind = "triangle-2"

    def __init__(self, n: int, base: Vector) -> None:
        self._n = n
        self._work = 0  # The entries of the base, summed over the updates. It decides on Numba.
        self._rows = Rows(n, 0)  # s and t of each term.
        self._start_from(base)

    @classmethod
    def from_diagonal(cls, diagonal: Vector) -> Self:
        store = cls(len(diagonal), diagonal)
        store.staleness = Staleness.of_diagonal(diagonal)
        return store

    def _start_from(self, base: Vector) -> None:
        self._base, self._scale = base, 1.0
        capacity = _capacity(self._n, self._is_diagonal)
        same_size = self._rows.limit == 2 * capacity
        self._rows = self._rows.emptied() if same_size else Rows(self._n, 2 * capacity)
        self._weights = np.empty((capacity, 2, 2))

    @property
    def _is_diagonal(self) -> bool:
        return len(self._base) == self._n

    @property
    def _terms(self) -> int:
        return len(self._rows) // 2

    @property
    def _routines(self) -> ModuleType:
        pays = self._work + _TERMS_PER_FOLD * packed.size(self._n) > WORK_FOR_NUMBA
        return import_module("qnopt.linalg.packed_kernels") if pays else packed

    def _make_room(self) -> None:
        """Fold before any use of a full buffer, so that an interrupted run rounds the same."""
        if len(self._rows) == self._rows.limit:
            with uninterrupted():  # H keeps its value, but not in the middle of a fold.
                self._start_from(self._folded(self._base))

    def direction(self, g: Vector) -> Vector:
        self._make_room()
        from_base = self._base * g if self._is_diagonal else self._routines.product(self._base, g)
        shares = self._weights[: self._terms] @ self._rows.project(g).reshape(-1, 2, 1)
        return self._rows.combine(-self._scale * shares.ravel(), -self._scale, from_base)

    def plus(self, factor: float, s: Vector, t: Vector, weights: Weights) -> Self:
        self._make_room()
        new = self._twin()
        new._scale *= factor
        if not 1 / _WIDEST_SCALE < new._scale < _WIDEST_SCALE:
            new._take_in_scale()
        ss, st, tt = (weight / new._scale for weight in weights)
        new._weights[new._terms] = (ss, st), (st, tt)
        new._rows = new._rows.appended(s).appended(t)
        new._work += len(new._base)
        return new

    def _take_in_scale(self) -> None:
        """Folds reset the scale too, so only a violent rescaling copies a triangle here."""
        self._base = self._scale * self._base
        self._weights = self._weights.copy()
        self._weights[: self._terms] *= self._scale
        self._scale = 1.0

    def _folded(self, base: Vector) -> Vector:
        """H as a packed triangle, which overwrites `base` if that is one."""
        n, triangle, factor = self._n, base, self._scale
        if self._is_diagonal:
            triangle = np.zeros(packed.size(n))
            triangle[packed.diagonal_indices(n)] = base
        for first in range(0, self._terms, _TERMS_PER_FOLD):
            last = min(first + _TERMS_PER_FOLD, self._terms)
            rows = self._rows.matrix()[2 * first : 2 * last]
            weighted = self._scale * self._weights[first:last] @ rows.reshape(-1, 2, n)
            self._routines.fold(triangle, factor, weighted.reshape(-1, n).T.copy(), rows)
            factor = 1.0
        return triangle

    def filled(self) -> Self:
        """The same H as a triangle of its own, with no terms pending."""
        return type(self)(self._n, self._folded(self._base.copy()))

    def restarted(self, diagonal: Vector) -> Self:
        return self.from_diagonal(diagonal)

    def arrays(self) -> Arrays:
        return {
            "base": self._base,
            "scale": self._scale,
            "base_work": self._work,
            "weights": self._weights[: self._terms],
            **self._rows.arrays(),
            **staleness_arrays(self.staleness),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        rows, weights = restore_rows(arrays), arrays["weights"]
        store = cls(rows.n, np.array(arrays["base"]))
        store._rows, store._weights[: len(weights)] = rows, weights
        store._scale, store._work = float(arrays["scale"]), int(arrays["base_work"])
        store.staleness = restore_staleness(arrays)
        return store

    @classmethod
    def from_first_format(cls, arrays: Arrays) -> Self:
        rows, weights = arrays["rows"], arrays["weights"]
        store = cls(rows.shape[1], np.array(arrays["base"]))
        store._scale, store._weights[: len(weights)] = float(arrays["scale"]), weights
        for row in rows:
            store._rows = store._rows.appended(row)
        return store

    @classmethod
    def from_matrix(cls, matrix: Matrix) -> Self:
        return cls(len(matrix), packed.pack(matrix))

    def todense(self) -> Matrix:
        n, rows = self._n, self._rows.matrix()
        weighted = (self._weights[: self._terms] @ rows.reshape(-1, 2, n)).reshape(-1, n)
        matrix = np.diag(self._base) if self._is_diagonal else packed.unpack_lower(self._base, n)
        for top in range(0, n, _STRIP_HEIGHT):
            end = top + _STRIP_HEIGHT
            strip = matrix[top:end, :end]
            strip += weighted[:, top:end].T @ rows[:, :end]
            strip *= self._scale
        return packed.mirrored(matrix)
