"""Self-scaled Broyden in a budgeted subspace.

From H₀ = γI, every step and every Hy lies in the span of the gradients seen (Gill and Leonard's
reduced Hessian). With an orthonormal basis of that span as the rows of Z,

    H = γ(I − ZᵀZ) + ZᵀMZ

is the dense method exactly, at one row an iteration. When the rows reach their budget, they are
compressed to the directions that matter. docs/subspace.md has the reasons and the measurements.

An iteration reads Z twice. The first pass projects the gradient, and also measures how far the
newest row is from orthogonal. The second forms the gradient's remainder and the direction.
"""

from math import sqrt
from typing import NamedTuple, Self

import numpy as np

from qnopt.interrupts import uninterrupted
from qnopt.linalg import packed
from qnopt.linalg.arrays import Matrix, Vector
from qnopt.linalg.rows import MakeRows, Rows, restore_rows
from qnopt.linalg.vectors import add_multiple, dot, norm
from qnopt.quasi_newton.stores.base import Arrays, Broyden, Dense, Pair, broyden_terms
from qnopt.quasi_newton.stores.compression import compression
from qnopt.quasi_newton.stores.memory import SPARE_ROWS
from qnopt.quasi_newton.stores.square import Square
from qnopt.quasi_newton.stores.staleness import Staleness, restore_staleness, staleness_arrays
from qnopt.quasi_newton.stores.triangle import Triangle
from qnopt.quasi_newton.updates import UpdateRule

_LEAST_BUDGET = 4  # A compression must free a row, and keep the gradient and the direction.
_KEPT_SHARE = 3 / 4  # 7/8 gains next to nothing on networks, for twice the compressions.
_FIRST_BUDGET = 32  # An iteration on so many rows costs about one of SciPy's L-BFGS-B.
# k rows may double where H leads its rival by √(k/6): by 2.3 at first, and by 8 at 400 rows. The
# lead is mostly under 2 on cheap objectives, and passes 10 within 200 iterations on networks.
_ROWS_AT_NO_LEAD = 6
_CHEAP_ENTRIES = 2**17  # A basis this small takes no longer to read than the rest of an iteration.
_FLOAT64_ENTRIES = 2**21  # A basis this small stays in cache, and BLAS serves it without Numba.
# One projection leaves about 1e-8 of a vector in a float32 span. A remainder that is this share of
# the vector is then orthogonal to 1e-5, and a smaller one is projected again.
_CLEAN_SHARE = 1e-3
_DOMINANT = 10  # A remainder is orthogonal enough once it is this many times the last correction.
_NEGLIGIBLE_SHARE = 1e-14  # A remainder below it is the rounding of the projection.
_PARALLEL = 1 - 1e-13  # A cosine that differs from 1 by the rounding of its sums alone.


class _Image(NamedTuple):
    """A vector v that lies in the subspace. Short vectors have an entry for every possible row."""

    v: Vector
    coordinates: Vector  # Zv
    step: Vector  # −MZv, the coordinates of −Hv.


class Subspace(Broyden):
    """At most 2·`memory` rows, in variables divided by the first matrix's units.

    The budget starts small, and doubles whenever it is full. With `on_merit` it does so only while
    H clearly predicts better than its memoryless rival. Where old curvature is of little use,
    iterations then stay cheap.
    """

    kind = "subspace"
    staleness: Staleness

    def __init__(
        self, diagonal: Vector, memory: int, make_rows: MakeRows = Rows, on_merit: bool = False
    ) -> None:
        n, most = len(diagonal), max(2 * memory, _LEAST_BUDGET)
        self.memory, self._on_merit = memory, on_merit
        self.staleness = Staleness.of_diagonal(diagonal)
        first = max(_FIRST_BUDGET, _CHEAP_ENTRIES // n)
        # While rows move to a larger basis they exist twice, which must not pass the limit.
        self._budget = first if 2 * first <= most else most
        limit = min(n, self._budget + SPARE_ROWS)
        self.rows = make_rows(n, limit, _row_type(n, limit))
        gamma = 1.0 if len(self.staleness.units) else float(diagonal[0])
        self._gradient = _Image(np.empty(0), np.empty(0), np.empty(0))  # The latest.
        self._lay_out(np.empty((0, 0)), gamma, np.empty(0), np.empty((2, 0)))

    def _lay_out(self, reduced: Matrix, gamma: float, overlaps: Vector, image: Matrix) -> None:
        """Set the short arrays, with room for every row to come."""
        k, limit = len(reduced), self.rows.limit
        self._reduced, self._gamma = _bordered(reduced, gamma, limit), gamma
        self._overlaps, short = np.zeros(packed.size(limit)), np.zeros((2, limit))
        self._overlaps[: len(overlaps)], short[:, :k] = overlaps, image  # ZZᵀ − I, packed.
        self._gradient = _Image(self._gradient.v, *short)

    def direction(self, g: Vector) -> Vector:
        self._make_room()
        return self._split(g)[1]

    def _update(self, pair: Pair, rule: UpdateRule) -> tuple[Self, Vector, float] | None:
        self._make_room()
        new, secant, g = self._twin(), pair.secant, self._gradient
        if pair.is_conjugate:  # Take the gradient at its start, which makes y a combination again.
            start = (secant.y * pair.g_next_old_set - pair.y) / (secant.y - secant.g)
            pair = pair._replace(g=start, direction=self.direction(start))
        if not (pair.g is g.v or np.array_equal(pair.g, g.v)):
            g, _ = new._include(pair.g)
        alpha = _multiple(pair.s, pair.direction)
        s = alpha * g.step if alpha else new._include(self._as_gradient(pair.s))[0].coordinates
        end, end_direction = g_next, next_direction = new._include(pair.g_next_old_set)
        if pair.g_next is not pair.g_next_old_set:
            g_next, next_direction = new._include(pair.g_next)

        # ỹ is this combination of g and g₊, and so is each of its images.
        of_g, of_end = secant.g - secant.y, secant.y
        y = of_g * g.coordinates + of_end * end.coordinates
        t = -of_g * g.step - of_end * end.step
        sy, yHy = dot(s, y), dot(y, t)
        # M stays positive definite only if b is taken from the same rounded coordinates.
        sBs = -alpha * dot(s, g.coordinates) if alpha and pair.sBs else pair.sBs
        terms = sy > 0 and broyden_terms(sy, yHy, sBs, pair.sets_size, rule, self.rows.n)
        if not terms:
            return None
        factor, (ss, st, tt) = terms
        new._reduced = self._reduced.plus(factor, s, t, (ss, st, tt))
        new._gamma *= factor

        # −H₊g₊ = factor·(−Hg₊) − a s − b t, in coordinates and in full.
        sg, tg = dot(s, g_next.coordinates), dot(t, g_next.coordinates)
        a, b = ss * sg + st * tg, st * sg + tt * tg
        new._gradient = g_next._replace(step=factor * g_next.step - a * s - b * t)
        if next_direction is end_direction:
            next_direction *= factor + b * of_end
        else:
            next_direction = add_multiple(factor * next_direction, b * of_end, end_direction)
        next_direction = add_multiple(next_direction, b * of_g - a * alpha, pair.direction)
        if not alpha:
            next_direction = add_multiple(next_direction, -a, pair.s)
        return new, next_direction, yHy

    def _as_gradient(self, s: Vector) -> Vector:
        """A change of unit divides a step and multiplies a gradient."""
        units = self.staleness.units
        return s / units / units if len(units) else s

    def _include(self, v: Vector) -> tuple[_Image, Vector]:
        """Extend the basis to span v, which leaves H as it is. Return v's image and −Hv."""
        image, direction, remainder, length = self._split(v)
        if length and (k := len(self.rows)) < self.rows.limit:
            self.rows = self.rows.appended(remainder, 1 / length)
            image.coordinates[k], image.step[k] = length, -self._gamma * length
        return image, direction

    def _split(self, v: Vector) -> tuple[_Image, Vector, Vector, float]:
        """The image of v's projection, −Hv, and the remainder with its length (0 if negligible)."""
        units, k = self.staleness.units, len(self.rows)
        scaled, coordinates = v * units if len(units) else v, np.zeros(self.rows.limit)
        if k:
            inside = coordinates[:k] = self._project(scaled)
            step = self._reduced.direction(coordinates)
            correction = packed.product(self._overlaps, inside)  # (ZZᵀ)⁻¹ to first order.
            weights = np.array([correction - inside, step[:k]])
            remainder, direction = self.rows.combine_several(weights, scaled)
            remainder, length = self._orthogonalised(remainder, norm(inside), norm(correction))
        else:
            step, direction = coordinates.copy(), np.zeros(len(v))
            remainder, length = scaled, norm(scaled)
        if length:
            direction = add_multiple(direction, -self._gamma, remainder)
        if len(units):
            direction *= units
        return _Image(v, coordinates, step), direction, remainder, length

    def _project(self, v: Vector) -> Vector:
        """Zv. The same pass completes the overlaps with those of the newest row."""
        k = len(self.rows)
        products, overlaps = self.rows.project_with_newest(v)
        overlaps[-1] -= 1
        self._overlaps[packed.size(k - 1) : packed.size(k)] = overlaps
        return products

    def _orthogonalised(self, r: Vector, inside: float, correction: float) -> tuple[Vector, float]:
        """Project a remainder again for as long as it may be mostly error."""
        length, least = norm(r), max(_CLEAN_SHARE * inside, _DOMINANT * correction)
        while _NEGLIGIBLE_SHARE * inside < length < least:
            errors = self.rows.project(r)
            r = self.rows.combine(-errors, 1.0, r)
            length, least = norm(r), norm(errors) / _DOMINANT
        return r, length if length > _NEGLIGIBLE_SHARE * inside else 0.0

    def _make_room(self) -> None:
        """Act before any use of a full basis, so that an interrupted run rounds the same."""
        k = len(self.rows)
        if k < self._budget or self._budget >= self.rows.n:
            return
        may_grow = not self._on_merit or self.staleness.lead > sqrt(k / _ROWS_AT_NO_LEAD)
        if may_grow and self._budget < 2 * self.memory:
            budget = 2 * self.memory
            while budget >= 3 * self._budget:  # By halves from the top, so no step is small.
                budget //= 2
            self._resize(budget)
        else:
            self._compress()

    def _in_use(self) -> tuple[Matrix, Matrix]:
        """M and the gradient's image, without the room for rows to come."""
        k, g = len(self.rows), self._gradient
        return self._reduced.todense()[:k, :k], np.array([g.coordinates[:k], g.step[:k]])

    def _resize(self, budget: int) -> None:
        (reduced, image), n = self._in_use(), self.rows.n
        limit = min(n, budget + SPARE_ROWS)
        rows = self.rows.resized(limit, _row_type(n, limit))
        with uninterrupted():
            self.rows, self._budget = rows, budget
            self._lay_out(reduced, self._gamma, self._overlaps[: packed.size(len(rows))], image)

    def _compress(self) -> None:
        reduced, image = self._in_use()
        self._project(self._gradient.v)  # For the newest row's overlaps.
        weights, kept, gamma = compression(reduced, image, int(_KEPT_SHARE * self._budget))
        overlaps = weights @ packed.unpack(self._overlaps, len(reduced)) @ weights.T
        with uninterrupted():
            self.rows = self.rows.transformed(weights)
            self._lay_out(kept, gamma, packed.pack(overlaps), image @ weights.T)

    def with_memory(self, memory: int) -> Self:
        """A copy with another limit on its budget, compressed if it is over that."""
        new, most = self.copy(), max(2 * memory, _LEAST_BUDGET)
        new.memory, new._on_merit = memory, False
        if new._budget > most:
            new._budget = most
            new._make_room()
            new._resize(most)
        return new

    def restarted(self, diagonal: Vector) -> Self:
        return type(self)(diagonal, self.memory, self.rows.like, self._on_merit)

    def arrays(self) -> Arrays:
        return {
            "memory": self.memory,
            "budget": self._budget,
            "on_merit": self._on_merit,
            "gamma": self._gamma,
            "overlaps": self._overlaps[: packed.size(len(self.rows))],
            **{f"gradient_{name}": value for name, value in self._gradient._asdict().items()},
            **{f"reduced_{name}": value for name, value in self._reduced.arrays().items()},
            **self.rows.arrays(),
            **staleness_arrays(self.staleness),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays, make_rows: MakeRows = Rows) -> Self:
        rows, overlaps = restore_rows(arrays, make_rows), arrays["overlaps"]
        store = cls(np.ones(rows.n), int(arrays["memory"]), Rows, bool(arrays["on_merit"]))
        store.rows, store._budget = rows, int(arrays["budget"])
        store._lay_out(np.empty((0, 0)), float(arrays["gamma"]), overlaps, np.empty((2, 0)))
        store._gradient = _Image(*(np.array(arrays[f"gradient_{name}"]) for name in _Image._fields))
        reduced = {name: arrays[f"reduced_{name}"] for name in store._reduced.arrays()}
        store._reduced = store._reduced.from_arrays(reduced)
        store.staleness = restore_staleness(arrays) or Staleness()
        return store

    def copy(self) -> Self:
        return self.from_arrays(self.arrays(), self.rows.like)

    def todense(self) -> Matrix:
        self._make_room()
        k, units = len(self.rows), self.staleness.units
        zero = np.zeros(self.rows.n)  # The rows may be on a device, so fetch them as products.
        basis = np.reshape([self.rows.combine(e, 0.0, zero) for e in np.eye(k)], (k, len(zero)))
        inner = self._reduced.todense()[:k, :k] - self._gamma * np.linalg.inv(basis @ basis.T)
        matrix = basis.T @ inner @ basis
        matrix[np.diag_indices_from(matrix)] += self._gamma
        if len(units):
            matrix *= np.outer(units, units)
        return (matrix + matrix.T) / 2


def _bordered(reduced: Matrix, gamma: float, size: int) -> Dense:
    """M with γ for each row to come, so that appending a row does not change it."""
    k, diagonal = len(reduced), np.full(size, gamma)
    if not k and size > Square.LARGEST:
        return Triangle(size, diagonal)
    matrix = np.diag(diagonal)
    matrix[:k, :k] = reduced
    return Square(matrix.T) if size <= Square.LARGEST else Triangle.from_matrix(matrix)


def _row_type(n: int, limit: int) -> type[np.floating]:
    return np.float64 if n * limit <= _FLOAT64_ENTRIES else np.float32


def _multiple(s: Vector, direction: Vector) -> float:
    """α if s = α·direction, and otherwise 0."""
    sd, ss, dd = dot(s, direction), dot(s, s), dot(direction, direction)
    return sd / dd if dd and sd > _PARALLEL * sqrt(ss) * sqrt(dd) > 0 else 0.0
