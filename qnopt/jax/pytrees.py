"""Which leaves of a pytree are variables, which are data, and which are part of the program."""

import sys
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import DictKey, GetAttrKey, SequenceKey

from qnopt.interfaces.trees import Layout, Tree, choose_variables
from qnopt.jax.devices import placed, shardings_of

ARRAYS = jax.Array, np.ndarray, np.generic


def take_apart(params: Any) -> Tree:
    leaves, structure = jax.tree.flatten(params)
    refuse_tracers(leaves)
    layout = Layout.of(leaves, choose_variables(leaves, _fixed(params), _is_inexact), _dtype)
    narrowed = (
        getattr(leaves[i], "dtype", dtype) != dtype and _is_inexact(leaves[i])
        for i, dtype in zip(layout.positions, layout.dtypes, strict=True)
    )
    if any(narrowed):
        warnings.warn(
            "JAX will compute these float64 parameters in float32. For full accuracy, call "
            "jax.config.update('jax_enable_x64', True) before making any array.",
            stacklevel=3,
        )

    shardings = shardings_of([leaves[i] for i in layout.positions])

    def rebuild(new: list[Any]) -> Any:
        arrays = placed([new[i] for i in layout.positions], shardings)
        for i, array in zip(layout.positions, arrays, strict=True):
            new[i] = array
        return jax.tree.unflatten(structure, new)

    precision = float(max(jnp.finfo(dtype).eps for dtype in set(layout.dtypes)))
    return Tree(params, leaves, layout, _children, rebuild, precision)


def refuse_tracers(values: list[Any]) -> None:
    if any(isinstance(value, jax.core.Tracer) for value in values):
        raise TypeError(
            "qnopt.jax.minimize loops in Python: it cannot run under jit, vmap or grad."
        )


def is_data(tree: Any) -> list[bool]:
    """For each leaf, whether it can change without a new compilation."""
    leaves = zip(jax.tree.leaves(tree), _fixed(tree), strict=True)
    return [
        isinstance(leaf, ARRAYS) or (isinstance(leaf, float | complex) and not fixed)
        for leaf, fixed in leaves
    ]


def _fixed(tree: Any) -> list[bool]:
    """Equinox trains only a module's arrays, and Flax NNX only its `Param`s."""
    equinox, nnx = sys.modules.get("equinox"), sys.modules.get("flax.nnx")

    def is_module(node: Any) -> bool:
        return equinox is not None and isinstance(node, equinox.Module)

    def is_statistic(node: Any) -> bool:
        return (
            nnx is not None and isinstance(node, nnx.Variable) and not isinstance(node, nnx.Param)
        )

    return [
        is_statistic(node) or (is_module(node) and not isinstance(leaf, ARRAYS))
        for node in jax.tree.leaves(tree, lambda node: is_module(node) or is_statistic(node))
        for leaf in jax.tree.leaves(node)
    ]


def _is_inexact(leaf: Any) -> bool:
    return jnp.issubdtype(getattr(leaf, "dtype", type(leaf)), jnp.inexact)


def _dtype(leaf: Any) -> np.dtype:
    return jnp.result_type(leaf if _is_inexact(leaf) else float)


def _children(node: Any) -> dict[Any, Any] | None:
    entries, _ = jax.tree_util.tree_flatten_with_path(node, lambda child: child is not node)
    if len(entries) == 1 and not entries[0][0]:
        return None
    return {_name(key): child for (key,), child in entries}


def _name(key: Any) -> Any:
    """One kind of key, so that a dict of bounds can name a module's attributes."""
    match key:
        case DictKey(key=name) | GetAttrKey(name=name) | SequenceKey(idx=name):
            return name
    return key
