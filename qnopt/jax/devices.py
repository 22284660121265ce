"""Keeping the work and the results on the devices that hold the parameters."""

from collections.abc import Sequence
from typing import Any

import jax
from jax.sharding import NamedSharding, PartitionSpec, Sharding

_to_default_device = jax.jit(lambda arrays: arrays)  # Several times faster than device_put.


def shardings_of(leaves: Sequence[Any]) -> list[Sharding | None]:
    """Where each leaf lies, or None if JAX's default put it there."""
    default = jax.device_put(0).sharding
    return [
        leaf.sharding
        if isinstance(leaf, jax.Array) and (leaf.committed or leaf.sharding != default)
        else None
        for leaf in leaves
    ]


def placed(arrays: list[Any], shardings: list[Sharding | None]) -> list[jax.Array]:
    return jax.device_put(arrays, shardings) if any(shardings) else _to_default_device(arrays)


def home_of(leaves: Sequence[Any]) -> Sharding | None:
    """A whole copy on each device that JAX would use for a function of these leaves."""
    for leaf in filter(is_committed, leaves):
        if isinstance(leaf.sharding, NamedSharding):
            return NamedSharding(leaf.sharding.mesh, PartitionSpec())
        if leaf.sharding.is_fully_replicated:
            return leaf.sharding
    return None


def is_committed(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and leaf.committed
