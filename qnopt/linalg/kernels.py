"""Numba kernels for long vectors and thin matrices. `vectors` and `rows` give their formulas."""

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
    shares = entries // _ENTRIES_PER_THREAD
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


def _padded(weights: np.ndarray) -> np.ndarray:
    """With zeros for the repeats that fill the last group of rows."""
    padded = np.zeros((*weights.shape[:-1], weights.shape[-1] + 3))
    padded[..., :-3] = weights
    return padded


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
def _four_rows(rows: np.ndarray, slots: Indices, k: int, i: int, j: int) -> tuple[np.ndarray, ...]:
    """Several streams at once keep memory busier. Past the end, the last row is repeated."""
    last = len(slots) - 1
    return (
        rows[slots[k], i:j],
        rows[slots[min(k + 1, last)], i:j],
        rows[slots[min(k + 2, last)], i:j],
        rows[slots[min(k + 3, last)], i:j],
    )


@kernel
def _project(rows: np.ndarray, slots: Indices, v: Vector, start: int, stop: int) -> Vector:
    sums = np.zeros(len(slots) + 3)
    for i in range(start, stop, _CHUNK):
        j = min(i + _CHUNK, stop)
        piece = v[i:j]
        for k in range(0, len(slots), 4):
            r0, r1, r2, r3 = _four_rows(rows, slots, k, i, j)
            a0 = a1 = a2 = a3 = 0.0
            for c in range(len(piece)):
                a0 += r0[c] * piece[c]
                a1 += r1[c] * piece[c]
                a2 += r2[c] * piece[c]
                a3 += r3[c] * piece[c]
            for offset, total in enumerate((a0, a1, a2, a3)):
                sums[k + offset] += total
    return sums[: len(slots)]


@kernel
def _project_two(
    rows: np.ndarray, slots: Indices, v: Vector, u: np.ndarray, start: int, stop: int
) -> Matrix:
    sums = np.zeros((2, len(slots) + 3))
    for i in range(start, stop, _CHUNK):
        j = min(i + _CHUNK, stop)
        of_v, of_u = v[i:j], u[i:j]
        for k in range(0, len(slots), 4):
            r0, r1, r2, r3 = _four_rows(rows, slots, k, i, j)
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = 0.0
            for c in range(len(of_v)):
                vc, uc = of_v[c], np.float64(of_u[c])
                a0 += r0[c] * vc
                a1 += r1[c] * vc
                a2 += r2[c] * vc
                a3 += r3[c] * vc
                b0 += r0[c] * uc
                b1 += r1[c] * uc
                b2 += r2[c] * uc
                b3 += r3[c] * uc
            for offset, (a, b) in enumerate(((a0, b0), (a1, b1), (a2, b2), (a3, b3))):
                sums[0, k + offset] += a
                sums[1, k + offset] += b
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
        for k in range(0, len(slots), 4):
            r0, r1, r2, r3 = _four_rows(rows, slots, k, i, j)
            a0, a1, a2, a3 = weights[k : k + 4]
            for c in range(len(piece)):
                piece[c] += a0 * r0[c] + a1 * r1[c] + a2 * r2[c] + a3 * r3[c]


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
    for i in range(start, stop, _CHUNK):
        j = min(i + _CHUNK, stop)
        p, q, source = first[i:j], second[i:j], v[i:j]
        for c in range(len(p)):
            p[c], q[c] = source[c], 0.0
        for k in range(0, len(slots), 4):
            r0, r1, r2, r3 = _four_rows(rows, slots, k, i, j)
            a0, a1, a2, a3 = weights[0, k : k + 4]
            b0, b1, b2, b3 = weights[1, k : k + 4]
            for c in range(len(p)):
                x0, x1, x2, x3 = r0[c], r1[c], r2[c], r3[c]
                p[c] += a0 * x0 + a1 * x1 + a2 * x2 + a3 * x3
                q[c] += b0 * x0 + b1 * x1 + b2 * x2 + b3 * x3
