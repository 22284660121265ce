"""A problem's loss in JAX, by nested forward mode."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.special import erf

from bench.native.common import build_loss, pieces
from problems import Problem
from problems.taylor import Order, moved

_DEEPEST_NEST = 5  # Tracing time doubles with each level.


def build(problem: Problem) -> tuple[list[Any], Callable[[Sequence[Any]], Any]]:
    """The starting parameters, a list that `ravel_pytree` turns into x0, and loss(parameters)."""
    if jnp.zeros(1).dtype != "float64":
        raise ValueError('the loss needs float64: call jax.config.update("jax_enable_x64", True)')
    loss = build_loss(problem, jnp, erf, lambda a, w, biases: a @ w.T + biases, _differentiate)
    return [jnp.asarray(piece) for piece in pieces(problem, problem.x0)], loss


def _differentiate(
    outputs: Callable[..., Any], columns: Sequence[Any], wanted: Sequence[tuple[int, Order]]
) -> dict[tuple[int, Order], Any]:
    """A nest of jvp gives an order and all below it, and XLA drops those that go unused.

    One nest for all orders shares the most work, in the reverse pass too, and so is the fastest.
    """
    orders = {order for _, order in wanted}
    highest = tuple(map(max, zip(*orders, strict=True)))
    found: dict[Order, Any] = {}
    for order in [highest] if sum(highest) <= _DEEPEST_NEST else sorted(orders, reverse=True):
        if order not in found:
            found = _nest(outputs, order, *columns) | found
    return {(field, order): found[order][:, field] for field, order in wanted}


def _nest(outputs: Callable[..., Any], order: Order, *columns: Any) -> dict[Order, Any]:
    if not any(order):
        return {order: outputs(*columns)}
    axis = max(axis for axis, count in enumerate(order) if count)
    lower = partial(_nest, outputs, moved(order, axis, -1), *columns[:axis])
    values, slopes = jax.jvp(
        lambda column: lower(column, *columns[axis + 1 :]),
        (columns[axis],),
        (jnp.ones_like(columns[axis]),),
    )
    return {moved(below, axis, 1): slope for below, slope in slopes.items()} | values
