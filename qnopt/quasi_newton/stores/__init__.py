"""Stores for the inverse Hessian, and the choice among them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.optimize import LbfgsInvHessProduct

from qnopt.linalg.arrays import Matrix, Vector
from qnopt.linalg.rows import MakeRows, Rows
from qnopt.quasi_newton import updates
from qnopt.quasi_newton.methods import Method
from qnopt.quasi_newton.secants import Secant
from qnopt.quasi_newton.stores.base import Arrays, Dense, InverseHessian, Pair
from qnopt.quasi_newton.stores.limited import Limited
from qnopt.quasi_newton.stores.memory import default_memory, default_pairs, require_memory
from qnopt.quasi_newton.stores.square import Square
from qnopt.quasi_newton.stores.subspace import Subspace
from qnopt.quasi_newton.stores.triangle import Triangle, bytes_needed

__all__ = [
    "Dense",
    "InverseHessian",
    "default_memory",
    "first_store",
    "restore_store",
    "store_suits",
    "updated_by",
]

_ASYMMETRY = 1e-6  # Rounding may leave an earlier hess_inv this asymmetric, but no more.


def first_store(
    method: Method,
    n: int,
    memory: int | None = None,
    hess_inv0: Any = None,
    make_rows: MakeRows = Rows,
    dtype: DTypeLike | None = None,
    shares: int = 1,
) -> InverseHessian:
    """The identity, or the caller's matrix, in the store that suits the method and the size.

    `memory` counts pairs of vectors, `dtype` is the type of L-BFGS's pairs, and `shares` is the
    number of processes among which `make_rows` splits the columns.
    """
    if hess_inv0 is not None:
        return _given_store(method, n, memory, hess_inv0)
    if method.keeps_pairs:
        return Limited(n, memory or default_pairs(n), None, make_rows, dtype or np.float64)
    if method.limited:
        on_merit = method.adaptive_restart and not memory  # Both rest on the test for staleness.
        return Subspace(np.ones(n), memory or default_memory(n, shares), make_rows, on_merit)
    if n <= Square.LARGEST:
        return Square.from_diagonal(np.ones(n))
    _require_triangle(method, n)
    return Triangle.from_diagonal(np.ones(n))


def store_suits(method: Method, store: InverseHessian) -> bool:
    """Whether a method can go on from a store. L-BFGS needs pairs, and the others a matrix."""
    return method.keeps_pairs == isinstance(store, Limited)


def restore_store(kind: str, arrays: Arrays, make_rows: MakeRows = Rows) -> InverseHessian:
    """A kind names a store and its format. Those of the first release have no number."""
    match kind:
        case Subspace.kind:
            return Subspace.from_arrays(arrays, make_rows)
        case Limited.kind:
            return Limited.from_arrays(arrays, make_rows)
        case Triangle.kind:
            return Triangle.from_arrays(arrays)
        case Square.kind:
            return Square.from_arrays(arrays)
        case "limited":
            return Limited.from_first_format(arrays, make_rows)
        case "triangle":
            return Triangle.from_first_format(arrays)
        case "square":
            return Square(np.array(arrays["matrix"], order="F"))
    raise ValueError(f"The saved curvature is of kind {kind!r}, which needs a newer qnopt.")


def _given_store(method: Method, n: int, memory: int | None, given: Any) -> InverseHessian:
    if np.shape(given) != (n, n):
        raise ValueError(f"'hess_inv0' must have shape {(n, n)}, not {np.shape(given)}.")
    earlier = getattr(given, "curvature", None)
    if method.keeps_pairs and isinstance(earlier, Limited) and memory in (None, earlier.memory):
        return earlier.copy()  # With the units of its first matrix.
    if method.limited and isinstance(given, LbfgsInvHessProduct):
        if method.keeps_pairs:
            return Limited.from_pairs(given.sk, given.yk, memory or default_pairs(n))
        return updated_by(first_store(method, n, memory), zip(given.sk, given.yk, strict=True))
    if method.keeps_pairs:
        raise ValueError(
            "L-BFGS takes only an earlier limited-memory hess_inv as 'hess_inv0'. "
            "Use a dense method, such as 'ssbroyden', to start from a matrix."
        )
    if method.limited and isinstance(earlier, Subspace):
        return earlier.with_memory(memory) if memory else earlier.copy()
    if n <= Square.LARGEST:
        return Square(_positive_definite(given).T)
    _require_triangle(method, n)  # A whole matrix stays whole, under any method.
    if isinstance(earlier, Triangle):
        return earlier.copy()
    return Triangle.from_matrix(_positive_definite(given))


def updated_by(store: InverseHessian, pairs: Iterable[tuple[Vector, Vector]]) -> InverseHessian:
    """After a BFGS update by each pair, taken as a step from a point whose gradient is zero."""
    for s, y in pairs:
        zero = np.zeros(len(s))
        pair = Pair(s, y, float(s @ y), Secant(), zero, y, y, zero, None, False)
        if pair.sy > 0:
            store, _ = store.updated(pair, updates.bfgs) or (store, None)
    return store


def _require_triangle(method: Method, n: int) -> None:
    require_memory(bytes_needed(n), f"Method {method.name!r} with {n:,} variables")


def _positive_definite(given: Any) -> Matrix:
    matrix = np.asarray(given.todense() if hasattr(given, "todense") else given, dtype=float)
    symmetric = (matrix + matrix.T) / 2
    try:
        roots = np.linalg.norm(np.linalg.cholesky(symmetric), axis=1)
        if np.all(np.abs(matrix - symmetric) <= _ASYMMETRY * np.outer(roots, roots)):
            return symmetric
    except np.linalg.LinAlgError:
        pass
    raise ValueError("'hess_inv0' matrix isn't positive definite. It must also be symmetric.")
