"""Sums of squared misfits, compiled into the head of the network's loop.

A tile then goes forward and back without leaving the cache. Whatever depends on the coordinates
alone is computed once, by NumPy, while the misfits are traced.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from problems.arrays import Array
from problems.compiler import graph
from problems.compiler.columns import fewest_columns
from problems.compiler.graph import Node
from problems.compiler.machine import TILE
from problems.compiler.plan import ADJOINTS, OUTPUTS, TOTALS, Batch, Layout, Plan, data_row, tiled
from problems.compiler.pointwise import compile_stores, slot
from problems.taylor import Jet, Order


@dataclass(frozen=True)
class Trace:
    """Misfits at some points, as a graph in the network's outputs and the unknown coefficients."""

    misfits: Callable[[Sequence[Jet], Sequence[Any]], Sequence[Any]]  # From those two.
    points: Array
    orders: tuple[Order, ...]  # A closure.
    output_count: int
    unknown_count: int

    @cached_property
    def outputs(self) -> list[Jet]:
        """Each is the variable named (output, order)."""
        indices = range(self.output_count)
        return [{order: graph.variable((i, order)) for order in self.orders} for i in indices]

    @cached_property
    def unknowns(self) -> list[Node]:
        return [graph.variable(index) for index in range(self.unknown_count)]

    @cached_property
    def squares(self) -> Node:
        """The sum of the misfits' squares at a point."""
        misfits = map(graph.as_node, self.misfits(self.outputs, self.unknowns))
        parts = (part for misfit in misfits for part in graph.parts(misfit))
        return sum((part * part for part in parts), graph.ZERO)

    @cached_property
    def arrays(self) -> dict[Node, Array]:
        """The graph's leaves that hold a number for each point."""
        nodes = graph.in_order([self.squares])
        return {node: np.frombuffer(node.value) for node in nodes if node.operation is graph.ARRAY}


def why_untraceable(trace: Trace) -> str:
    """Why the graph differs from the misfits' own code on random values. Empty if it does not."""
    rng, count = np.random.default_rng(0), len(trace.points)
    given: dict[Node, Any] = {node: rng.random() for node in trace.unknowns}
    given |= {node: rng.uniform(-1, 1, count) for jet in trace.outputs for node in jet.values()}
    outputs = [{order: given[node] for order, node in jet.items()} for jet in trace.outputs]
    try:
        with np.errstate(all="ignore"):
            misfits = trace.misfits(outputs, [given[node] for node in trace.unknowns])
            expected = sum(np.abs(misfit) ** 2 for misfit in misfits)
            [found] = graph.evaluate([trace.squares], given | trace.arrays)
        fits = all(len(array) == count for array in trace.arrays.values())
        if fits and np.allclose(found, expected, rtol=1e-6, atol=0, equal_nan=True):
            return ""
    except Exception as error:  # It has worked on numbers, so whatever fails is a limit of tracing.
        return str(error) or type(error).__name__
    return "its value at a point depends on more than that point"


class FusedLoss:
    """For each trace, its weight times the mean of its squares."""

    def __init__(self, layout: Layout, terms: Sequence[tuple[Trace, float]]) -> None:
        self._count = len(terms)
        self._plan = Plan(layout, [_batch(*term) for term in terms])

    def __call__(
        self, weights: Array, unknowns: Array, reverse: bool
    ) -> tuple[list[float], Array, Array]:
        """The terms, and their sum's gradients in the network's weights and in the unknowns.

        A batch's totals are rows: its loss, the unknowns' gradient, then the unknowns' values.
        """
        first_value = 1 + len(unknowns)
        start = np.zeros((self._count, first_value + len(unknowns), TILE))
        start[:, first_value:] = unknowns[:, None]
        gradient, totals = self._plan.run(weights, start, reverse)
        sums = totals.sum(axis=(0, 3))
        return sums[:, 0].tolist(), gradient, sums[:, 1:first_value].sum(axis=0)


def _batch(trace: Trace, weight: float) -> Batch:
    """The term as data and a compiled head. The data: coordinates, weight, then traced arrays."""
    count, dimension = trace.points.shape
    columns = fewest_columns(trace.squares, trace.outputs)
    totals = [slot(TOTALS, row * TILE) for row in range(1 + 2 * trace.unknown_count)]
    sums, coefficients = totals[: 1 + trace.unknown_count], totals[1 + trace.unknown_count :]

    loads = {node: data_row(dimension + 1 + row) for row, node in enumerate(trace.arrays)}
    loads.update(zip(trace.unknowns, coefficients, strict=True))
    adjoints: dict[Node, Node] = {}  # For each output's slot, where its adjoint goes.
    for row, jet in enumerate(trace.outputs):
        loads |= {jet[order]: node for order, node in columns.load(OUTPUTS, row).items()}
        slots = columns.slots(OUTPUTS, row).values(), columns.slots(ADJOINTS, row).values()
        adjoints.update(zip(*slots, strict=True))
    loss = data_row(dimension) * graph.substitute([trace.squares], loads)[0]

    stores = dict(zip(adjoints.values(), graph.gradient(loss, list(adjoints)), strict=True))
    for total, increase in zip(sums, [loss, *graph.gradient(loss, coefficients)], strict=True):
        stores[total] = total + increase
    shares = np.pad(np.full(count, weight / count), (0, -count % TILE))
    data = tiled([*trace.points.T, shares, *trace.arrays.values()])
    return Batch(columns, data, compile_stores(stores))
