"""Reading constraints in SciPy's forms."""

import warnings
from collections.abc import Iterable, Mapping
from math import inf
from typing import Any

import numpy as np
from scipy.optimize import LinearConstraint, NonlinearConstraint, OptimizeWarning
from scipy.sparse import issparse
from scipy.sparse.linalg import LinearOperator

from qnopt.interfaces.functions import Function
from qnopt.interfaces.options import Options
from qnopt.linalg.arrays import EPS, Matrix, Vector
from qnopt.objective.differences import SCHEMES
from qnopt.sqp.constraints import Block

MOST_ENTRIES = 10**8  # Of the Jacobian, which is dense. A run holds about six copies of it.


def listed(constraints: Any) -> list[Any]:
    if isinstance(constraints, Iterable) and not isinstance(constraints, Mapping):
        return list(constraints)
    return [constraints] if constraints else []


def read_blocks(constraints: list[Any], x: Vector, jac: Any, options: Options) -> list[Block]:
    """Each is evaluated at x, to count its rows. As in SLSQP, `jac`'s scheme serves them too."""
    scheme = jac.lower() if isinstance(jac, str) else "2-point"
    steps = {
        "absolute_step": None if isinstance(jac, str) else _magnitudes(options.eps),
        "relative_step": _magnitudes(options.finite_diff_rel_step),
    }
    blocks: list[Block] = []
    for index, given in enumerate(constraints):
        title = f"Constraint {index}"
        if isinstance(given, Mapping):
            block = _from_dict(title, given, x, scheme)._replace(**steps)
        elif isinstance(given, NonlinearConstraint):
            derivative = scheme if given.jac == "2-point" else given.jac
            block = _block(title, given.fun, derivative, (), given.lb, given.ub, x)._replace(
                **steps
            )
            if given.finite_diff_rel_step is not None:
                own_step = _magnitudes(given.finite_diff_rel_step)
                block = block._replace(absolute_step=None, relative_step=own_step)
        elif isinstance(given, LinearConstraint):
            block = _from_matrix(title, given, x)
        else:
            raise TypeError(
                f"{title} must be a dict, a LinearConstraint or a NonlinearConstraint, "
                f"not {given!r:.80}."
            )
        if np.any(getattr(given, "keep_feasible", False)):
            message = f"{title} has `keep_feasible`, which is ignored. Only bounds always hold."
            warnings.warn(message, OptimizeWarning, stacklevel=4)
        blocks.append(block)
    _check_size(sum(len(block.lower) for block in blocks), len(x))
    return blocks


def _from_dict(title: str, given: Mapping[str, Any], x: Vector, scheme: str) -> Block:
    if "type" not in given:
        raise KeyError(f"{title} has no type defined. Give 'eq' or 'ineq'.")
    if (kind := str(given["type"]).lower()) not in ("eq", "ineq"):
        raise ValueError(f"Unknown constraint type {given['type']!r}. Give 'eq' or 'ineq'.")
    if not callable(given.get("fun")):
        raise ValueError(f"{title} has no function defined. Give it as 'fun'.")
    args = given.get("args", ())
    args = tuple(args) if np.iterable(args) else (args,)  # SLSQP unpacks lists and arrays too.
    upper = 0.0 if kind == "eq" else inf
    return _block(title, given["fun"], given.get("jac") or scheme, args, 0.0, upper, x)


def _from_matrix(title: str, given: LinearConstraint, x: Vector) -> Block:
    m, n = given.A.shape
    if n != len(x):
        raise ValueError(f"{title} has a matrix with {n} columns, but x0 has {len(x)} entries.")
    _check_size(m, n)
    A = _dense(given.A)
    return Block(A.dot, lambda _: A, *_limits(title, given.lb, given.ub, m))


def _block(
    title: str, fun: Function, jac: Any, args: tuple, lower: Any, upper: Any, x0: Vector
) -> Block:
    first = np.array(fun(x0.copy(), *args))
    m, n = first.size, len(x0)
    if first.dtype.kind not in "fiu":
        raise ValueError(f"{title} must return real numbers, not {first.tolist()!r:.80}.")

    def values(x: Vector) -> Vector:
        c = np.array(fun(x.copy(), *args), dtype=x.dtype).ravel()
        if len(c) != m:
            raise ValueError(f"{title} returned {m} values at first, and now {len(c)}.")
        return c

    def jacobian(x: Vector) -> Matrix:
        J = _dense(jac(x.copy(), *args))
        if J.size != m * n or (min(m, n) > 1 and J.shape[-1] != n):
            raise ValueError(f"{title} needs a Jacobian of shape {(m, n)}, not {J.shape}.")
        return J.reshape(m, n)

    scheme = str(jac or "2-point").lower()
    if not (callable(jac) or scheme in SCHEMES):
        raise ValueError(f"{title} needs a 'jac' that is callable or one of {SCHEMES}: {jac!r}.")
    precision = max(EPS, float(np.finfo(first.dtype).eps)) if first.dtype.kind == "f" else EPS
    limits = _limits(title, lower, upper, m)
    return Block(values, jacobian if callable(jac) else scheme, *limits, precision)


def _limits(title: str, lower: Any, upper: Any, m: int) -> tuple[Vector, Vector]:
    try:
        lower, upper = (np.full(m, np.ravel(side), dtype=float) for side in (lower, upper))
    except ValueError:
        raise ValueError(f"{title} has {m} values, so each limit needs 1 or {m}.") from None
    if not ((lower <= upper) & (lower < inf) & (upper > -inf)).all():
        raise ValueError(f"{title} has limits that no value meets. An open side is an infinity.")
    return lower, upper


def _dense(matrix: Any) -> Matrix:
    if isinstance(matrix, np.ndarray):
        return np.asarray(matrix, dtype=float)
    if isinstance(matrix, LinearOperator):
        matrix = matrix.H.matmat(np.eye(matrix.shape[0])).T
    return np.asarray(matrix.toarray() if issparse(matrix) else matrix, dtype=float)


def _magnitudes(steps: Any) -> Any:
    return None if steps is None else np.abs(steps)


def _check_size(m: int, n: int) -> None:
    if m * n > MOST_ENTRIES:
        raise ValueError(
            f"{m:,} constraints on {n:,} variables are too many for 'sqp', whose Jacobian is dense "
            f"and has at most {MOST_ENTRIES:,} entries. Give limits on single variables as "
            "`bounds`, or use method='trust-constr', which keeps sparse matrices."
        )
