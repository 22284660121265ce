"""Formulas in the coordinates, differentiated symbolically."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from problems.arrays import Array
from problems.compiler import graph
from problems.compiler.graph import Node
from problems.taylor import Jet, Order, moved, rarest_axis

_NOT_SMOOTH = (np.less, np.less_equal, np.equal, np.not_equal, graph.ARRAY, graph.COMPLEX)


def smooth_formula(value: Any) -> Node:
    """A number or a traced value as a formula that has derivatives everywhere."""
    formula = graph.as_node(value)
    if any(node.operation in _NOT_SMOOTH for node in graph.in_order([formula])):
        raise graph.NotPointwise("it is not a smooth real formula in the coordinates")
    return formula


def jets(
    formulas: Sequence[Node], coordinates: Sequence[Node], orders: Sequence[Order]
) -> list[Jet]:
    """Each formula's derivatives as formulas. `orders` must be a closure."""
    found = {orders[0]: list(formulas)}
    for order in orders[1:]:
        axis = rarest_axis(order)
        found[order] = graph.derivatives(found[moved(order, axis, -1)], coordinates[axis])
    return [{order: found[order][index] for order in orders} for index in range(len(formulas))]


class FormulaJets:
    """Called with points and a closure of orders, it gives each formula's derivatives there."""

    def __init__(self, formulas: Sequence[Node], coordinates: Sequence[Node]) -> None:
        self._formulas, self._coordinates = formulas, coordinates
        self._derivatives: dict[tuple[Order, ...], list[Node]] = {}

    def __call__(self, points: Array, orders: tuple[Order, ...]) -> list[Jet]:
        if orders not in self._derivatives:
            found = jets(self._formulas, self._coordinates, orders)
            self._derivatives[orders] = [jet[order] for jet in found for order in orders]
        given = dict(zip(self._coordinates, np.ascontiguousarray(points.T), strict=True))
        values = iter(graph.evaluate(self._derivatives[orders], given))
        return [{order: next(values) for order in orders} for _ in self._formulas]
