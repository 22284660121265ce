"""An equation, a network and points: an objective for an optimizer."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import cache, cached_property, partial
from typing import Any

import autograd.numpy as anp
import numpy as np
from numpy.typing import ArrayLike

from problems import accuracy, sampling, scales
from problems.arrays import Array
from problems.loss import Loss, NotFinite, can_trace, check, check_shapes, squared_misfit
from problems.network import corners
from problems.network.model import Model
from problems.network.perceptron import Network
from problems.network.trial import Trial
from problems.network.units import Units, measured_units
from problems.settings import Settings
from problems.statement.conditions import TIME, Term
from problems.statement.equation import Equation

Seed = int | np.random.Generator | np.random.SeedSequence | list[int]


class Problem:
    """Made by `problems.get`. It never changes: other points give another problem.

    Attributes:
        x0: The starting parameters: the network's, then the unknown coefficients.
        points: For each term of the loss, its points. The residual's are under "residual".
        settings: Plain data from which `problems.get(**settings)` makes the problem again, if its
            equation was given by name or file.
    """

    def __init__(self, equation: Equation, settings: Settings, source: str) -> None:
        self.equation, self.name = equation, equation.name
        self.settings = {"equation": source, **asdict(settings)}
        self._settings = settings
        self.defaulted: frozenset[str] = frozenset()  # The settings that the caller left out.
        trial = Trial(equation) if settings.conditions == "trial" else None
        is_periodic = settings.conditions != "penalty"  # The network is, so that no term need be.
        stated = [t for t in equation.terms if t.kind != "periodic" or not is_periodic]
        self.terms = trial.penalties if trial else stated
        for_weights, for_points = np.random.default_rng(settings.seed).spawn(2)
        self.points = self._draw(for_points)
        for term in self.terms:  # The network's inputs depend on what the terms return.
            here = self.points[term.name]
            check_shapes(term, scales.undifferentiated(equation, term, here, {}), len(here))
        self.network = _network(equation, settings)
        self.model = Model(equation.names, self.network, trial)
        guesses = np.array(list(equation.unknowns.values()), float)
        self.x0 = np.concatenate([self.network.initial(for_weights), guesses])
        if trial:
            _check_held(self.model, trial, equation)
        for term in self.terms:
            self.check(term, self.points[term.name])
        if equation.solution:  # A mistake in it should show now, not after training.
            self.exact(self.sample(32, 0))
        self._traceable = {t: can_trace(self.model, t, self.points[t.name]) for t in self.terms}
        self._loss = Loss(self.model, self._traceable, self.points)
        self._coarse = cache(partial(_with_exact, equation))

    @cached_property
    def units(self) -> Units:
        return measured_units(self.equation, self.model, self.x0, self.points)

    def value_and_grad(self, x: ArrayLike) -> tuple[float, Array]:
        x = self._parameters(x)
        value, gradient = self._loss.value_and_grad(x)
        if self.network.slopes:
            recovery, slopes = self.slope_recovery(x)
            gradient[self.network.weight_count : self.network.size] += slopes
            value += recovery
        return value, gradient

    def loss_parts(self, x: ArrayLike) -> dict[str, float]:
        """The weighted terms that add up to the loss: "residual", conditions, "slope recovery"."""
        x = self._parameters(x)
        recovery = {"slope recovery": self.slope_recovery(x)[0]} if self.network.slopes else {}
        return self._loss.parts(x) | recovery

    def sample(self, count: int, seed: Seed) -> Array:
        """Latin hypercube points inside the domain."""
        return sampling.latin_hypercube(self.equation.bounds, count, np.random.default_rng(seed))

    def with_points(self, points: ArrayLike | Mapping[str, ArrayLike]) -> "Problem":
        """The same problem on other interior points, or on other points for the named terms."""
        changes = points if isinstance(points, Mapping) else {"residual": points}
        other = self._copy()
        other.points = dict(self.points)
        for name, given in changes.items():
            if name not in self.points:
                raise ValueError(f"there is no term {name!r}; there are {', '.join(self.points)}")
            other.points[name] = self._points(given).copy()
        for term in self.terms:
            sampling.check_points(term, other.points[term.name])
            if term.name in changes:
                self.check(term, other.points[term.name])
        other._loss = Loss(self.model, self._traceable, other.points)
        return other

    def weighted(self, points: Mapping[str, Array], factors: Mapping[str, Array]) -> "Problem":
        """For the trainer: unchecked points, and for each term factors as (misfits, points)."""
        other = self._copy()
        other.points = dict(points)
        terms = {term.times(factors[term.name]): can for term, can in self._traceable.items()}
        other._loss = Loss(self.model, terms, points)
        return other

    def with_conditions(self, conditions: str) -> "Problem":
        """The same problem with its conditions held in another way, on the same points."""
        settings = replace(self._settings, conditions=conditions)
        other = Problem(self.equation, settings, self.settings["equation"])
        other.defaulted = self.defaulted
        return other.with_points(self.points) if other.terms == self.terms else other

    def redrawn(self, seed: Seed, interior: ArrayLike | None = None) -> "Problem":
        """The same problem with every point drawn afresh, or all but the given interior ones."""
        points: dict[str, Any] = self._draw(np.random.default_rng(seed))
        return self.with_points(points if interior is None else points | {"residual": interior})

    def predict(self, x: ArrayLike, points: ArrayLike) -> Array:
        """The fields, one in each column, at points whose columns are the domain's coordinates."""
        return self._in_chunks(partial(self.evaluate, self._parameters(x)), points)

    def evaluate(self, x: Any, points: ArrayLike, *names: str) -> Any:
        """A column for each field or derivative named. Autograd can differentiate it in x."""
        names = names or self.equation.names.fields
        for name in names:
            if not self.equation.names.derivative(name):
                raise self.equation.names.unknown_name(name, "evaluate")
        values = self.model.values(x, self._points(points), names)
        return anp.transpose(anp.array([values[name] for name in names]))

    def residual_size(self, x: ArrayLike, points: ArrayLike) -> Array:
        """The residual's Euclidean norm at each point."""
        squares = partial(squared_misfit, self.model, self.terms[0], self._parameters(x))
        return np.sqrt(self._in_chunks(squares, points))

    def is_pointwise(self, term: Term) -> bool:
        """A term that could not be compiled may take a mean over its points, which must be even."""
        return self._traceable[term]

    def misfits(self, x: Array, term: Term, points: Array) -> np.ndarray:
        """A row for each of the term's misfits, which may be complex or not finite."""

        def columns(some: Array) -> Array:
            return np.transpose(term.misfits(self.model.values(x, some, term.needs)))

        can_split = term.points is None and self.is_pointwise(term)
        with np.errstate(all="ignore"):
            return (self._in_chunks(columns, points) if can_split else columns(points)).T

    def check(self, term: Term, points: Array) -> None:
        """Name the mistake if a term has a wrong shape, or is not finite at these points."""
        try:
            check(self.model, term, self.x0, points)
        except NotFinite:  # A formula such as log u may be defined only near the field's values.
            check(self.model, term, self.units.parameters(self.units.start), points)

    def unknowns(self, x: ArrayLike) -> dict[str, float]:
        """The fitted coefficients."""
        values = self._parameters(x)[self.network.size :].tolist()
        return dict(zip(self.equation.unknowns, values, strict=True))

    def exact(self, points: ArrayLike) -> Array:
        """The exact solution, in the form that `predict` has."""
        return self._in_chunks(partial(accuracy.exact, self.equation), points)

    def errors(self, x: ArrayLike, coarse: bool = False) -> dict[str, float]:
        """Relative L2 errors on the equation's grid, or on 4,096 of its points if `coarse`.

        They are of each field and derived quantity. Without an exact solution there are none.
        """
        if self.equation.solution is None:
            return {}
        whole = ((points, self.exact(points)) for points in accuracy.whole_grid(self.equation))
        chunks = [self._coarse()] if coarse else whole
        return accuracy.relative_errors(self.equation, partial(self.predict, x), chunks)

    def __reduce__(self) -> tuple[Any, ...]:
        """Machine code cannot go to another process, so the problem is made again there."""
        return _made_again, (self.equation, self._settings, self.settings["equation"], self.points)

    def _copy(self) -> "Problem":
        other = object.__new__(Problem)
        vars(other).update(vars(self))
        return other

    def _draw(self, rng: np.random.Generator) -> dict[str, Array]:
        return sampling.draw(self.terms, self.equation.bounds, self._settings, rng)

    def slope_recovery(self, x: Array) -> tuple[float, Array]:
        value, gradient = self.network.slope_recovery(x[: self.network.size])
        return self._settings.slope_weight * float(value), self._settings.slope_weight * gradient

    def _parameters(self, x: ArrayLike) -> Array:
        array = np.ascontiguousarray(x, float)
        if array.shape != self.x0.shape:
            raise ValueError(f"x has shape {array.shape}, but {self.name} needs {self.x0.shape}")
        return array if array.flags.writeable else array.copy()  # Or Numba would compile again.

    def _points(self, points: ArrayLike) -> Array:
        array, coordinates = np.asarray(points, float), self.equation.coordinates
        if array.ndim < 2 and len(coordinates) in (1, array.size):
            array = array.reshape(-1, len(coordinates))
        if array.ndim != 2 or array.shape[1] != len(coordinates):
            raise ValueError(
                f"points have shape {array.shape}, but need a row for each point and the columns "
                + ", ".join(coordinates)
            )
        return array

    def _in_chunks(self, function: Callable[[Array], Array], points: ArrayLike) -> Array:
        points, step = self._points(points), accuracy.CHUNK
        first = function(points[:step])
        if len(points) <= step:
            return first
        result = np.empty((len(points), *first.shape[1:]), first.dtype)
        result[:step] = first
        for start in range(step, len(points), step):
            result[start : start + step] = function(points[start : start + step])
        return result


def _network(equation: Equation, settings: Settings) -> Network:
    periodic = frozenset(
        term.faces[0].axis
        for term in equation.terms
        if term.kind == "periodic" and settings.conditions != "penalty"
    )
    drift: tuple[tuple[int, int, float], ...] = ()
    if periodic and settings.conditions == "mixed" and TIME in equation.coordinates:
        # Seen from a frame that moves with it, a wave that laps the domain stands still.
        time, speeds = equation.coordinates.index(TIME), scales.measure(equation).drift
        if time not in periodic:
            drift = tuple((axis, time, speeds[axis]) for axis in sorted(periodic) if speeds[axis])
    shape = equation.names.output_count, settings.layers, settings.width
    layers = corners.find(equation) if settings.conditions == "mixed" else ()
    inputs = periodic, drift, layers
    return Network(equation.bounds, *shape, settings.activation, settings.slopes, *inputs)


def _made_again(
    equation: Equation, settings: Settings, source: str, points: Mapping[str, Array]
) -> Problem:
    return Problem(equation, settings, source).with_points(points)


def _with_exact(equation: Equation) -> tuple[Array, Array]:
    points = accuracy.coarse_grid(equation)
    return points, accuracy.exact(equation, points)


def _check_held(model: Model, trial: Trial, equation: Equation) -> None:
    """A can meet all conditions only if they agree with each other where their faces meet."""
    few = Settings(initial_points=64, boundary_points=256)
    points = sampling.draw(trial.held, equation.bounds, few, np.random.default_rng(0))
    for term in trial.held:
        here, guesses = points[term.name], equation.unknowns.values()
        nothing = dict.fromkeys(model.orders(term.needs), np.zeros(len(here)))
        with np.errstate(all="ignore"):
            values = model.assemble(
                [nothing] * equation.names.output_count, guesses, here, term.needs
            )
            miss = np.abs(term.misfits(values)).max()
        if np.isnan(miss):
            raise ValueError(f"{term.name!r} or another condition is NaN on its face")
        if miss > 1e-10 * max(1, *(np.abs(values[name]).max() for name in term.needs)):
            raise ValueError(
                f"a trial solution misses {term.name!r} by {miss:.2g}, because the conditions "
                'disagree where they meet. Make them agree, or use conditions="penalty"'
            )
