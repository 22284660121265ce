"""Lay batches of points out in tiles, and share the tiles among threads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from problems.arrays import Array
from problems.compiler import activations, formulas, products
from problems.compiler.columns import Columns
from problems.compiler.graph import Node
from problems.compiler.machine import TILE, Routine, row_length
from problems.compiler.pointwise import compile_stores, slot
from problems.compiler.sweep import BATCH, LAYER, prepare, sweep
from qnopt.linalg.threads import run_parts, thread_count

# The buffers that a head is given: the network's outputs, the tile's data, the outputs' adjoints
# (for the head to fill in), and totals that last from tile to tile.
OUTPUTS, DATA, ADJOINTS, TOTALS = range(4)

# Costs, in multiply-adds of a forward pass.
_ACTIVATION_COST = 30
_LEAST_FOR_A_THREAD = 1.5e6
_WAKING_A_THREAD = 4e5


def data_row(row: int) -> Node:
    return slot(DATA, row * TILE)


def tiled(rows: Sequence[Array], blank: int = 0) -> Array:
    """Per-point data as (tiles, rows + blank, TILE). The first points pad the last tile."""
    tiles = -(-len(rows[0]) // TILE)
    data = np.zeros((tiles, len(rows) + blank, TILE))
    for index, row in enumerate(rows):
        data[:, index] = np.resize(row, (tiles, TILE)) if len(row) % TILE else row.reshape(-1, TILE)
    return data


@dataclass(frozen=True)
class Layout:
    """What the kernels need to know of a network."""

    sizes: tuple[int, ...]  # Features, hidden layers, outputs.
    activation: str
    features: Callable[[Sequence[Node]], Sequence[Node]]  # The inputs, from the coordinates.


@dataclass(frozen=True)
class Batch:
    """Points, the derivatives that they need, and the routine that takes the network's outputs."""

    columns: Columns
    data: Array  # From `tiled`, with the coordinates as its first rows.
    head: Routine


class Plan:
    """Batches made ready for any number of sweeps."""

    def __init__(self, layout: Layout, batches: Sequence[Batch]) -> None:
        prepare()
        self.data = np.concatenate([batch.data.ravel() for batch in batches])
        self._routines: list[Routine] = []
        starts = accumulate((batch.data.size for batch in batches), initial=0)
        self._batches = np.array(
            [self._batch_record(layout, *pair) for pair in zip(batches, starts, strict=False)],
            BATCH,
        )
        self._layers = np.array([_layer_records(layout, b.columns.count) for b in batches], LAYER)
        self._buffer_size = max(layout.sizes) * int(self._batches["row_length"].max())
        self._keep_inputs = activations.ACTIVATIONS[layout.activation].needs_input
        self._tile_costs = _tile_costs(layout, batches)
        self._tiles = np.array([len(batch.data) for batch in batches])
        self._most_parts = int(self._tile_costs @ self._tiles // _LEAST_FOR_A_THREAD)
        self._spans: dict[int, list[NDArray[np.int64]]] = {}  # By the number of threads.

    def _batch_record(self, layout: Layout, batch: Batch, start: int) -> tuple[int, ...]:
        routines = [
            _features(layout, batch.columns),
            activations.activate(layout.activation, batch.columns),
            batch.head,
            activations.pull_back(layout.activation, batch.columns),
        ]
        self._routines += routines
        sizes = batch.data.shape[1] * TILE, row_length(batch.columns.count)
        return start, *sizes, *(routine.address for routine in routines)

    def run(self, weights: Array, totals: Array, reverse: bool) -> tuple[Array, Array]:
        """The weights' gradient (zero unless `reverse`), and each thread's totals by batch."""
        parts = min(self._most_parts, thread_count()) if self._most_parts > 1 else 1
        if parts not in self._spans:
            self._spans[parts] = _share_out(self._tile_costs, self._tiles, parts)
        # Separate allocations, so that threads write to no common cache line.
        outputs = [(np.zeros(len(weights)), totals.copy()) for _ in range(parts)]
        options: tuple[Any, ...] = self._buffer_size, self._keep_inputs, reverse

        def work(part: int) -> None:
            spans = self._spans[parts][part]
            sweep(self._batches, self._layers, spans, self.data, weights, *outputs[part], *options)

        run_parts(work, parts)
        gradient = outputs[0][0]
        for other, _ in outputs[1:]:
            gradient += other
        return gradient, np.array([part_totals for _, part_totals in outputs])


def _layer_records(layout: Layout, columns: int) -> list[tuple[int, ...]]:
    records, start = [], 0
    for inputs, outputs in pairwise(layout.sizes):
        makers = products.forward, products.backward, products.weight_gradient
        records.append(
            (start, outputs, *(make(outputs, inputs, columns).address for make in makers))
        )
        start += outputs * (inputs + 1)
    return records


@lru_cache(maxsize=256)
def _features(layout: Layout, columns: Columns) -> Routine:
    orders = columns.orders
    coordinates = [data_row(axis) for axis in range(len(orders[0]))]
    stores: dict[Node, Node] = {}
    for row, jet in enumerate(formulas.jets(layout.features(coordinates), coordinates, orders)):
        stores |= columns.store(jet, 0, row)
    return compile_stores(stores)


def _tile_costs(layout: Layout, batches: Sequence[Batch]) -> Array:
    per_column = sum(n * (m + _ACTIVATION_COST / 3) for m, n in pairwise(layout.sizes))
    per_point = _ACTIVATION_COST / 3 * sum(layout.sizes[1:-1])
    return np.array([TILE * (per_column * b.columns.count + per_point) for b in batches])


def _share_out(tile_costs: Array, tiles: NDArray[np.int64], parts: int) -> list[NDArray[np.int64]]:
    """For each thread, its first and last tile of each batch: equal work, in a fixed order."""
    ends = np.cumsum(tile_costs * tiles)
    cuts = np.linspace(_WAKING_A_THREAD, ends[-1], parts + 1)
    cuts[0] = 0  # The caller's thread starts first, and takes that much more.
    edges = np.rint(tiles - (ends - cuts[:, None]) / tile_costs).clip(0, tiles).astype(np.int64)
    return [np.column_stack(pair) for pair in pairwise(edges)]
