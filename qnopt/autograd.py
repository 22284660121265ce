"""`minimize` for an `autograd.numpy` loss of nested parameters."""

from collections.abc import Callable, Iterator, Mapping
from copy import copy
from typing import Any

import numpy as np
from autograd import value_and_grad
from autograd.extend import SparseObject, defvjp, primitive, vspace
from autograd.tracer import getval
from scipy.optimize import OptimizeResult

from qnopt.interfaces.auxiliary import split_output
from qnopt.interfaces.trees import Layout, Tree, choose_variables, minimize_tree
from qnopt.linalg.arrays import Vector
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
    """Minimize `loss(params, *args)` over arrays and numbers in any dicts, lists and tuples.

    `result.x` and `result.jac` are nested as `params` is. The arguments are those of
    `qnopt.jax.minimize`, and docs/jax.md describes both.
    """
    args = args if isinstance(args, tuple) else (args,)
    tree = _take_apart(params)
    layout = tree.layout
    ends = np.cumsum(layout.sizes).tolist()
    spans = [slice(end - size, end) for end, size in zip(ends, layout.sizes, strict=True)]

    def evaluate(x: Vector) -> tuple[Any, Any, Any]:
        kept = []

        def flat_loss(traced: Any) -> Any:
            leaves = layout.fill(tree.leaves, [_piece(traced, span) for span in spans])
            value, aux = split_output(loss(tree.rebuild(leaves), *args), has_aux)
            kept.append(_rebuilt(aux, map(getval, _leaves(aux))))
            return value

        return *value_and_grad(flat_loss)(x), kept[0]

    return minimize_tree(tree, evaluate, has_aux, method, bounds, tol, callback, options, state)


def _take_apart(params: Any) -> Tree:
    leaves = list(_leaves(params))
    positions = choose_variables(
        leaves, [False] * len(leaves), lambda leaf: np.asarray(leaf).dtype.kind in "fc"
    )
    layout = Layout.of(leaves, positions, lambda leaf: np.result_type(np.asarray(leaf), 1.0))
    precision = float(max(np.finfo(dtype).eps for dtype in set(layout.dtypes)))
    return Tree(
        params, leaves, layout, _children, lambda new: _rebuilt(params, iter(new)), precision
    )


def _children(node: Any) -> dict[Any, Any] | None:
    if isinstance(node, dict):
        return {key: node[key] for key in sorted(node, key=repr)}
    if isinstance(node, list | tuple):
        return dict(zip(getattr(node, "_fields", range(len(node))), node, strict=True))
    return None


def _leaves(node: Any) -> Iterator[Any]:
    children = _children(node)
    if children is None:
        yield node
    for child in (children or {}).values():
        yield from _leaves(child)


def _rebuilt(node: Any, leaves: Iterator[Any]) -> Any:
    children = _children(node)
    if children is None:
        return next(leaves)
    new = {key: _rebuilt(child, leaves) for key, child in children.items()}
    if isinstance(node, dict):
        twin = copy(node)  # Keeps the type and the order of the keys.
        twin.update(new)
        return twin
    return type(node)(**new) if hasattr(node, "_fields") else type(node)(new.values())


@primitive
def _piece(x: Vector, span: slice) -> Vector:
    """x[span], without the slow general indexing that autograd's own gradient uses."""
    return x[span]


def _piece_vjp(piece: Vector, x: Vector, span: slice) -> Callable[[Vector], SparseObject]:
    def add_to(total: Vector, g: Vector) -> Vector:
        total[span] += g
        return total

    return lambda g: SparseObject(vspace(x), lambda total: add_to(total, g))


defvjp(_piece, _piece_vjp)
