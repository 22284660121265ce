"""Activations, and their rules for whichever derivatives a tile carries."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from problems.compiler.columns import Columns
from problems.compiler.graph import ZERO, Node
from problems.compiler.machine import Routine, row_length
from problems.compiler.pointwise import compile_stores
from problems.taylor import Jet, Order, chain, splits


def _tanh_slope(a: Jet, z: Jet, order: Order) -> Any:
    if not any(order):
        return 1 - a[order] * a[order]
    half = sum(
        (factor / 2 if part == rest else factor) * a[part] * a[rest]
        for factor, part, rest in splits(order)
        if part <= rest
    )
    return -2 * half


def _sine_slope(a: Jet, z: Jet, order: Order) -> Any:
    return -chain(a, z, order) if any(order) else np.cos(z[order])


@dataclass(frozen=True)
class Activation:
    """a = value(z), and the derivatives of value'(z) in terms of those of a and z."""

    value: Callable[[Any], Any]
    slope: Callable[[Jet, Jet, Order], Any]
    needs_input: bool  # If the slope does without z, then a may overwrite it.


ACTIVATIONS = {
    "tanh": Activation(np.tanh, _tanh_slope, needs_input=False),
    "sine": Activation(np.sin, _sine_slope, needs_input=True),
}


@lru_cache(maxsize=256)
def activate(name: str, columns: Columns) -> Routine:
    """(z, a): compute the derivatives of a = σ(z) from those of z."""
    activation, z = ACTIVATIONS[name], columns.load(0)
    a: dict[Order, Node] = {}
    slope: dict[Order, Node] = {}
    for order in columns.orders:
        a[order] = chain(slope, z, order) if any(order) else activation.value(z[order])
        slope[order] = activation.slope(a, z, order)
    return compile_stores(columns.store(a, 1), row_length(columns.count))


@lru_cache(maxsize=256)
def pull_back(name: str, columns: Columns) -> Routine:
    """(z, a, adjoint): turn the adjoints of a's derivatives into those of z's, in place.

    A small change in z changes a by σ'(z) times as much, so this is Leibniz's rule transposed.
    """
    z, a, adjoint = columns.load(0), columns.load(1), columns.load_adjoint(2)
    slope = {order: ACTIVATIONS[name].slope(a, z, order) for order in columns.orders}
    pulled = dict.fromkeys(columns.orders, ZERO)
    for order in columns.orders:
        for factor, part, rest in splits(order):
            pulled[part] += factor * slope[rest] * adjoint[order]
    stores = {target: pulled[order] for order, target in columns.slots(2).items()}
    return compile_stores(stores, row_length(columns.count))
