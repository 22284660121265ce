"""The loss and its gradient as a compiled function of one vector."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qnopt.interfaces.auxiliary import Evaluate, split_output
from qnopt.interfaces.trees import Tree
from qnopt.jax.devices import home_of, is_committed
from qnopt.jax.programs import compiled
from qnopt.jax.pytrees import is_data, refuse_tracers
from qnopt.linalg.arrays import Vector


def trace_loss(loss: Callable[..., Any], tree: Tree, args: tuple, has_aux: bool) -> Evaluate:
    """Trace the loss as it is now. Its arrays, passed or captured, are inputs of the program."""
    whole = tree.whole, loss, args  # The parameters' leaves come first, where the layout has them.
    leaves, structure = jax.tree.flatten(whole)
    refuse_tracers(leaves)
    layout, variables = tree.layout, set(tree.layout.positions)
    is_input = is_data(whole)
    data = {i: leaf for i, leaf in enumerate(leaves) if is_input[i] and i not in variables}
    split_up = {i: leaves[i].sharding for i in variables if _is_split(leaves[i])}

    def flat_loss(x: jax.Array, data: dict[int, Any]) -> tuple[jax.Array, Any]:
        filled = [data.get(i, leaf) for i, leaf in enumerate(leaves)]
        filled = layout.fill(filled, jax.lax.split(x, layout.sizes))
        for i, sharding in split_up.items():
            filled[i] = jax.device_put(filled[i], sharding)
        params, loss, args = jax.tree.unflatten(structure, filled)
        value, aux = split_output(loss(params, *args), has_aux)
        return jnp.reshape(value, ()), aux

    home = home_of(tree.leaves)
    first = jax.device_put(np.zeros(sum(layout.sizes)), home)
    trace = jax.make_jaxpr(jax.value_and_grad(flat_loss, has_aux=True), return_shape=True)
    program, ((_, aux_shape), _) = trace(first, data)
    refuse_tracers(program.consts)
    function, aux_structure = compiled(program.jaxpr), jax.tree.structure(aux_shape)
    constants, inputs = _sent(program.consts, home), _sent(jax.tree.leaves(data), home)

    def evaluate(x: Vector) -> tuple[Any, Any, Any]:
        flat = x if home is None else jax.device_put(x, home)
        value, *aux, gradient = function(constants, flat, *inputs)
        return np.asarray(value)[()], np.asarray(gradient), jax.tree.unflatten(aux_structure, aux)

    return evaluate


def _is_split(leaf: Any) -> bool:
    return is_committed(leaf) and not leaf.sharding.is_fully_replicated


def _sent(arrays: list[Any], home: Any) -> list[Any]:
    """Moved to the device once, so that no evaluation does it."""
    return [array if is_committed(array) else jax.device_put(array, home) for array in arrays]
