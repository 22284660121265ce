"""How terms and their points become a loss and its gradient.

A term that can be traced is compiled into the network's loop. Any other goes through autograd.
"""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import autograd
import autograd.numpy as anp
import numpy as np

from problems import compiler
from problems.arrays import Array
from problems.network.model import Model
from problems.statement.conditions import Term


class SlowLossWarning(UserWarning):
    """A function could not be compiled, and is differentiated by autograd."""


def squared_misfit(model: Model, term: Term, x: Any, points: Array) -> Any:
    """The sum of the misfits' squares at each point, in autograd.numpy."""
    misfits = term.misfits(model.values(x, points, term.needs))
    return sum(anp.real(misfit * anp.conj(misfit)) for misfit in misfits)


class NotFinite(ValueError):
    """A misfit is NaN or infinite."""


def check_shapes(term: Term, values: Mapping[str, Any], count: int) -> dict[str, Any]:
    """The misfits by their titles. A ValueError names one that is not a number for each point."""
    with np.errstate(all="ignore"):
        misfits = term.misfits(values)
    if not misfits:
        raise ValueError(f"{term.name!r} returns nothing")
    titled = {}
    for index, misfit in enumerate(misfits):
        title = f"{term.name!r} (component {index + 1})" if len(misfits) > 1 else repr(term.name)
        if misfit is None:
            raise ValueError(f"{title} returns None")
        if np.shape(misfit) != (count,):
            raise ValueError(
                f"{title} has the wrong shape {np.shape(misfit)}, not ({count},): return one "
                "number for each point, or a tuple of such arrays for a system"
            )
        titled[title] = misfit
    return titled


def check(model: Model, term: Term, x: Array, points: Array) -> None:
    """Raise an error that names the cause if a term has a wrong shape or is not finite."""
    with np.errstate(all="ignore"):
        values = model.values(x, points, term.needs)
    for title, misfit in check_shapes(term, values, len(points)).items():
        bad = np.flatnonzero(~np.isfinite(misfit))
        if len(bad):
            place = zip(model.names.coordinates, points[bad[0]], strict=True)
            raise NotFinite(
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
        traces = [(model.trace(term, points[term.name]), term.weight) for term in self._fused]
        self._compiled = compiler.FusedLoss(model.network.layout, traces) if traces else None

    def parts(self, x: Array) -> dict[str, float]:
        values = dict(zip(self._fused, self._by_kernel(x, reverse=False)[0], strict=True))
        values |= {term: self._by_autograd(x, [term]) for term in self._general}
        return {term.name: float(values[term]) for term in self._terms}

    def value_and_grad(self, x: Array) -> tuple[float, Array]:
        values, gradient = self._by_kernel(x, reverse=True)
        value = sum(values)
        if self._general:
            more, more_gradient = autograd.value_and_grad(self._by_autograd)(x, self._general)
            value, gradient = value + more, gradient + more_gradient
        return float(value), gradient

    def _by_autograd(self, x: Any, terms: Sequence[Term]) -> Any:
        squares = {t: squared_misfit(self._model, t, x, self._points[t.name]) for t in terms}
        return sum(term.weight * anp.mean(square) for term, square in squares.items())

    def _by_kernel(self, x: Array, reverse: bool) -> tuple[list[float], Array]:
        if self._compiled is None:
            return [], np.zeros(len(x))
        network = self._model.network
        parameters, unknowns = x[: network.size], x[network.size :]
        values, by_weight, by_unknown = self._compiled(
            network.weights(parameters), unknowns, reverse
        )
        by_parameter = network.parameter_gradient(parameters, by_weight)
        return values, np.concatenate([by_parameter, by_unknown])


def can_trace(model: Model, term: Term, points: Array) -> bool:
    """Whether the term can be compiled. If not, warn."""
    reason = compiler.why_untraceable(model.trace(term, points))
    if reason:
        message = f"{term.name!r} runs through autograd, which is several times slower: {reason}"
        warnings.warn(message, SlowLossWarning, stacklevel=1)
    return not reason
