"""What the JAX and PyTorch losses share: all but the network's derivatives.

Like ours, they get whatever depends on the coordinates alone as arrays computed beforehand.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.special

from problems import Problem
from problems.compiler import graph
from problems.network.perceptron import SLOPE_FACTOR, Network
from problems.statement.conditions import Term
from problems.taylor import Order

# (network as a function of the coordinates' columns, those columns, wanted (field, order) pairs)
# -> an array for each pair.
Differentiate = Callable[..., Mapping[tuple[int, Order], Any]]

_OPERATORS: dict[Any, Callable[..., Any]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.power: operator.pow,
    np.less: lambda a, b: 1.0 * (a < b),
    np.less_equal: lambda a, b: 1.0 * (a <= b),
    np.equal: lambda a, b: 1.0 * (a == b),
    np.not_equal: lambda a, b: 1.0 * (a != b),
    graph.partner: graph.partner,
}


def pieces(problem: Problem, x: np.ndarray) -> list[np.ndarray]:
    """The parameters as matrices and vectors. Flattened and joined, they are x again."""
    size = problem.network.size
    layers = problem.network.split(x[:size])
    return [*layers, x[size:]] if problem.equation.unknowns else layers


def build_loss(
    problem: Problem, library: Any, erf: Any, linear: Any, differentiate: Differentiate
) -> Callable[[Sequence[Any]], Any]:
    """The loss as a function of `pieces`. `library` is jax.numpy or torch."""
    network = problem.network
    terms = [_term(problem, term, library, erf, differentiate) for term in problem.terms]

    def loss(parameters: Sequence[Any]) -> Any:
        def outputs(*columns: Any) -> Any:
            inputs = library.stack(network.features(columns, library, erf), 1)
            return _forward(network, library, linear, parameters, inputs)

        total = sum(term(outputs, parameters[-1]) for term in terms)
        if network.slopes:
            growth = library.exp(parameters[2 * network.layers + 2].mean(1))
            total += problem.settings["slope_weight"] / growth.mean()
        return total

    return loss


def _forward(
    network: Network, library: Any, linear: Any, parameters: Sequence[Any], values: Any
) -> Any:
    activation = library.tanh if network.activation == "tanh" else library.sin
    for layer in range(network.layers + 1):
        matrix, biases = parameters[2 * layer : 2 * layer + 2]
        if network.slopes and layer < network.layers:
            scales = SLOPE_FACTOR * parameters[2 * network.layers + 2][layer]
            matrix, biases = scales[:, None] * matrix, scales * biases
        values = linear(values, matrix, biases)
        if layer < network.layers:
            values = activation(values)
    return values


def _term(
    problem: Problem, term: Term, library: Any, erf: Any, differentiate: Differentiate
) -> Any:
    points = problem.points[term.name]
    trace = problem.model.trace(term, points)
    jets, unknowns, squares, arrays = trace.outputs, trace.unknowns, trace.squares, trace.arrays
    data = {node: library.asarray(array.copy()) for node, array in arrays.items()}
    columns = [library.asarray(column.copy()) for column in points.T]
    used = set(graph.in_order([squares]))
    wanted = [node.value for jet in jets for node in jet.values() if node in used]
    special = {np.where: lambda test, a, b: library.where(test != 0, a, b), scipy.special.erf: erf}

    def mean_square(outputs: Callable[..., Any], coefficients: Any) -> Any:
        found = differentiate(outputs, columns, wanted)
        leaves = data | {graph.variable(pair): found[pair] for pair in wanted}
        leaves |= {node: coefficients[index] for index, node in enumerate(unknowns)}

        def rule(node: graph.Node, *arguments: Any) -> Any:
            if not arguments:
                return leaves.get(node, node.value)
            known = (_OPERATORS | special).get(node.operation)
            return (known or getattr(library, node.operation.__name__))(*arguments)

        return term.weight * graph.fold([squares], rule)[0].mean()

    return mean_square
