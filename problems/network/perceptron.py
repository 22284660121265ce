"""A fully connected network, and its partial derivatives as one autograd primitive."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from autograd.extend import defvjp, primitive
from scipy.special import erf

from problems import compiler
from problems.arrays import Array
from problems.network.corners import Corner
from problems.taylor import Order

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
    # For a periodic axis, the axis of time and the speed at which its features move.
    drift: tuple[tuple[int, int, float], ...] = ()
    corners: tuple[Corner, ...] = ()  # Each is one more input.

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        inputs = len(self.bounds) + len(self.periodic) + len(self.corners)
        return inputs, *[self.width] * self.layers, self.outputs

    @cached_property
    def weight_count(self) -> int:
        return sum(outputs * (inputs + 1) for inputs, outputs in pairwise(self.sizes))

    @cached_property
    def size(self) -> int:
        return self.weight_count + (self.layers * self.width if self.slopes else 0)

    def features(self, coordinates: Sequence[Any], library: Any = np, erf: Any = erf) -> list[Any]:
        """The first layer's inputs, each of about unit size."""
        found, moving = [], list(coordinates)
        for axis, time, speed in self.drift:
            moving[axis] = moving[axis] - speed * (moving[time] - self.bounds[time][0])
        scaled = [
            (value - (low + high) / 2) * (2 / (high - low))
            for value, (low, high) in zip(moving, self.bounds, strict=True)
        ]
        for axis, value in enumerate(scaled):
            angle = np.pi * value
            found += [library.cos(angle), library.sin(angle)] if axis in self.periodic else [value]
        layers = [c.feature(scaled[c.axis], scaled[c.time], library, erf) for c in self.corners]
        return found + layers

    def initial(self, rng: np.random.Generator) -> Array:
        """First-layer neurons that bend all over the box, Glorot's after them, a small output."""
        parts = [rng.normal(0, 1, self.width * self.sizes[0]), rng.uniform(-1, 1, self.width)]
        for level, (inputs, outputs) in enumerate(pairwise(self.sizes[1:]), 1):
            spread = math.sqrt(2 / (inputs + outputs)) * (0.1 if level == self.layers else 1)
            parts += [rng.normal(0, spread, outputs * inputs), np.zeros(outputs)]
        return np.concatenate([*parts, np.full(self.size - self.weight_count, 1 / SLOPE_FACTOR)])

    def split(self, parameters: Any) -> list[Any]:
        """Each layer's matrix and biases in turn, then the slopes as (layers, width) if any."""
        pieces, start = [], 0
        shapes = [shape for m, n in pairwise(self.sizes) for shape in [(n, m), (n,)]]
        if self.slopes:
            shapes.append((self.layers, self.width))
        for shape in shapes:
            pieces.append(parameters[start : (start := start + math.prod(shape))].reshape(shape))
        return pieces

    def weights(self, parameters: Array) -> Array:
        """The matrices and biases for the kernels. A slope only scales those of its neuron."""
        if not self.slopes:
            return parameters
        return parameters[: self.weight_count] * self._slope_factors(parameters)

    def parameter_gradient(self, parameters: Array, weight_gradient: Array) -> Array:
        """The chain rule through `weights`."""
        if not self.slopes:
            return weight_gradient
        products = weight_gradient * parameters[: self.weight_count]
        by_neuron = np.bincount(self._neuron_of_weight, products)[:-1]
        return np.concatenate(
            [weight_gradient * self._slope_factors(parameters), SLOPE_FACTOR * by_neuron]
        )

    def slope_recovery(self, parameters: Array) -> tuple[float, Array]:
        """1 / (mean over layers of exp(mean slope)), and its gradient in the slopes."""
        growth = np.exp(parameters[self.weight_count :].reshape(self.layers, -1).mean(axis=1))
        value = self.layers / growth.sum()
        return value, np.repeat(-(value**2) * growth / (self.layers * self.width), self.width)

    def derivatives(self, parameters: Any, points: Array, orders: Sequence[Order]) -> Any:
        """An array (outputs, orders, points) that autograd can differentiate in the parameters."""
        return _derivatives(parameters, self, points, tuple(orders))

    @cached_property
    def layout(self) -> compiler.Layout:
        return compiler.Layout(self.sizes, self.activation, self.features)

    def _slope_factors(self, parameters: Array) -> Array:
        return np.append(SLOPE_FACTOR * parameters[self.weight_count :], 1)[self._neuron_of_weight]

    @cached_property
    def _neuron_of_weight(self) -> Any:
        """Hidden neurons are numbered in order; all output neurons share the next number."""
        parts = []
        for level, (inputs, outputs) in enumerate(pairwise(self.sizes)):
            offsets = np.arange(outputs) if level < self.layers else np.zeros(outputs, int)
            neurons = level * self.width + offsets
            parts += [np.repeat(neurons, inputs), neurons]
        return np.concatenate(parts)


@primitive
def _derivatives(
    parameters: Array, network: Network, points: Array, orders: tuple[Order, ...]
) -> Array:
    weights = network.weights(_checked(network, parameters))
    return compiler.network_derivatives(network.layout, weights, points, orders)


def _pull_back(
    result: Array, parameters: Array, network: Network, points: Array, orders: tuple[Order, ...]
) -> Callable[[Array], Array]:
    parameters = _checked(network, parameters)

    def vjp(adjoints: Array) -> Array:
        weights = network.weights(parameters)
        gradient = compiler.weight_gradient(network.layout, weights, points, orders, adjoints)
        return network.parameter_gradient(parameters, gradient)

    return vjp


def _checked(network: Network, parameters: Array) -> Array:
    """The kernels read the weights by address, with no check of their own."""
    parameters = np.require(parameters, float, ["C", "W"])
    if parameters.shape != (network.size,):
        raise ValueError(f"the network has {network.size} parameters, not shape {parameters.shape}")
    return parameters


defvjp(_derivatives, _pull_back)
