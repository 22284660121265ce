"""A fully connected network, and its partial derivatives as one autograd primitive."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from autograd.extend import defvjp, primitive

from problems.kernels import taylor
from problems.kernels.columns import Columns
from problems.kernels.graph import Node
from problems.kernels.machine import TILE
from problems.kernels.plan import ADJOINTS, OUTPUTS, Array, Batch, Layout, Plan, data_row, tiled
from problems.kernels.pointwise import compile_stores
from problems.kernels.taylor import Order

SLOPE_FACTOR = 10  # The IPINN's n: a neuron computes σ(n a z), and a starts at 1/n.


@dataclass(frozen=True)
class Network:
    """The shape of a network on a box.

    Its parameters are one vector: for each layer a row-major (outputs, inputs) matrix and the
    biases, and after the last layer the hidden neurons' slopes, if it has them.
    """

    bounds: tuple[tuple[float, float], ...]
    outputs: int
    layers: int
    width: int
    activation: str = "tanh"
    slopes: bool = False
    periodic: frozenset[int] = frozenset()  # Axes that enter as a cosine and a sine.

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return len(self.bounds) + len(self.periodic), *[self.width] * self.layers, self.outputs

    @cached_property
    def weight_count(self) -> int:
        return sum(outputs * (inputs + 1) for inputs, outputs in pairwise(self.sizes))

    @cached_property
    def size(self) -> int:
        return self.weight_count + self.slopes * self.layers * self.width

    def features(self, coordinates: Sequence[Any], library: Any = np) -> list[Any]:
        """The first layer's inputs, each within [-1, 1]."""
        found = []
        for axis, (value, (low, high)) in enumerate(zip(coordinates, self.bounds, strict=True)):
            scaled = (value - (low + high) / 2) * (2 / (high - low))
            angle = np.pi * scaled
            found += [library.cos(angle), library.sin(angle)] if axis in self.periodic else [scaled]
        return found

    def initial(self, rng: np.random.Generator) -> Array:
        """First-layer neurons that bend all over the box, Glorot's after them, a small output.

        docs/equations.md compares this with Glorot's weights throughout.
        """
        parts = [rng.normal(0, 1, self.width * self.sizes[0]), rng.uniform(-1, 1, self.width)]
        for level, (inputs, outputs) in enumerate(pairwise(self.sizes[1:]), 1):
            spread = math.sqrt(2 / (inputs + outputs)) * (0.1 if level == self.layers else 1)
            parts += [rng.normal(0, spread, outputs * inputs), np.zeros(outputs)]
        return np.concatenate([*parts, np.full(self.size - self.weight_count, 1 / SLOPE_FACTOR)])

    def split(self, parameters: Any) -> list[Any]:
        """Each layer's matrix and biases in turn, then the slopes as (layers, width) if any."""
        pieces, start = [], 0
        shapes = [shape for m, n in pairwise(self.sizes) for shape in [(n, m), (n,)]]
        for shape in shapes + [(self.layers, self.width)] * self.slopes:
            pieces.append(parameters[start : (start := start + math.prod(shape))].reshape(shape))
        return pieces

    def plan(self, batches: Sequence[Batch]) -> Plan:
        return Plan(self._layout, batches)

    def run(
        self, plan: Plan, parameters: Array, totals: Array, reverse: bool
    ) -> tuple[Array, Array]:
        """`Plan.run` for these parameters. A slope only scales its neuron's weights and bias."""
        if not self.slopes:
            return plan.run(parameters, totals, reverse)
        weights, slopes = parameters[: self.weight_count], parameters[self.weight_count :]
        scales = np.append(SLOPE_FACTOR * slopes, 1)[self._neuron_of_weight]
        gradient, totals = plan.run(weights * scales, totals, reverse)
        by_neuron = np.bincount(self._neuron_of_weight, gradient * weights)
        return np.concatenate([gradient * scales, SLOPE_FACTOR * by_neuron[:-1]]), totals

    def slope_recovery(self, parameters: Array) -> tuple[float, Array]:
        """1 / (mean over layers of exp(mean slope)), and its gradient in the slopes."""
        growth = np.exp(parameters[self.weight_count :].reshape(self.layers, -1).mean(axis=1))
        value = self.layers / growth.sum()
        return value, np.repeat(-(value**2) * growth / (self.layers * self.width), self.width)

    def derivatives(self, parameters: Any, points: Array, orders: Sequence[Order]) -> Any:
        """An array (outputs, orders, points) that autograd can differentiate in the parameters."""
        return _derivatives(parameters, self, points, tuple(orders))

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self.sizes, self.activation, self.features)

    @cached_property
    def _neuron_of_weight(self) -> Any:
        """Hidden neurons are numbered in order; all output neurons share the next number."""
        parts = []
        for level, (inputs, outputs) in enumerate(pairwise(self.sizes)):
            neurons = level * self.width + np.arange(outputs) * (level < self.layers)
            parts += [np.repeat(neurons, inputs), neurons]
        return np.concatenate(parts)


def _slots(buffer: int, network: Network, carried: Columns, orders: Sequence[Order]) -> list[Node]:
    jets = [carried.slots(buffer, output) for output in range(network.outputs)]
    return [jet[order] for jet in jets for order in orders]


def _sweep(network: Network, parameters: Array, batch: Batch, reverse: bool) -> tuple[Array, Array]:
    parameters = np.require(parameters, float, ["C", "W"])
    if parameters.shape != (network.size,):
        raise ValueError(f"the network has {network.size} parameters, not shape {parameters.shape}")
    plan = network.plan([batch])
    gradient, _ = network.run(plan, parameters, np.zeros((1, 1, 1)), reverse)
    return gradient, plan.data.reshape(batch.data.shape)


@primitive
def _derivatives(
    parameters: Array, network: Network, points: Array, orders: tuple[Order, ...]
) -> Array:
    """The head copies the network's outputs into the rows of data that follow the coordinates."""
    count, dimension = points.shape
    carried = Columns(taylor.closure(orders))
    outputs = _slots(OUTPUTS, network, carried, orders)
    head = compile_stores({data_row(dimension + row): node for row, node in enumerate(outputs)})
    batch = Batch(carried, tiled(list(points.T), blank=len(outputs)), head)
    _, data = _sweep(network, parameters, batch, reverse=False)
    rows = data[:, dimension:].transpose(1, 0, 2)
    return rows.reshape(network.outputs, len(orders), len(data) * TILE)[..., :count]


def _pull_back(
    result: Array, parameters: Array, network: Network, points: Array, orders: tuple[Order, ...]
) -> Callable[[Array], Array]:
    """The head copies the adjoints from the data. Going forward again costs less than storing."""

    def vjp(adjoints: Array) -> Array:
        count, dimension = points.shape
        carried = Columns(taylor.closure(orders))
        stores: dict[Node, Any] = dict.fromkeys(
            _slots(ADJOINTS, network, carried, carried.orders), 0
        )
        for row, target in enumerate(_slots(ADJOINTS, network, carried, orders)):
            stores[target] += data_row(dimension + row)
        padded = np.pad(adjoints.reshape(-1, count), [(0, 0), (0, -count % TILE)])
        batch = Batch(carried, tiled([*points.T, *padded]), compile_stores(stores))
        return _sweep(network, parameters, batch, reverse=True)[0]

    return vjp


defvjp(_derivatives, _pull_back)
