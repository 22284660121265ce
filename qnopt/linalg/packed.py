"""A symmetric matrix's lower triangle, packed by rows: row i starts at i(i + 1)/2.

`packed_kernels` has faster forms of `product` and `fold`, for work that repays loading Numba.
"""

import numpy as np
from scipy.linalg.blas import dspmv
from scipy.linalg.lapack import dtpttr, dtrttp

from qnopt.linalg.arrays import Indices, Matrix, Vector

# BLAS keeps a product of a tile this size, with this many terms, on the calling thread.
TILE_HEIGHT, TILE_WIDTH, DEPTH = 16, 256, 64
_MIRRORED_WIDTH = 128
_ABOVE = ~np.tri(_MIRRORED_WIDTH, dtype=bool)


def size(n: int) -> int:
    return n * (n + 1) // 2


def diagonal_indices(n: int) -> Indices:
    rows = np.arange(n)
    return rows * (rows + 3) // 2


def pack(matrix: Matrix) -> Vector:
    return dtrttp(matrix.T)[0]


def unpack_lower(triangle: Vector, n: int) -> Matrix:
    return dtpttr(n, triangle[: size(n)])[0].T


def unpack(triangle: Vector, n: int) -> Matrix:
    return mirrored(unpack_lower(triangle, n))


def mirrored(matrix: Matrix) -> Matrix:
    """The matrix, with its lower triangle copied over its upper one, by tiles that fit in cache."""
    for top in range(0, len(matrix), _MIRRORED_WIDTH):
        rows = slice(top, top + _MIRRORED_WIDTH)
        for left in range(0, top, _MIRRORED_WIDTH):
            columns = slice(left, left + _MIRRORED_WIDTH)
            matrix[columns, rows] = matrix[rows, columns].T
        corner = matrix[rows, rows]
        np.copyto(corner, corner.T, where=_ABOVE[: len(corner), : len(corner)])
    return matrix


def product(triangle: Vector, v: Vector) -> Vector:
    """Av, for the leading block of A that matches v."""
    return dspmv(len(v), 1.0, triangle, v)


def fold(triangle: Vector, factor: float, left: Matrix, right: Matrix) -> None:
    """A ← factor·A + left @ right, in place, where `right` has at most DEPTH rows."""
    triangle *= factor
    for top in range(0, len(left), TILE_HEIGHT):
        end = min(top + TILE_HEIGHT, len(left))
        tiles = [left[top:end] @ right[:, j : j + TILE_WIDTH] for j in range(0, end, TILE_WIDTH)]
        for row, terms in enumerate(np.hstack(tiles), top):
            triangle[size(row) : size(row + 1)] += terms[: row + 1]
