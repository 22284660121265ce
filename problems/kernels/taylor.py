"""Rules that carry partial derivatives through products and activations.

An `Order` says how often each coordinate is differentiated: (2, 1) is ∂³/∂x²∂t. A `Jet` maps orders
to a function's derivatives. The rules take graph nodes, arrays and autograd's values alike.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from problems.kernels import graph
from problems.kernels.graph import Node
from problems.kernels.machine import TILE, Routine, row_length
from problems.kernels.pointwise import compile_stores, slot

Order = tuple[int, ...]
Jet = Mapping[Order, Any]


def splits(order: Order) -> Iterator[tuple[int, Order, Order]]:
    """The terms of Leibniz's rule: a binomial factor and two orders that add up to this one."""
    for part in itertools.product(*(range(count + 1) for count in order)):
        rest = tuple(count - taken for count, taken in zip(order, part, strict=True))
        yield math.prod(map(math.comb, order, part)), part, rest


def closure(orders: Iterable[Order]) -> tuple[Order, ...]:
    """The orders and all that they depend on, each after those below it. The value comes first."""
    return tuple(sorted({part for order in orders for _, part, _ in splits(order)}))


def product(f: Jet, g: Jet, order: Order) -> Any:
    return sum(factor * f[part] * g[rest] for factor, part, rest in splits(order))


def jets(
    formulas: Sequence[Node], coordinates: Sequence[Node], orders: Sequence[Order]
) -> list[Jet]:
    """Differentiate formulas symbolically. `orders` must be a closure."""
    found = {orders[0]: list(formulas)}
    for order in orders[1:]:
        axis = _rarest_axis(order)
        found[order] = graph.derivatives(found[moved(order, axis, -1)], coordinates[axis])
    return [{order: found[order][index] for order in orders} for index in range(len(formulas))]


def _rarest_axis(order: Order) -> int:
    """The axis to take one derivative off, such that Leibniz's rule has fewest terms."""
    return min((count, axis) for axis, count in enumerate(order) if count)[1]


def moved(order: Order, axis: int, change: int) -> Order:
    return (*order[:axis], order[axis] + change, *order[axis + 1 :])


def _chain(slope: Jet, z: Jet, order: Order) -> Any:
    """A derivative of f(z), from lower derivatives of slope = f'(z)."""
    axis = _rarest_axis(order)
    terms = splits(moved(order, axis, -1))
    return sum(factor * slope[part] * z[moved(rest, axis, 1)] for factor, part, rest in terms)


def _tanh_slope(a: Jet, z: Jet, order: Order) -> Any:
    if not any(order):
        return 1 - a[order] * a[order]
    half = sum(
        factor / (1 + (part == rest)) * a[part] * a[rest]
        for factor, part, rest in splits(order)
        if part <= rest
    )
    return -2 * half


def _sine_slope(a: Jet, z: Jet, order: Order) -> Any:
    return -_chain(a, z, order) if any(order) else np.cos(z[order])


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


def stored_jet(buffer: int, orders: Sequence[Order], row: int = 0) -> dict[Order, Node]:
    """The slots that hold one neuron's derivatives in a tile."""
    start = row * row_length(len(orders))
    return {order: slot(buffer, start + column * TILE) for column, order in enumerate(orders)}


@cache
def activate(name: str, orders: tuple[Order, ...]) -> Routine:
    """(z, a): compute the derivatives of a = σ(z) from those of z."""
    activation = ACTIVATIONS[name]
    z, target = stored_jet(0, orders), stored_jet(1, orders)
    a: dict[Order, Node] = {}
    slope: dict[Order, Node] = {}
    for order in orders:
        a[order] = _chain(slope, z, order) if any(order) else activation.value(z[order])
        slope[order] = activation.slope(a, z, order)
    return compile_stores({target[order]: a[order] for order in orders}, row_length(len(orders)))


@cache
def pull_back(name: str, orders: tuple[Order, ...]) -> Routine:
    """(z, a, adjoint): turn the adjoints of a's derivatives into those of z's, in place.

    A small change in z changes a by σ'(z) times as much, so this is Leibniz's rule transposed.
    """
    z, a, adjoint = (stored_jet(buffer, orders) for buffer in range(3))
    slope = {order: ACTIVATIONS[name].slope(a, z, order) for order in orders}
    stores = dict.fromkeys(adjoint.values(), graph.ZERO)
    for order in orders:
        for factor, part, rest in splits(order):
            stores[adjoint[part]] += factor * slope[rest] * adjoint[order]
    return compile_stores(stores, row_length(len(orders)))
