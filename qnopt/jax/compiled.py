"""The loss and its gradient, compiled once and kept across calls."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qnopt.interfaces.trees import Evaluate, Layout, Tree, split_output
from qnopt.jax.captured import captured
from qnopt.jax.pytrees import is_data
from qnopt.linalg.arrays import Vector


def compile_loss(loss: Callable[..., Any], tree: Tree, args: tuple, has_aux: bool) -> Evaluate:
    """Arrays and floats are arguments of the compiled function. All else identifies it."""
    whole = tree.whole, loss, args  # The parameters' leaves come first, where the layout has them.
    leaves, structure = jax.tree.flatten(whole)
    if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
        raise TypeError(
            "qnopt.jax.minimize loops in Python: it cannot run under jit, vmap or grad."
        )
    variables, traced = set(tree.layout.positions), is_data(whole)
    data = {i: leaf for i, leaf in enumerate(leaves) if traced[i] and i not in variables}
    static = tuple(None if traced[i] or i in variables else leaf for i, leaf in enumerate(leaves))
    key = (
        structure,
        static,
        tree.layout,
        has_aux,
        (*map(type, static), *captured(static[len(tree.leaves) :])),
    )
    try:
        function = _jitted(*key)
    except TypeError:  # Something is unhashable, so it could change unseen.
        function = _jitted.__wrapped__(*key)
    data = jax.device_put(data)

    def evaluate(x: Vector) -> tuple[Any, Any, Any]:
        value, gradient, aux = function(x, data)
        return np.asarray(value)[()], np.asarray(gradient), aux

    return evaluate


@lru_cache(maxsize=16)
def _jitted(structure: Any, static: tuple, layout: Layout, has_aux: bool, _: tuple) -> Callable:
    def flat_loss(x: jax.Array, data: dict[int, Any]) -> tuple[jax.Array, Any]:
        leaves = [data.get(i, leaf) for i, leaf in enumerate(static)]
        leaves = layout.fill(leaves, jax.lax.split(x, layout.sizes))
        params, loss, args = structure.unflatten(leaves)
        value, aux = split_output(loss(params, *args), has_aux)
        return jnp.reshape(value, ()), aux

    def value_and_gradient(x: jax.Array, data: dict[int, Any]) -> tuple[Any, Any, Any]:
        (value, aux), gradient = jax.value_and_grad(flat_loss, has_aux=True)(x, data)
        return value, gradient, aux

    return jax.jit(value_and_gradient)
