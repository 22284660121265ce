"""How terms and their points become a loss and its gradient.

A term is traced into a graph, differentiated, and compiled into the head of the network's loop, so
a tile goes forward and back without leaving the cache. Whatever depends on the coordinates alone is
computed once, by NumPy, during the trace. A term that cannot be traced goes through autograd.
"""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import autograd
import autograd.numpy as anp
import numpy as np

from problems.conditions import Term
from problems.kernels import graph
from problems.kernels.columns import fewest_columns
from problems.kernels.graph import Node
from problems.kernels.machine import TILE
from problems.kernels.plan import ADJOINTS, OUTPUTS, TOTALS, Array, Batch, data_row, tiled
from problems.kernels.pointwise import compile_stores, slot
from problems.model import Model


class SlowLossWarning(UserWarning):
    """A function could not be compiled, and is differentiated by autograd."""


def squared_misfit(model: Model, term: Term, x: Any, points: Array) -> Any:
    """The sum of the misfits' squares at each point, in autograd.numpy."""
    return _squares(term, model.values(x, points, term.needs))


def _squares(term: Term, values: Mapping[str, Any]) -> Any:
    return sum(anp.real(misfit * anp.conj(misfit)) for misfit in term.misfits(values))


def check(model: Model, term: Term, x: Array, points: Array) -> None:
    """Raise an error that names the cause if a term has a wrong shape or is not finite."""
    with np.errstate(all="ignore"):
        misfits = term.misfits(model.values(x, points, term.needs))
    if not misfits:
        raise ValueError(f"{term.name!r} returns nothing")
    for index, misfit in enumerate(misfits):
        title = f"{term.name!r}" + f" (component {index + 1})" * (len(misfits) > 1)
        if misfit is None:
            raise ValueError(f"{title} returns None")
        if np.shape(misfit) != (len(points),):
            raise ValueError(
                f"{title} has the wrong shape {np.shape(misfit)}, not ({len(points)},): return one "
                "number for each point, or a tuple of such arrays for a system"
            )
        bad = np.flatnonzero(~np.isfinite(misfit))
        if len(bad):
            place = zip(model.names.coordinates, points[bad[0]], strict=True)
            raise ValueError(
                f"{title} is {'NaN' if np.isnan(misfit[bad[0]]) else 'infinite'} for the starting "
                f"network at {len(bad)} of {len(points)} points, the first at "
                + ", ".join(f"{name} = {value:.6g}" for name, value in place)
            )


class Loss:
    """The terms' weighted mean squares at fixed points."""

    def __init__(
        self, model: Model, traceable: Mapping[Term, bool], points: Mapping[str, Array]
    ) -> None:
        self._model, self._terms, self._points = model, list(traceable), points
        self._fused = [term for term in traceable if traceable[term]]
        self._general = [term for term in traceable if not traceable[term]]
        batches = [_batch(model, term, points[term.name]) for term in self._fused]
        self._plan = model.network.plan(batches) if batches else None

    def parts(self, x: Array) -> dict[str, float]:
        values = dict(zip(self._fused, self._sweep(x, reverse=False)[0], strict=True))
        values |= {term: self._by_autograd(x, [term]) for term in self._general}
        return {term.name: float(values[term]) for term in self._terms}

    def value_and_grad(self, x: Array) -> tuple[float, Array]:
        values, gradient = self._sweep(x, reverse=True)
        value = sum(values)
        if self._general:
            more, more_gradient = autograd.value_and_grad(self._by_autograd)(x, self._general)
            value, gradient = value + more, gradient + more_gradient
        return float(value), gradient

    def _by_autograd(self, x: Any, terms: Sequence[Term]) -> Any:
        squares = {t: squared_misfit(self._model, t, x, self._points[t.name]) for t in terms}
        return sum(term.weight * anp.mean(square) for term, square in squares.items())

    def _sweep(self, x: Array, reverse: bool) -> tuple[list[float], Array]:
        """A batch's totals are rows: its loss, the unknowns' gradient, then their values."""
        if self._plan is None:
            return [], np.zeros(len(x))
        network, unknowns = self._model.network, len(self._model.names.unknowns)
        start = np.zeros((len(self._fused), 1 + 2 * unknowns, TILE))
        if unknowns:
            start[:, 1 + unknowns :] = x[network.size :, None]
        gradient, totals = network.run(self._plan, x[: network.size], start, reverse)
        sums = totals.sum(axis=(0, 3))
        if unknowns:
            gradient = np.concatenate([gradient, sums[:, 1 : 1 + unknowns].sum(axis=0)])
        return sums[:, 0].tolist(), gradient


def trace(term: Term, values: Mapping[str, Any]) -> tuple[Node, dict[Node, Array]]:
    """The sum of the misfits' squares as a graph, and the arrays that are among its leaves."""
    parts = (part for misfit in term.misfits(values) for part in graph.parts(graph.as_node(misfit)))
    squares = sum((part * part for part in parts), graph.ZERO)
    leaves = (node for node in graph.in_order([squares]) if node.operation is graph.ARRAY)
    return squares, {node: np.frombuffer(node.value) for node in leaves}


def can_trace(model: Model, term: Term, points: Array) -> bool:
    """Whether the term's graph gives what its code gives, for random values. If not, warn."""
    rng = np.random.default_rng(0)
    outputs, unknowns = model.placeholders(term.needs)
    given: dict[Node, Any] = {node: rng.random() for node in unknowns}
    given |= {node: rng.uniform(-1, 1, len(points)) for jet in outputs for node in jet.values()}
    numbers = [{order: given[node] for order, node in jet.items()} for jet in outputs]
    try:
        with np.errstate(all="ignore"):
            values = model.assemble(numbers, [given[node] for node in unknowns], points, term.needs)
            expected = _squares(term, values)
            squares, arrays = trace(term, model.assemble(outputs, unknowns, points, term.needs))
            [found] = graph.evaluate([squares], given | arrays)
        fits = all(len(array) == len(points) for array in arrays.values())
        if fits and np.allclose(found, expected, rtol=1e-6, atol=0, equal_nan=True):
            return True
        reason = "its value at a point depends on more than that point"
    except Exception as error:  # It has worked on numbers, so whatever fails is a limit of tracing.
        reason = str(error)
    message = f"{term.name!r} runs through autograd, which is several times slower: {reason}"
    warnings.warn(message, SlowLossWarning, stacklevel=1)
    return False


def _batch(model: Model, term: Term, points: Array) -> Batch:
    """The term as data and a compiled head. The data: coordinates, weight, then traced arrays."""
    count, dimension = points.shape
    outputs, unknowns = model.placeholders(term.needs)
    squares, arrays = trace(term, model.assemble(outputs, unknowns, points, term.needs))
    columns = fewest_columns(squares, outputs)
    totals = [slot(TOTALS, row * TILE) for row in range(1 + 2 * len(unknowns))]
    sums, coefficients = totals[: 1 + len(unknowns)], totals[1 + len(unknowns) :]

    loads = {node: data_row(dimension + 1 + row) for row, node in enumerate(arrays)}
    loads.update(zip(unknowns, coefficients, strict=True))
    adjoints: dict[Node, Node] = {}  # For each output's slot, where its adjoint goes.
    for row, jet in enumerate(outputs):
        loads |= {jet[order]: node for order, node in columns.load(OUTPUTS, row).items()}
        slots = columns.slots(OUTPUTS, row).values(), columns.slots(ADJOINTS, row).values()
        adjoints.update(zip(*slots, strict=True))
    loss = data_row(dimension) * graph.substitute([squares], loads)[0]

    stores = dict(zip(adjoints.values(), graph.gradient(loss, list(adjoints)), strict=True))
    for total, increase in zip(sums, [loss, *graph.gradient(loss, coefficients)], strict=True):
        stores[total] = total + increase
    shares = np.pad(np.full(count, term.weight / count), (0, -count % TILE))
    return Batch(columns, tiled([*points.T, shares, *arrays.values()]), compile_stores(stores))
