"""`minimize` for pytrees."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from scipy.optimize import OptimizeResult

from qnopt.interfaces.trees import minimize_tree
from qnopt.jax.pytrees import take_apart
from qnopt.jax.tracing import trace_loss
from qnopt.quasi_newton.methods import Method
from qnopt.quasi_newton.state import State


def minimize(
    loss: Callable[..., Any],
    params: Any,
    args: Any = (),
    method: str | Method | None = None,
    *,
    has_aux: bool = False,
    bounds: Any = None,
    tol: float | None = None,
    callback: Callable[..., Any] | None = None,
    options: Mapping[str, Any] | None = None,
    state: State | None = None,
) -> OptimizeResult:
    """Minimize `loss(params, *args)` over the floating-point leaves of a pytree.

    The loss is traced at each call, and compiled only if the traced program is new.
    `method`, `tol`, `callback` and `options` are as for `qnopt.minimize`, with pytrees in place of
    vectors. With `has_aux` the loss returns `(value, aux)`, and results have the field `aux`.
    `bounds` is `(lower, upper)`, each None, a number or part of a tree like `params`. Pass an
    earlier `result.state` as `state` to keep its curvature, also when `args` are new.
    """
    args = args if isinstance(args, tuple) else (args,)
    tree = take_apart(params)
    traced = cache(lambda: trace_loss(loss, tree, args, has_aux))  # After the options are checked.
    return minimize_tree(
        tree, lambda x: traced()(x), has_aux, method, bounds, tol, callback, options, state
    )
