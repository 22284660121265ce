"""Vector arithmetic that never wakes BLAS's threads.

They spin after each call and would take a core from the objective. Short vectors go to BLAS, which
keeps them on one thread, and long ones to Numba, so that small problems never import it.
"""

from collections.abc import Callable
from functools import wraps
from math import sqrt
from typing import Any

import numpy as np
from scipy.linalg.blas import daxpy, ddot, dnrm2

from qnopt.linalg.arrays import Indices, Mask, Matrix, Vector

SHORT = 10_000  # OpenBLAS threads its vector routines above this length.


def dot(a: Vector, b: Vector) -> float:
    if len(a) <= SHORT:
        return ddot(a, b)
    from qnopt.linalg import kernels

    return kernels.dot(a, b)


def norm(v: Vector) -> float:
    squared = dot(v, v)
    return sqrt(squared) if 1e-280 < squared < 1e280 else dnrm2(v)  # Slower, but stays in range.


def plus_multiple(a: Vector, factor: float, b: Vector) -> Vector:
    """a + factor·b, as a new vector."""
    if len(a) <= SHORT:
        return daxpy(b, a.copy(), len(a), factor)
    from qnopt.linalg import kernels

    return kernels.plus_multiple(a, factor, b, out=np.empty_like(a))


def add_multiple(a: Vector, factor: float, b: Vector) -> Vector:
    """The same, written over a."""
    if len(a) <= SHORT:
        return daxpy(b, a, len(a), factor)
    from qnopt.linalg import kernels

    return kernels.plus_multiple(a, factor, b, out=a)


def project(rows: Matrix, chosen: Indices, v: Vector) -> Vector:
    """rows[chosen] @ v."""
    if len(chosen) * len(v) <= SHORT:
        return rows.take(chosen, axis=0).dot(v)
    from qnopt.linalg import kernels

    return kernels.project(rows, chosen, v)


def combine(rows: Matrix, chosen: Indices, weights: Vector, factor: float, v: Vector) -> Vector:
    """weights @ rows[chosen] + factor·v."""
    if len(chosen) * len(v) <= SHORT:
        return add_multiple(weights.dot(rows.take(chosen, axis=0)), factor, v)
    from qnopt.linalg import kernels

    return kernels.combine(rows, chosen, weights, factor, v)


def entrywise(formula: Callable[..., np.ndarray]) -> Callable[..., Any]:
    """Have Numba fuse an array formula into one threaded pass, where its vectors are long."""

    @wraps(formula)
    def apply(*vectors: np.ndarray) -> np.ndarray:
        if len(vectors[0]) <= SHORT:
            return formula(*vectors)
        from qnopt.linalg import kernels

        return kernels.entrywise(formula, vectors)

    return apply


@entrywise
def masked(v: Vector, keep: Mask) -> Vector:
    return v * keep
