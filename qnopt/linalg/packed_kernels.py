"""Threaded Numba kernels for `qnopt.linalg.packed`."""

from math import sqrt

import numpy as np

from qnopt.linalg.arrays import Matrix, Vector
from qnopt.linalg.kernels import kernel, parts_for
from qnopt.linalg.packed import TILE_HEIGHT, TILE_WIDTH
from qnopt.linalg.threads import run_parts


def product(triangle: Vector, v: Vector) -> Vector:
    """Av, reading the triangle once."""
    edges = _equal_areas(len(v), parts_for(len(triangle)))
    sums = run_parts(lambda k: _product(triangle, v, edges[k], edges[k + 1]), len(edges) - 1)
    return sum(sums[1:], sums[0])


def fold(triangle: Vector, factor: float, left: Matrix, right: Matrix) -> None:
    """A ← factor·A + left @ right, in place, where `right` has at most DEPTH rows."""
    edges = _equal_areas(len(left), parts_for(4 * len(triangle)))
    run_parts(
        lambda k: _fold(triangle, factor, left, right, edges[k], edges[k + 1]), len(edges) - 1
    )


def _equal_areas(n: int, parts: int) -> list[int]:
    return [int(n * sqrt(part / parts)) for part in range(parts + 1)]


@kernel
def _product(triangle: Vector, v: Vector, start: int, stop: int) -> Vector:
    """Each entry serves its row and its column. Four rows share a pass over v and the result."""
    out = np.zeros(len(v))
    for i in range(start, stop, 4):
        done = 0
        if i + 4 <= stop:
            at = i * (i + 1) // 2
            row0, row1 = triangle[at:], triangle[at + i + 1 :]
            row2, row3 = triangle[at + 2 * i + 3 :], triangle[at + 3 * i + 6 :]
            v0, v1, v2, v3 = v[i], v[i + 1], v[i + 2], v[i + 3]
            sum0 = sum1 = sum2 = sum3 = 0.0
            for j in range(i):
                a0, a1, a2, a3, vj = row0[j], row1[j], row2[j], row3[j], v[j]
                sum0 += a0 * vj
                sum1 += a1 * vj
                sum2 += a2 * vj
                sum3 += a3 * vj
                out[j] += a0 * v0 + a1 * v1 + a2 * v2 + a3 * v3
            out[i] += sum0
            out[i + 1] += sum1
            out[i + 2] += sum2
            out[i + 3] += sum3
            done = i
        for row in range(i, min(i + 4, stop)):
            entries = triangle[row * (row + 1) // 2 :]
            total = entries[row] * v[row]
            for j in range(done, row):
                total += entries[j] * v[j]
                out[j] += entries[j] * v[row]
            out[row] += total
    return out


@kernel
def _fold(
    triangle: Vector, factor: float, left: Matrix, right: Matrix, start: int, stop: int
) -> None:
    """One panel of `right` stays in cache while every row below it is updated."""
    scratch = np.empty(TILE_HEIGHT * TILE_WIDTH)
    for first in range(0, stop, TILE_WIDTH):
        last = min(first + TILE_WIDTH, stop)
        panel = np.ascontiguousarray(right[:, first:last])
        for top in range(max(start, first), stop, TILE_HEIGHT):
            bottom = min(top + TILE_HEIGHT, stop)
            tile = scratch[: (bottom - top) * (last - first)].reshape(bottom - top, last - first)
            np.dot(left[top:bottom], panel, tile)
            for row in range(top, bottom):
                entries, terms = triangle[row * (row + 1) // 2 + first :], tile[row - top]
                for j in range(min(last, row + 1) - first):
                    entries[j] = factor * entries[j] + terms[j]
