"""Which derivatives a tile carries, and where it keeps them.

If a loss sees some highest derivatives only as one sum, such as u_t - ν u_xx or a Laplacian, they
share a column. Layers and activations are linear in the highest derivatives, with the same factor
for each, so the column can stand in for the first of them while the others count as zero.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from problems.compiler import graph
from problems.compiler.graph import Node
from problems.compiler.machine import TILE, row_length
from problems.compiler.pointwise import slot
from problems.taylor import Jet, Order, moved


@dataclass(frozen=True)
class Columns:
    orders: tuple[Order, ...]  # A closure.
    shared: tuple[tuple[Order, Order, float], ...] = ()  # A guest, its host, and its factor.

    @cached_property
    def count(self) -> int:
        return len(self.orders) - len(self.shared)

    def slots(self, buffer: int, row: int = 0) -> dict[Order, Node]:
        """One neuron's place in a tile, for each order that has a column."""
        guests = {guest for guest, _, _ in self.shared}
        start = row * row_length(self.count)
        own = (order for order in self.orders if order not in guests)
        return {order: slot(buffer, start + column * TILE) for column, order in enumerate(own)}

    def load(self, buffer: int, row: int = 0) -> Jet:
        return dict.fromkeys(self.orders, graph.ZERO) | self.slots(buffer, row)

    def load_adjoint(self, buffer: int) -> Jet:
        slots = self.slots(buffer)
        return slots | {guest: factor * slots[host] for guest, host, factor in self.shared}

    def store(self, jet: Jet, buffer: int, row: int = 0) -> dict[Node, Node]:
        slots = self.slots(buffer, row)
        stores = {target: jet[order] for order, target in slots.items()}
        for guest, host, factor in self.shared:
            stores[slots[host]] += factor * jet[guest]
        return stores


def fewest_columns(loss: Node, outputs: Sequence[Jet]) -> Columns:
    """Highest orders share a column if the loss's slopes in them are in a constant ratio."""
    orders = tuple(outputs[0])
    highest = [o for o in orders if all(moved(o, axis, 1) not in orders for axis in range(len(o)))]
    leaves = [jet[order] for order in highest for jet in outputs]
    gradient = graph.gradient(loss, leaves)
    slopes = map(_factors, gradient)
    hosts: dict[Hashable, tuple[Order, float]] = {}
    shared = []
    for order in highest:
        by_output = [next(slopes) for _ in outputs]
        scale = next((constant for constant, _ in by_output if constant), 1.0)
        pattern = tuple((constant / scale, rest) for constant, rest in by_output)
        host, host_scale = hosts.setdefault(pattern, (order, scale))
        if host != order:
            shared.append((order, host, scale / host_scale))
    return Columns(orders, tuple(shared))


def _factors(node: Node) -> tuple[float, Hashable]:
    """A product's constant factor, and its other factors in no order."""

    def rule(node: Node, *arguments: tuple[float, Counter[int]]) -> tuple[float, Counter[int]]:
        if node.operation is np.multiply:
            (a, a_rest), (b, b_rest) = arguments
            return a * b, a_rest + b_rest
        is_constant = node.operation is graph.CONSTANT
        return (node.value, Counter()) if is_constant else (1.0, Counter([id(node)]))

    [(constant, rest)] = graph.fold([node], rule)
    return constant, frozenset(rest.items())
