"""Numba kernels for long vectors and thin matrices. `vectors` and `rows` give their formulas."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numpy as np

from qnopt.linalg.arrays import SERIAL_PRODUCT, Indices, Matrix, Vector
from qnopt.linalg.compiling import compiled
from qnopt.linalg.threads import run_parts, thread_count

T = TypeVar("T")

# Sums may be reordered so that they vectorise, but NaN and infinity keep their meaning.
kernel = compiled(fastmath={"reassoc", "contract"})

_ENTRIES_PER_THREAD = 600_000  # Less work than this is over before a thread has woken.
_ENTRIES_BESIDE_TORCH = 1_600_000  # Its idle threads spin, so ours wait longer for a core.
_CHUNK = 32_768  # The piece of a vector that stays in cache while the rows stream past.
# Rows are read twelve at a time, as three fours. That keeps memory 1.4 times as busy as four do.
GROUP = 12
_PANEL = 64  # Columns that are transformed together. From 32 to 128 serves about as well.
ZEROS = 0.0, 0.0, 0.0, 0.0
Four = tuple[Any, Any, Any, Any]


def parts_for(entries: int) -> int:
    shares = entries // (_ENTRIES_BESIDE_TORCH if "torch" in sys.modules else _ENTRIES_PER_THREAD)
    return min(thread_count(), shares) if shares > 1 else 1


def _by_columns(work: Callable[[int, int], T], n: int, rows: int) -> list[T]:
    parts = parts_for(n * rows)
    return run_parts(lambda part: work(n * part // parts, n * (part + 1) // parts), parts)


def dot(a: Vector, b: Vector) -> float:
    return sum(_by_columns(lambda i, j: serial_dot(a[i:j], b[i:j]), len(a), 2))


def plus_multiple(a: Vector, factor: float, b: Vector, out: Vector) -> Vector:
    _by_columns(lambda i, j: _plus_multiple(a[i:j], factor, b[i:j], out[i:j]), len(a), 3)
    return out


def project(rows: np.ndarray, slots: Indices, v: Vector) -> Vector:
    sums = _by_columns(lambda i, j: _project(rows, slots, v, i, j), len(v), len(slots))
    return sum(sums[1:], sums[0])


def project_two(rows: np.ndarray, slots: Indices, v: Vector, u: np.ndarray) -> Matrix:
    sums = _by_columns(lambda i, j: _project_two(rows, slots, v, u, i, j), len(v), len(slots))
    return sum(sums[1:], sums[0])


def combine(rows: np.ndarray, slots: Indices, weights: Vector, factor: float, v: Vector) -> Vector:
    out, w = np.empty_like(v), _padded(weights)
    _by_columns(lambda i, j: _combine(rows, slots, w, factor, v, out, i, j), len(v), len(slots))
    return out


def combine_two(rows: np.ndarray, slots: Indices, weights: Matrix, v: Vector) -> list[Vector]:
    p, q, w = np.empty_like(v), np.empty_like(v), _padded(weights)
    _by_columns(lambda i, j: _combine_two(rows, slots, w, v, p, q, i, j), len(v), len(slots))
    return [p, q]


def transform(rows: np.ndarray, weights: np.ndarray) -> None:
    """rows[: len(weights)] = weights @ rows."""
    height = max(SERIAL_PRODUCT // (_PANEL * len(rows)), 1)
    _by_columns(lambda i, j: _transform(rows, weights, height, i, j), rows.shape[1], weights.size)


def _padded(weights: np.ndarray) -> np.ndarray:
    """With zeros for the repeats that fill the last group of rows."""
    padded = np.zeros((*weights.shape[:-1], weights.shape[-1] + GROUP))
    padded[..., :-GROUP] = weights
    return padded


_compiled = cache(kernel)


def entrywise(formula: Callable[..., np.ndarray], vectors: tuple[np.ndarray, ...]) -> np.ndarray:
    """The result is NumPy's array, because Numba's own come without huge pages."""
    fused, n = _compiled(formula), len(vectors[0])
    out = np.empty(n, fused(*(v[:1] for v in vectors)).dtype)

    def fill(start: int, stop: int) -> None:
        for i in range(start, stop, 2 * _CHUNK):
            piece = slice(i, min(i + 2 * _CHUNK, stop))
            out[piece] = fused(*(v[piece] for v in vectors))

    _by_columns(fill, n, len(vectors))
    return out


@kernel
def serial_dot(a: Vector, b: Vector) -> float:
    total = 0.0
    for i in range(len(a)):
        total += np.float64(a[i]) * b[i]
    return total


@kernel
def _plus_multiple(a: Vector, factor: float, b: Vector, out: Vector) -> None:
    for i in range(len(a)):
        out[i] = a[i] + factor * b[i]


@kernel
def _group(rows: np.ndarray, slots: Indices, k: int, i: int, j: int) -> tuple[Four, Four, Four]:
    """Columns i to j of a group of rows. Past the end, the last row is repeated."""

    def row(at: int) -> np.ndarray:
        return rows[slots[min(at, len(slots) - 1)], i:j]

    def four(at: int) -> Four:
        return row(at), row(at + 1), row(at + 2), row(at + 3)

    return four(k), four(k + 4), four(k + 8)


@kernel
def four_from(weights: Vector, k: int) -> Four:
    return weights[k], weights[k + 1], weights[k + 2], weights[k + 3]


@kernel
def plus_column(sums: Four, rows: Four, c: int, x: float) -> Four:
    a, b = sums[0] + rows[0][c] * x, sums[1] + rows[1][c] * x
    return a, b, sums[2] + rows[2][c] * x, sums[3] + rows[3][c] * x


@kernel
def weighted(w: Four, rows: Four, c: int) -> float:
    return w[0] * rows[0][c] + w[1] * rows[1][c] + w[2] * rows[2][c] + w[3] * rows[3][c]


@kernel
def _project(rows: np.ndarray, slots: Indices, v: Vector, start: int, stop: int) -> Vector:
    sums = np.zeros(len(slots) + GROUP)
    for i in range(start, stop, _CHUNK):
        j = min(i + _CHUNK, stop)
        piece = v[i:j]
        for k in range(0, len(slots), GROUP):
            r0, r1, r2 = _group(rows, slots, k, i, j)
            a0 = a1 = a2 = ZEROS
            for c in range(len(piece)):
                x = np.float64(piece[c])
                a0 = plus_column(a0, r0, c, x)
                a1 = plus_column(a1, r1, c, x)
                a2 = plus_column(a2, r2, c, x)
            for row, total in enumerate(a0 + a1 + a2, k):
                sums[row] += total
    return sums[: len(slots)]


@kernel
def _project_two(
    rows: np.ndarray, slots: Indices, v: Vector, u: np.ndarray, start: int, stop: int
) -> Matrix:
    sums = np.zeros((2, len(slots) + GROUP))
    for i in range(start, stop, _CHUNK):
        j = min(i + _CHUNK, stop)
        of_v, of_u = v[i:j], u[i:j]
        for k in range(0, len(slots), GROUP):
            r0, r1, r2 = _group(rows, slots, k, i, j)
            a0 = a1 = a2 = b0 = b1 = b2 = ZEROS
            for c in range(len(of_v)):
                x, y = of_v[c], np.float64(of_u[c])
                a0, b0 = plus_column(a0, r0, c, x), plus_column(b0, r0, c, y)
                a1, b1 = plus_column(a1, r1, c, x), plus_column(b1, r1, c, y)
                a2, b2 = plus_column(a2, r2, c, x), plus_column(b2, r2, c, y)
            with_v, with_u = a0 + a1 + a2, b0 + b1 + b2
            for row in range(GROUP):
                sums[0, k + row] += with_v[row]
                sums[1, k + row] += with_u[row]
    return sums[:, : len(slots)]


@kernel
def _combine(
    rows: np.ndarray,
    slots: Indices,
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
        for k in range(0, len(slots), GROUP):
            r0, r1, r2 = _group(rows, slots, k, i, j)
            a0, a1, a2 = four_from(weights, k), four_from(weights, k + 4), four_from(weights, k + 8)
            for c in range(len(piece)):
                piece[c] += weighted(a0, r0, c) + weighted(a1, r1, c) + weighted(a2, r2, c)


@kernel
def _combine_two(
    rows: np.ndarray,
    slots: Indices,
    weights: Matrix,
    v: Vector,
    first: Vector,
    second: Vector,
    start: int,
    stop: int,
) -> None:
    a, b = weights[0], weights[1]
    for i in range(start, stop, _CHUNK):
        j = min(i + _CHUNK, stop)
        p, q, source = first[i:j], second[i:j], v[i:j]
        for c in range(len(p)):
            p[c], q[c] = source[c], 0.0
        for k in range(0, len(slots), GROUP):
            r0, r1, r2 = _group(rows, slots, k, i, j)
            a0, a1, a2 = four_from(a, k), four_from(a, k + 4), four_from(a, k + 8)
            b0, b1, b2 = four_from(b, k), four_from(b, k + 4), four_from(b, k + 8)
            for c in range(len(p)):
                x = weighted(a0, r0, c) + weighted(a1, r1, c) + weighted(a2, r2, c)
                y = weighted(b0, r0, c) + weighted(b1, r1, c) + weighted(b2, r2, c)
                p[c] += x
                q[c] += y


@kernel
def _transform(rows: np.ndarray, weights: np.ndarray, height: int, start: int, stop: int) -> None:
    """By products of `height` rows of weights with a panel, which BLAS keeps on this thread."""
    for i in range(start, stop, _PANEL):
        width = min(_PANEL, stop - i)
        old = np.empty((len(rows), width), rows.dtype)
        new = np.empty((len(weights), width), rows.dtype)
        for k in range(len(old)):
            _copy(rows[k, i:], old[k], width)
        for top in range(0, len(new), height):
            np.dot(weights[top : top + height], old, new[top : top + height])
        for k in range(len(new)):
            _copy(new[k], rows[k, i:], width)


@kernel
def _copy(source: np.ndarray, target: np.ndarray, count: int) -> None:
    """Several times as fast as Numba's assignment to a slice."""
    for c in range(count):
        target[c] = source[c]
