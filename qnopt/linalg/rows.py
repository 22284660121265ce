"""A few long vectors as the rows of a matrix. A store does all its long products through this.

A subclass can keep the rows elsewhere, such as on a device. Vectors come and go as float64 arrays,
and sums are float64 whatever the type of the rows. L-BFGS's vectors may be float32 above `LONG`.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg.blas import dgemv

from qnopt.linalg.arrays import SERIAL_PRODUCT, Indices, Matrix, Vector
from qnopt.linalg.vectors import LONG, SHORT, add_multiple

# Loading Numba takes about 0.4 s. NumPy loses that much over this many entries of float32 rows.
WORK_FOR_NUMBA = 400_000_000
_FIRST_ENTRIES = 2**18  # A buffer this small is allocated whole.
_GROWTH = 4  # While rows move to a larger buffer, the two hold at most half of the limit.
# A strip of rows stays in cache if it can. OpenBLAS threads a product from 460,800 entries.
_STRIP_ENTRIES, _LEAST_STRIP = 2**16, 6
_NARROW_BLOCK, _WIDE_BLOCK = 128, 2048  # Columns.


class Rows:
    """At most `limit` rows of length n, in a ring that is allocated as it fills.

    `appended` and `without_oldest` return new rows that share the buffer, and leave these usable.
    """

    def __init__(self, n: int, limit: int, dtype: DTypeLike = np.float64) -> None:
        self.n, self.limit, self.dtype = n, limit, np.dtype(dtype)
        self.work = 0  # The entries in use, summed over every append. It decides on Numba.
        self._first = self._count = 0
        self._buffer = self._allocate(0)

    def __len__(self) -> int:
        return self._count

    def like(self, n: int, limit: int, dtype: DTypeLike) -> Self:
        """Empty rows, kept where these are."""
        return type(self)(n, limit, dtype)

    def segments(self) -> list[slice]:
        """The one or two parts of the buffer that are in use, oldest first."""
        end = self._first + self._count
        if end <= self.limit:
            return [slice(self._first, end)]
        return [slice(self._first, self.limit), slice(0, end - self.limit)]

    def appended(self, v: Vector, factor: float = 1.0) -> Self:
        """With factor·v as the newest row."""
        new, slot = self._part(self._first, self._count + 1), self._first + self._count
        if len(self._buffer) <= slot < self.limit:
            new._buffer = self._allocate(self._capacity(slot + 1))
            new._buffer[:slot] = self._buffer
        new._write(slot % self.limit, v, factor)
        new.work += new._count * self.n
        return new

    def without_oldest(self, count: int) -> Self:
        return self._part((self._first + count) % self.limit, self._count - count)

    def emptied(self) -> Self:
        """No rows, in the same buffer. These rows are spent once it is appended to."""
        return self._part(0, 0)

    def transformed(self, weights: Matrix) -> Self:
        """weights @ rows, written over these rows, of which none may have been dropped."""
        self._transform(weights)
        return self._part(0, len(weights))

    def resized(self, limit: int, dtype: DTypeLike) -> "Rows":
        """A copy with another limit and type."""
        changes = {"limit": limit, "first": 0, "single": np.dtype(dtype) == np.float32}
        return restore_rows(self.arrays() | changes, self.like)

    def project(self, v: Vector) -> Vector:
        """rows @ v."""
        if self._is_small():
            return self.matrix().dot(v)
        if self._uses_numba():
            from qnopt.linalg import kernels

            return kernels.project(self._buffer, self._slots(), v)
        return np.concatenate([_products(strip, v) for _, strip in self._strips()])

    def project_with_newest(self, v: Vector) -> Matrix:
        """rows @ v and rows @ rows[−1], in one pass."""
        newest = self._buffer[(self._first + self._count - 1) % self.limit]
        if self._uses_numba():
            from qnopt.linalg import kernels

            return kernels.project_two(self._buffer, self._slots(), v, newest)
        products, newest = np.empty((2, self._count)), np.asarray(newest, dtype=float)
        for rows, strip in self._strips():
            products[0, rows], products[1, rows] = _products(strip, v), _products(strip, newest)
        return products

    def combine(self, weights: Vector, factor: float, v: Vector) -> Vector:
        """weights @ rows + factor·v."""
        if self._is_small():
            return add_multiple(weights.dot(self.matrix()), factor, v)
        if self._uses_numba():
            from qnopt.linalg import kernels

            return kernels.combine(self._buffer, self._slots(), weights, factor, v)
        total = factor * v
        for rows, strip in self._strips():
            total = _plus_combination(total, weights[rows], strip)
        return total

    def combine_several(self, weights: Matrix, v: Vector) -> list[Vector]:
        """weights[0] @ rows + v and weights[1] @ rows, in one pass."""
        if self._uses_numba():
            from qnopt.linalg import kernels

            return kernels.combine_two(self._buffer, self._slots(), weights, v)
        first, second = v.copy(), np.zeros(self.n)
        for rows, strip in self._strips():
            first = _plus_combination(first, weights[0, rows], strip)
            second = _plus_combination(second, weights[1, rows], strip)
        return [first, second]

    def matrix(self) -> Any:
        """The rows, oldest first, as a view where that is possible."""
        buffer, first, end = self._buffer, self._first, self._first + self._count
        if end <= self.limit:
            return buffer[first:end]
        return np.concatenate((buffer[first:], buffer[: end - self.limit]))

    def arrays(self) -> dict[str, Any]:
        """The place in the ring and the work are kept, because they decide how sums are rounded."""
        counts = {"limit": self.limit, "first": self._first, "work": self.work}
        return {"rows": self.matrix(), "single": self.dtype == np.float32, **counts}

    def _capacity(self, needed: int) -> int:
        capacity = self.limit
        while capacity // _GROWTH >= needed and capacity * self.n > _FIRST_ENTRIES:
            capacity //= _GROWTH
        return capacity

    def _part(self, first: int, count: int) -> Self:
        part = object.__new__(type(self))
        part.__dict__ = self.__dict__.copy()
        part._first, part._count = first, count
        return part

    def _allocate(self, count: int) -> Any:
        return np.empty((count, self.n), self.dtype)

    def _write(self, slot: int, v: Vector, factor: float) -> None:
        if factor == 1:
            self._buffer[slot] = v
        else:
            np.multiply(v, factor, out=self._buffer[slot], casting="same_kind")

    def _load(self, slots: slice, matrix: Any) -> None:
        self._buffer[slots] = matrix

    def _transform(self, weights: Matrix) -> None:
        weights = weights.astype(self.dtype, order="C")
        if self._uses_numba():
            from qnopt.linalg import kernels

            kernels.transform(self._buffer[: self._count], weights)
            return
        # Many rows are compressed seldom, and may wake BLAS's threads. Few rows should not.
        width = SERIAL_PRODUCT // weights.size
        width = width if width >= _NARROW_BLOCK else _WIDE_BLOCK
        for start in range(0, self.n, width):
            block = self._buffer[: self._count, start : start + width]
            block[: len(weights)] = weights @ block

    def _is_small(self) -> bool:
        return self._count * self.n <= SHORT

    def _uses_numba(self) -> bool:
        return self.n > LONG or self.work > WORK_FOR_NUMBA

    def _slots(self) -> Indices:
        return np.arange(self._first, self._first + self._count) % self.limit

    def _strips(self) -> Iterator[tuple[slice, Matrix]]:
        """A few rows at a time in float64, with their places among all the rows."""
        height, done = max(_STRIP_ENTRIES // self.n, _LEAST_STRIP), 0
        scratch = None if self.dtype == np.float64 else np.empty((height, self.n))
        for segment in self.segments():
            for top in range(segment.start, segment.stop, height):
                strip = self._buffer[top : min(top + height, segment.stop)]
                if scratch is not None:
                    scratch[: len(strip)] = strip
                    strip = scratch[: len(strip)]
                yield slice(done, done + len(strip)), strip
                done += len(strip)


def _products(strip: Matrix, v: Vector) -> Vector:
    """strip @ v. NumPy would hand a single row to a routine that starts threads."""
    return dgemv(1.0, strip.T, v, trans=1)


def _plus_combination(total: Vector, weights: Vector, strip: Matrix) -> Vector:
    """total + weights @ strip, written over total."""
    return dgemv(1.0, strip.T, weights, 1.0, total, overwrite_y=True)


MakeRows = Callable[[int, int, DTypeLike], Rows]  # From n, the limit and the type.


def restore_rows(arrays: Mapping[str, Any], make_rows: MakeRows = Rows) -> Rows:
    """Rows that share nothing with `arrays`."""
    matrix, limit, first = arrays["rows"], int(arrays["limit"]), int(arrays["first"])
    rows = make_rows(matrix.shape[1], limit, np.float32 if arrays["single"] else np.float64)
    rows = rows._part(first, len(matrix))
    rows.work = int(arrays["work"])
    rows._buffer = rows._allocate(rows._capacity(min(first + len(matrix), limit)))
    done = 0
    for segment in rows.segments():
        count = segment.stop - segment.start
        rows._load(segment, matrix[done : done + count])
        done += count
    return rows
