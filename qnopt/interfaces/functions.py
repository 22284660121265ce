"""Turning the caller's `fun`, `jac`, `hess` and `callback` into what a solver needs.

The caller's functions get copies and their results are copied, so either side may reuse its arrays.
"""

import inspect
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from math import inf, isfinite, nan
from typing import Any

import numpy as np

from qnopt.driver.budget import Budget
from qnopt.interfaces.options import Options
from qnopt.linalg.arrays import Vector
from qnopt.linalg.vectors import all_of
from qnopt.objective.box import Box
from qnopt.objective.counted import Objective
from qnopt.objective.differences import SCHEMES, Differences

Function = Callable[..., Any]

if sys.version_info >= (3, 14):  # Annotations are evaluated on demand, and may name nothing.
    from annotationlib import Format

    _signature = partial(inspect.signature, annotation_format=Format.FORWARDREF)
else:
    _signature = inspect.signature


def as_start(x0: Any, name: str = "x0") -> Vector:
    x = np.array(x0, ndmin=1)
    if x.dtype.kind == "c":
        raise TypeError(f"{name!r} must be real. Give real and imaginary parts as two variables.")
    if x.ndim != 1:
        raise ValueError(f"{name!r} must only have one dimension. Its shape is {x.shape}.")
    x = x.astype(float, copy=False)
    if not len(x):
        raise ValueError(f"{name!r} is empty.")
    if not all_of(np.isfinite(x)):
        raise ValueError(f"{name!r} is not finite at index {np.flatnonzero(~np.isfinite(x))[0]}.")
    return x


def make_objective(
    fun: Function, args: tuple, jac: Any, box: Box | None, options: Options, cleanup: ExitStack
) -> Objective:
    def number(value: Any) -> float:
        if isinstance(value, float):
            return float(value)
        array = _scalar(value)
        if array.dtype.kind == "f":
            objective.precision = max(objective.precision, float(np.finfo(array.dtype).eps))
        return float(array.item())

    def together(x: Vector) -> tuple[float, Vector]:
        returned = fun(x.copy(), *args)
        try:
            value, gradient = returned
        except (TypeError, ValueError):
            raise ValueError("With jac=True, the function must return (value, gradient).") from None
        return _with_gradient(number(value), gradient, len(x))

    def apart(x: Vector) -> tuple[float, Vector]:
        value = number(fun(x.copy(), *args))
        return _with_gradient(value, jac(x.copy(), *args) if isfinite(value) else nan, len(x))

    def values(points: Iterable[np.ndarray]) -> Iterable[Any]:
        if scheme == "cs":
            return [np.asarray(value).item() for value in mapper(call, points)]
        return map(number, mapper(call, points))

    objective: Objective
    budget = Budget(options.maxfun, options.maxtime)
    if callable(jac):
        objective = Objective(apart, budget)
    elif jac is not None and not isinstance(jac, str) and jac:
        objective = Objective(together, budget)
    else:
        scheme = str(jac or "2-point").lower()
        if scheme not in SCHEMES:
            raise ValueError(f"'jac' must be a callable, True, None or one of {SCHEMES}: {jac!r}.")
        call = partial(_call, fun, args) if args else fun
        mapper = _mapper(options.workers, cleanup)
        absolute_step = None if jac else options.eps
        objective = Differences(
            values, scheme, box, budget, absolute_step, options.finite_diff_rel_step
        )
    objective.x_precision = options.x_precision
    return objective


def hessian_product(
    hess: Any, hessp: Function | None, args: tuple
) -> Callable[[Vector, Vector], Vector] | None:
    if callable(hess):
        return lambda x, p: np.asarray(_matrix(hess(x.copy(), *args)) @ p, dtype=float).ravel()
    if hessp is not None:
        return lambda x, p: np.asarray(hessp(x.copy(), p.copy(), *args), dtype=float).ravel()
    return None


def wants_result(callback: Function) -> bool:
    """Whether a callback has SciPy's newer form, with the one parameter `intermediate_result`."""
    return parameter_names(callback) == {"intermediate_result"}


def parameter_names(function: Function) -> set[str]:
    try:
        return set(_signature(function).parameters)
    except ValueError:  # Some built-in functions have no signature.
        return set()


def _matrix(value: Any) -> Any:
    return value if len(getattr(value, "shape", ())) == 2 else np.atleast_2d(value)


def _call(fun: Function, args: tuple, x: Vector) -> Any:
    return fun(x, *args)


def _mapper(workers: Any, cleanup: ExitStack) -> Function:
    if workers is None or workers == 1:
        return map
    if callable(workers):
        return lambda function, points: workers(function, list(points))
    import joblib

    pool = cleanup.enter_context(joblib.Parallel(int(workers), max_nbytes=None))
    return lambda function, points: pool([joblib.delayed(function)(x) for x in points])


def _scalar(value: Any) -> np.ndarray:
    several = isinstance(value, tuple | list) and len(value) > 1
    array = np.asarray(None if several else value)
    if array.size == 1 and array.dtype.kind != "c" and hasattr(array.item(), "__float__"):
        return array
    raise ValueError(
        "The user-provided objective function must return a scalar value. "
        f"It returned {value!r:.80}. If that includes the gradient, pass jac=True."
    )


def _with_gradient(value: float, gradient: Any, n: int) -> tuple[float, Vector]:
    if not -inf < value < inf:
        return value, np.full(n, nan)
    g = np.array(gradient, order="C")
    if g.size != n or g.dtype.kind == "c" or gradient is None:
        raise ValueError(
            f"The gradient must have {n} real entries, one for each variable, "
            f"but it has shape {g.shape} and type {g.dtype}."
        )
    return value, g.astype(float, copy=False).ravel()
