"""Numba kernels for long vectors and thin matrices. `qnopt.linalg.vectors` gives their formulas."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

import numpy as np

from qnopt.linalg.arrays import Indices, Matrix, Vector
from qnopt.linalg.compiling import compiled
from qnopt.linalg.threads import run_parts, thread_count

T = TypeVar("T")

# Sums may be reordered so that they vectorise, but NaN and infinity keep their meaning.
kernel = compiled(fastmath={"reassoc", "contract"})

_ENTRIES_PER_THREAD = 600_000  # Less work than this is over before a thread has woken.
_CHUNK = 16_384  # The piece of a vector that stays in cache while the rows stream past.


def parts_for(entries: int) -> int:
    return max(1, min(thread_count(), entries // _ENTRIES_PER_THREAD))


def _by_columns(work: Callable[[int, int], T], n: int, rows: int) -> list[T]:
    parts = parts_for(n * rows)
    return run_parts(lambda part: work(n * part // parts, n * (part + 1) // parts), parts)


def dot(a: Vector, b: Vector) -> float:
    return sum(_by_columns(lambda i, j: serial_dot(a[i:j], b[i:j]), len(a), 2))


def plus_multiple(a: Vector, factor: float, b: Vector, out: Vector) -> Vector:
    _by_columns(lambda i, j: _plus_multiple(a[i:j], factor, b[i:j], out[i:j]), len(a), 3)
    return out


def project(rows: Matrix, chosen: Indices, v: Vector) -> Vector:
    sums = _by_columns(lambda i, j: _project(rows, chosen, v, i, j), len(v), len(chosen))
    return sum(sums[1:], sums[0])


def combine(rows: Matrix, chosen: Indices, weights: Vector, factor: float, v: Vector) -> Vector:
    out = np.empty_like(v)
    _by_columns(
        lambda i, j: _combine(rows, chosen, weights, factor, v, out, i, j), len(v), len(chosen)
    )
    return out


_compiled = cache(kernel)


def entrywise(formula: Callable[..., np.ndarray], vectors: tuple[np.ndarray, ...]) -> np.ndarray:
    """The result is NumPy's array, because Numba's own come without huge pages."""
    fused, n = _compiled(formula), len(vectors[0])
    out = np.empty(n, fused(*(v[:1] for v in vectors)).dtype)

    def fill(start: int, stop: int) -> None:
        for i in range(start, stop, 4 * _CHUNK):
            piece = slice(i, min(i + 4 * _CHUNK, stop))
            out[piece] = fused(*(v[piece] for v in vectors))

    _by_columns(fill, n, len(vectors))
    return out


@kernel
def serial_dot(a: Vector, b: Vector) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def _plus_multiple(a: Vector, factor: float, b: Vector, out: Vector) -> None:
    for i in range(len(a)):
        out[i] = a[i] + factor * b[i]


@kernel
def _project(rows: Matrix, chosen: Indices, v: Vector, start: int, stop: int) -> Vector:
    """Rows come in pairs, and reading two streams at once keeps memory busier."""
    sums = np.zeros(len(chosen))
    for i in range(start, stop, _CHUNK):
        j = min(i + _CHUNK, stop)
        piece = v[i:j]
        for k in range(0, len(chosen), 2):
            first, second = rows[chosen[k], i:j], rows[chosen[k + 1], i:j]
            a = b = 0.0
            for c in range(len(piece)):
                a += first[c] * piece[c]
                b += second[c] * piece[c]
            sums[k] += a
            sums[k + 1] += b
    return sums


@kernel
def _combine(
    rows: Matrix,
    chosen: Indices,
    weights: Vector,
    factor: float,
    v: Vector,
    out: Vector,
    start: int,
    stop: int,
) -> None:
    for i in range(start, stop, _CHUNK):
        j = min(i + _CHUNK, stop)
        piece, source = out[i:j], v[i:j]
        for c in range(len(piece)):
            piece[c] = factor * source[c]
        for k in range(0, len(chosen), 2):
            first, second = rows[chosen[k], i:j], rows[chosen[k + 1], i:j]
            a, b = weights[k], weights[k + 1]
            for c in range(len(piece)):
                piece[c] += a * first[c] + b * second[c]
