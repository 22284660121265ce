"""Threaded Numba kernels for `qnopt.linalg.packed`."""

from math import sqrt

import numpy as np

from qnopt.linalg.arrays import Matrix, Vector
from qnopt.linalg.kernels import (
    GROUP,
    ZEROS,
    Four,
    four_from,
    kernel,
    parts_for,
    plus_column,
    weighted,
)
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
def _four_rows(triangle: Vector, i: int) -> Four:
    rest = triangle[i * (i + 1) // 2 :]
    return rest, rest[i + 1 :], rest[2 * i + 3 :], rest[3 * i + 6 :]


@kernel
def _product(triangle: Vector, v: Vector, start: int, stop: int) -> Vector:
    """Each entry serves its row and its column. A group of rows shares a pass over v and Av."""
    out = np.zeros(len(v))
    for i in range(start, stop, GROUP):
        done = 0
        if i + GROUP <= stop:
            r0, w0 = _four_rows(triangle, i), four_from(v, i)
            r1, w1 = _four_rows(triangle, i + 4), four_from(v, i + 4)
            r2, w2 = _four_rows(triangle, i + 8), four_from(v, i + 8)
            a0 = a1 = a2 = ZEROS
            for j in range(i):
                a0 = plus_column(a0, r0, j, v[j])
                a1 = plus_column(a1, r1, j, v[j])
                a2 = plus_column(a2, r2, j, v[j])
                out[j] += weighted(w0, r0, j) + weighted(w1, r1, j) + weighted(w2, r2, j)
            for row, total in enumerate(a0 + a1 + a2, i):
                out[row] += total
            done = i
        for row in range(i, min(i + GROUP, stop)):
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
