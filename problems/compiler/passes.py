"""A network's partial derivatives as arrays, and the reverse pass from their adjoints."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from problems import taylor
from problems.arrays import Array
from problems.compiler.columns import Columns
from problems.compiler.graph import Node
from problems.compiler.machine import TILE
from problems.compiler.plan import ADJOINTS, OUTPUTS, Batch, Layout, Plan, data_row, tiled
from problems.compiler.pointwise import compile_stores
from problems.taylor import Order


def network_derivatives(
    layout: Layout, weights: Array, points: Array, orders: Sequence[Order]
) -> Array:
    """An array (outputs, orders, points). The head copies it into the data, after the points."""
    count, dimension = points.shape
    carried = Columns(taylor.closure(orders))
    outputs = _slots(OUTPUTS, layout, carried, orders)
    head = compile_stores({data_row(dimension + row): node for row, node in enumerate(outputs)})
    batch = Batch(carried, tiled(list(points.T), blank=len(outputs)), head)
    plan = Plan(layout, [batch])
    plan.run(weights, np.zeros((1, 1, 1)), reverse=False)
    rows = plan.data.reshape(batch.data.shape)[:, dimension:].transpose(1, 0, 2)
    return rows.reshape(layout.sizes[-1], len(orders), len(batch.data) * TILE)[..., :count]


def weight_gradient(
    layout: Layout, weights: Array, points: Array, orders: Sequence[Order], adjoints: Array
) -> Array:
    """The head copies the adjoints from the data. Going forward again costs less than storing."""
    count, dimension = points.shape
    carried = Columns(taylor.closure(orders))
    stores: dict[Node, Any] = dict.fromkeys(_slots(ADJOINTS, layout, carried, carried.orders), 0)
    for row, target in enumerate(_slots(ADJOINTS, layout, carried, orders)):
        stores[target] += data_row(dimension + row)
    padded = np.pad(adjoints.reshape(-1, count), [(0, 0), (0, -count % TILE)])
    batch = Batch(carried, tiled([*points.T, *padded]), compile_stores(stores))
    return Plan(layout, [batch]).run(weights, np.zeros((1, 1, 1)), reverse=True)[0]


def _slots(buffer: int, layout: Layout, carried: Columns, orders: Sequence[Order]) -> list[Node]:
    jets = [carried.slots(buffer, output) for output in range(layout.sizes[-1])]
    return [jet[order] for jet in jets for order in orders]
