"""`minimize` for pytrees."""

from collections.abc import Callable, Mapping
from typing import Any

from scipy.optimize import OptimizeResult

from qnopt.interfaces.trees import minimize_tree
from qnopt.jax.compiled import compile_loss
from qnopt.jax.pytrees import take_apart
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

    The loss is compiled once, and again only when a shape or a static argument changes.
    `method`, `tol`, `callback` and `options` are as for `qnopt.minimize`, with pytrees in place of
    vectors. With `has_aux` the loss returns `(value, aux)`, and results have the field `aux`.
    `bounds` is `(lower, upper)`, each None, a number or part of a tree like `params`. Pass an
    earlier `result.state` as `state` to keep its curvature, also when `args` are new.
    """
    args = args if isinstance(args, tuple) else (args,)
    tree = take_apart(params)
    evaluate = compile_loss(loss, tree, args, has_aux)
    return minimize_tree(tree, evaluate, has_aux, method, bounds, tol, callback, options, state)
