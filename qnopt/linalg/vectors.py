"""Vector arithmetic that never wakes BLAS's threads.

They spin after each call and would take a core from the objective. So BLAS gets pieces that it
keeps on one thread. Only long vectors go to Numba, which takes about 0.4 s to load.
"""

from collections.abc import Callable
from functools import wraps
from math import sqrt
from typing import Any

import numpy as np
from scipy.linalg.blas import daxpy, ddot, dnrm2

from qnopt.linalg.arrays import OVERFLOW, UNDERFLOW, Mask, Vector

SHORT = 10_000  # OpenBLAS threads its vector routines above this length.
LONG = 65_536  # Above this, a hundred iterations of SciPy's L-BFGS-B outlast the loading of Numba.


def dot(a: Vector, b: Vector) -> float:
    if (n := len(a)) <= SHORT:
        return ddot(a, b)
    if n <= LONG:
        return sum(ddot(a[i : i + SHORT], b[i : i + SHORT]) for i in range(0, n, SHORT))
    from qnopt.linalg import kernels

    return kernels.dot(a, b)


def norm(v: Vector) -> float:
    squared = ddot(v, v) if len(v) <= SHORT else dot(v, v)
    return sqrt(squared) if UNDERFLOW < squared < OVERFLOW else dnrm2(v)  # Slower, but in range.


def largest(v: Vector) -> float:
    """max |vᵢ|, without the fixed cost of NumPy's reductions, which is most of a short one's."""
    sizes = np.abs(v)
    return sizes[sizes.argmax()]


def any_of(v: np.ndarray) -> bool:
    """`v.any()`, likewise."""
    return bool(np.count_nonzero(v))


def all_of(v: np.ndarray) -> bool:
    """`v.all()`, likewise."""
    return int(np.count_nonzero(v)) == v.size


def plus_multiple(a: Vector, factor: float, b: Vector) -> Vector:
    """a + factor·b, as a new vector."""
    if len(a) <= SHORT:
        return daxpy(b, a.copy(), len(a), factor)
    if len(a) <= LONG:
        return add_multiple(a.copy(), factor, b)
    from qnopt.linalg import kernels

    return kernels.plus_multiple(a, factor, b, out=np.empty_like(a))


def add_multiple(a: Vector, factor: float, b: Vector) -> Vector:
    """The same, written over a where its type and layout allow."""
    n = len(a)
    if n <= SHORT:
        return daxpy(b, a, n, factor)
    if n <= LONG:
        for i in range(0, n, SHORT):
            a = daxpy(b, a, min(SHORT, n - i), factor, i, 1, i, 1)
        return a
    from qnopt.linalg import kernels

    return kernels.plus_multiple(a, factor, b, out=a)


def entrywise(formula: Callable[..., np.ndarray]) -> Callable[..., Any]:
    """Have Numba fuse an array formula into one threaded pass, where its vectors are long."""

    @wraps(formula)
    def apply(*vectors: np.ndarray) -> np.ndarray:
        if len(vectors[0]) <= LONG:
            return formula(*vectors)
        from qnopt.linalg import kernels

        return kernels.entrywise(formula, vectors)

    return apply


@entrywise
def masked(v: Vector, keep: Mask) -> Vector:
    return v * keep
