"""Limited-memory BFGS in the compact form of Byrd, Nocedal and Schnabel (1994).

With the pairs as the rows of S and Y, R the upper triangle of SYᵀ and D its diagonal,

    Hg = γg + Sᵀp − γYᵀu,      u = R⁻¹Sg,      p = R⁻ᵀ[(D + γYYᵀ)u − γYg].

The small matrices are kept up to date from the products with g alone, so an iteration reads the
pairs twice, each time in one stream, where the two-loop recursion makes 4m dependent passes.
"""

from math import frexp
from typing import Self

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg.blas import dtrsv

from qnopt.linalg.arrays import OVERFLOW, UNDERFLOW, Matrix, Vector
from qnopt.linalg.rows import MakeRows, Rows, restore_rows
from qnopt.linalg.vectors import dot
from qnopt.quasi_newton.stores.base import Arrays, InverseHessian, Pair
from qnopt.quasi_newton.updates import UpdateRule


class Limited(InverseHessian):
    """The latest `memory` pairs, in variables divided by `units` where those are given."""

    kind = "limited-2"

    def __init__(
        self,
        n: int,
        memory: int,
        units: Vector | None = None,
        make_rows: MakeRows = Rows,
        dtype: DTypeLike = np.float64,
    ) -> None:
        self.memory, self._units = memory, units
        # s, y, s, y, …, with room for one more pair, so that an update leaves this store intact.
        self.rows = make_rows(n, 2 * (memory + 1), dtype)
        self._sy = self._yy = np.empty((0, 0))
        self._projected: tuple[Vector | None, Vector] = None, np.empty(0)

    def _scaled(self, g: Vector) -> Vector:
        return g if self._units is None else g * self._units

    def _products(self, g: Vector) -> Vector:
        """Every row times g, remembered for the latest g."""
        if self._projected[0] is not g:
            self._projected = g, self.rows.project(self._scaled(g))
        return self._projected[1]

    def direction(self, g: Vector) -> Vector:
        sy, yy = self._sy, self._yy
        if not len(sy):
            return -self._scaled(self._scaled(g))
        products, gamma = self._products(g), sy[-1, -1] / yy[-1, -1]
        u = dtrsv(sy, products[0::2])
        p = dtrsv(sy, sy.diagonal() * u + gamma * (yy.dot(u) - products[1::2]), trans=1)
        weights = np.empty(len(products))
        weights[0::2], weights[1::2] = -p, gamma * u
        return self._scaled(self.rows.combine(weights, -gamma, self._scaled(g)))

    def updated(self, pair: Pair, rule: UpdateRule) -> tuple[Self, Vector] | None:
        s, y = pair.s if self._units is None else pair.s / self._units, self._scaled(pair.y)
        yy, secant = dot(y, y), pair.secant
        if not UNDERFLOW < yy < OVERFLOW:
            return None
        # A multiple of a pair gives the same H. This one keeps float32 rows far from their limits.
        size = 1.0 if self.rows.dtype == np.float64 else 2.0 ** -(frexp(pair.sy)[1] // 2)
        dropped = 1 if len(self._sy) == self.memory else 0
        new = self._twin()
        new.rows = self.rows.appended(s, size).appended(y, size).without_oldest(2 * dropped)
        new._projected = None, self._projected[1]

        if pair.is_conjugate:
            with_y = new.rows.project(y)[:-2]
        else:
            with_g = self._products(pair.g)[2 * dropped :]
            with_y = new._products(pair.g_next_old_set)[:-2] - with_g
            if secant.y != 1 or secant.g:
                with_y = secant.y * with_y + secant.g * with_g
        if size != 1:
            with_y *= size
        new._sy = _bordered(self._sy[dropped:, dropped:], with_y[0::2], size * pair.sy * size)
        new._yy = _bordered(self._yy[dropped:, dropped:], with_y[1::2], size * yy * size)
        return new, new.direction(pair.g_next)

    def restarted(self, diagonal: Vector) -> Self:
        rows = self.rows
        return type(self)(rows.n, self.memory, np.sqrt(diagonal), rows.like, rows.dtype)

    def pairs(self) -> tuple[Matrix, Matrix]:
        """The steps and the gradient changes, oldest first."""
        rows = np.array(self.rows.matrix(), dtype=float)
        s, y = rows[0::2], rows[1::2]
        return (s, y) if self._units is None else (s * self._units, y / self._units)

    def arrays(self) -> Arrays:
        units = np.empty(0) if self._units is None else self._units
        return {"units": units, "sy": self._sy, "yy": self._yy, **self.rows.arrays()}

    @classmethod
    def from_arrays(cls, arrays: Arrays, make_rows: MakeRows = Rows) -> Self:
        rows, units = restore_rows(arrays, make_rows), np.array(arrays["units"])
        store = cls(rows.n, rows.limit // 2 - 1, units if len(units) else None)
        store.rows = rows
        store._sy, store._yy = (np.array(arrays[name], order="F") for name in ("sy", "yy"))
        return store

    @classmethod
    def from_first_format(cls, arrays: Arrays, make_rows: MakeRows = Rows) -> Self:
        kept = {name: arrays[name] for name in ("rows", "units", "sy", "yy")}
        ring = {"limit": 2 * (int(arrays["memory"]) + 1), "first": 0, "work": 0, "single": False}
        return cls.from_arrays(kept | ring, make_rows)

    @classmethod
    def from_pairs(cls, s: Matrix, y: Matrix, memory: int) -> Self:
        s, y, store = s[-memory:], y[-memory:], cls(s.shape[1], memory)
        for step, change in zip(s, y, strict=True):
            store.rows = store.rows.appended(step).appended(change)
        store._sy, store._yy = np.asfortranarray(s @ y.T), np.asfortranarray(y @ y.T)
        return store

    def copy(self) -> Self:
        return self.from_arrays(self.arrays(), self.rows.like)

    def todense(self) -> Matrix:
        return -np.array([self.direction(column) for column in np.eye(self.rows.n)])


def _bordered(matrix: Matrix, column: Vector, corner: float) -> Matrix:
    out = np.empty((len(matrix) + 1,) * 2, order="F")
    out[:-1, :-1], out[-1, -1] = matrix, corner
    out[:-1, -1] = out[-1, :-1] = column
    return out
