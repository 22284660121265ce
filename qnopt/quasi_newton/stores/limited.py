"""Limited-memory BFGS in the compact form of Byrd, Nocedal and Schnabel (1994).

With the pairs as the rows of S and Y, R the upper triangle of SYᵀ and D its diagonal,

    Hg = γg + Sᵀp − γYᵀu,      u = R⁻¹Sg,      p = R⁻ᵀ[(D + γYYᵀ)u − γYg].

The small matrices are kept up to date from the products with g alone, so an iteration reads the
pairs twice, each time in one stream, where the two-loop recursion makes 4m dependent passes.
"""

from typing import Self

import numpy as np
from scipy.linalg.blas import dtrsv

from qnopt.linalg.arrays import Matrix, Vector
from qnopt.linalg.vectors import combine, dot, project
from qnopt.quasi_newton.stores.base import Arrays, InverseHessian, Pair
from qnopt.quasi_newton.updates import UpdateRule


class Limited(InverseHessian):
    """The latest `memory` pairs, in variables divided by `units` where those are given."""

    kind = "limited"
    # All the arithmetic on the rows, which a store on a device replaces.
    _project, _combine = staticmethod(project), staticmethod(combine)

    def __init__(self, n: int, memory: int, units: Vector | None = None) -> None:
        self._units = units
        # One spare slot, so that writing a pair leaves the store it came from intact.
        self._rows = np.empty((2 * (memory + 1), n))
        self._order = np.empty(0, dtype=np.intp)  # The rows s, y, s, y, …, oldest first.
        self._sy = self._yy = np.empty((0, 0))
        self._projected: tuple[Vector | None, Vector] = None, np.empty(0)

    @property
    def memory(self) -> int:
        return len(self._rows) // 2 - 1

    def _scaled(self, g: Vector) -> Vector:
        return g if self._units is None else g * self._units

    def _products(self, g: Vector) -> Vector:
        """Every row times g, remembered for the latest g."""
        if self._projected[0] is not g:
            self._projected = g, self._project(self._rows, self._order, self._scaled(g))
        return self._projected[1]

    def direction(self, g: Vector) -> Vector:
        if not len(self._order):
            return -self._scaled(self._scaled(g))
        products, sy, yy = self._products(g), self._sy, self._yy
        gamma = sy[-1, -1] / yy[-1, -1]
        u = dtrsv(sy, products[0::2])
        p = dtrsv(sy, sy.diagonal() * u + gamma * (yy.dot(u) - products[1::2]), trans=1)
        weights = np.empty(len(products))
        weights[0::2], weights[1::2] = -p, gamma * u
        scaled = self._combine(self._rows, self._order, weights, -gamma, self._scaled(g))
        return self._scaled(scaled)

    def updated(self, pair: Pair, rule: UpdateRule) -> tuple[Self, Vector] | None:
        y = self._scaled(pair.y)
        yy = dot(y, y)
        if not 1e-290 < yy < 1e290:
            return None
        dropped = int(len(self._sy) == self.memory)
        slot = (self._order[-1] + 1) % len(self._rows) if len(self._order) else 0
        self._rows[slot] = pair.s if self._units is None else pair.s / self._units
        self._rows[slot + 1] = y
        new = self._twin()
        new._order = np.concatenate((self._order[2 * dropped :], (slot, slot + 1)))
        new._projected = None, self._projected[1]

        with_g = self._products(pair.g)[2 * dropped :]
        with_y = (
            pair.secant.y * (new._products(pair.g_next_old_set)[:-2] - with_g)
            + pair.secant.g * with_g
        )
        new._sy = _bordered(self._sy[dropped:, dropped:], with_y[0::2], pair.sy)
        new._yy = _bordered(self._yy[dropped:, dropped:], with_y[1::2], yy)
        return new, new.direction(pair.g_next)

    def restarted(self, diagonal: Vector) -> Self:
        return type(self)(len(diagonal), self.memory, np.sqrt(diagonal))

    def pairs(self) -> tuple[Matrix, Matrix]:
        """The steps and the gradient changes, oldest first."""
        s, y = self._rows[self._order[0::2]], self._rows[self._order[1::2]]
        return (s, y) if self._units is None else (s * self._units, y / self._units)

    def arrays(self) -> Arrays:
        return {
            "memory": self.memory,
            "units": np.empty(0) if self._units is None else self._units,
            "rows": self._rows[self._order],
            "sy": self._sy,
            "yy": self._yy,
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        rows, units = arrays["rows"], np.array(arrays["units"])
        store = cls(rows.shape[1], int(arrays["memory"]), units if len(units) else None)
        store._rows[: len(rows)], store._order = rows, np.arange(len(rows))
        store._sy, store._yy = (np.array(arrays[name], order="F") for name in ("sy", "yy"))
        return store

    @classmethod
    def from_pairs(cls, s: Matrix, y: Matrix, memory: int) -> Self:
        s, y = s[-memory:], y[-memory:]
        rows = np.stack([s, y], axis=1).reshape(-1, s.shape[1])
        arrays = {"memory": memory, "units": [], "rows": rows, "sy": s @ y.T, "yy": y @ y.T}
        return cls.from_arrays(arrays)

    def todense(self) -> Matrix:
        return -np.array([self.direction(column) for column in np.eye(self._rows.shape[1])])


def _bordered(matrix: Matrix, column: Vector, corner: float) -> Matrix:
    out = np.empty((len(matrix) + 1,) * 2, order="F")
    out[:-1, :-1], out[-1, -1] = matrix, corner
    out[:-1, -1] = out[-1, :-1] = column
    return out
