"""Stores for the inverse Hessian, and the choice among them."""

from typing import Any

import numpy as np
from scipy.optimize import LbfgsInvHessProduct

from qnopt.quasi_newton.methods import Method
from qnopt.quasi_newton.stores.base import Arrays, Dense, InverseHessian
from qnopt.quasi_newton.stores.limited import Limited
from qnopt.quasi_newton.stores.square import Square

__all__ = ["InverseHessian", "Dense", "first_store", "restore_store"]


def first_store(
    method: Method, n: int, memory: int | None = None, hess_inv0: Any = None
) -> InverseHessian:
    """The identity, or the caller's matrix, in the store that suits the method and the size."""
    if hess_inv0 is not None and np.shape(hess_inv0) != (n, n):
        raise ValueError(f"'hess_inv0' must have shape {(n, n)}, not {np.shape(hess_inv0)}.")
    if method.limited:
        memory = memory or 10
        if hess_inv0 is None:
            return Limited(n, memory)
        if isinstance(hess_inv0, LbfgsInvHessProduct):
            return Limited.from_pairs(hess_inv0.sk, hess_inv0.yk, memory)
        raise ValueError(
            "Limited memory takes only an earlier limited-memory hess_inv as 'hess_inv0'. "
            "Use a dense method, such as 'ssbroyden', to start from a matrix."
        )
    if n <= Square.LARGEST:
        return Square((np.eye(n) if hess_inv0 is None else _positive_definite(hess_inv0)).T)

    from qnopt.quasi_newton.stores.memory import require_memory
    from qnopt.quasi_newton.stores.triangle import Triangle, bytes_needed

    require_memory(bytes_needed(n), f"Method {method.name!r} with {n:,} variables")
    if hess_inv0 is None:
        return Triangle(n, np.ones(n))
    if isinstance(store := getattr(hess_inv0, "curvature", None), Triangle):
        return store.copy()
    return Triangle.from_matrix(_positive_definite(hess_inv0))


def restore_store(kind: str, arrays: Arrays) -> InverseHessian:
    if kind == "triangle":
        from qnopt.quasi_newton.stores.triangle import Triangle

        return Triangle.from_arrays(arrays)
    stores: dict[str, type[InverseHessian]] = {Square.kind: Square, Limited.kind: Limited}
    return stores[kind].from_arrays(arrays)


def _positive_definite(given: Any) -> np.ndarray:
    matrix = np.asarray(given.todense() if hasattr(given, "todense") else given, dtype=float)
    symmetric = (matrix + matrix.T) / 2
    try:
        # Rounding may leave an earlier hess_inv slightly asymmetric, but no more than that.
        roots = np.linalg.norm(np.linalg.cholesky(symmetric), axis=1)
        if np.all(np.abs(matrix - symmetric) <= 1e-6 * np.outer(roots, roots)):
            return symmetric
    except np.linalg.LinAlgError:
        pass
    raise ValueError("'hess_inv0' matrix isn't positive definite. It must also be symmetric.")
