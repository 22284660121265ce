"""The lines and planes through a domain of one to four coordinates that the figures show."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from problems import accuracy
from problems.arrays import Array
from problems.problem import Problem
from problems.statement.conditions import TIME
from problems.statement.equation import Equation


class Cut(NamedTuple):
    """Some coordinates run over the domain, and the others are held."""

    running: dict[str, Array]
    held: dict[str, float]

    def points(self, equation: Equation) -> Array:
        grids = dict(zip(self.running, np.meshgrid(*self.running.values()), strict=True))
        columns = np.broadcast_arrays(*((grids | self.held)[c] for c in equation.coordinates))
        return np.column_stack([column.ravel() for column in columns])

    @property
    def label(self) -> str:
        return ", ".join(f"{name} = {value:.4g}" for name, value in self.held.items())


class Values(NamedTuple):
    """Each field and derived quantity on a cut. Without an exact solution, `exact` is empty."""

    network: dict[str, Array]
    exact: dict[str, Array]
    residual: Array

    def misses(self) -> dict[str, Array]:
        return {name: np.abs(self.network[name] - wanted) for name, wanted in self.exact.items()}


def values(problem: Problem, x: Array, cut: Cut) -> Values:
    equation, points = problem.equation, cut.points(problem.equation)
    with np.errstate(all="ignore"):  # A cut reaches the faces, where a formula may be singular.
        network = accuracy.quantities(equation, points, problem.predict(x, points))
        exact = equation.solution and accuracy.quantities(equation, points, problem.exact(points))
        return Values(_real(network), _real(exact or {}), problem.residual_size(x, points))


def _real(quantities: Mapping[str, Array]) -> dict[str, Array]:
    """A complex quantity is shown as its two parts and its modulus."""
    shown: dict[str, Array] = {}
    for name, q in quantities.items():
        parts = {f"Re {name}": q.real, f"Im {name}": q.imag, f"|{name}|": np.abs(q)}
        shown |= parts if np.iscomplexobj(q) else {name: q}
    return shown


def plane(equation: Equation, count: int) -> Cut:
    """Time and space where that is the whole domain; else two of space, at the last time."""
    ordered = _time_last(equation)
    if ordered[1] == TIME:
        return _cut(equation, [TIME, ordered[0]], count, {})
    return _cut(equation, ordered[:2], count, {TIME: equation.domain.get(TIME, [0])[-1]})


def lines(equation: Equation, count: int) -> list[Cut]:
    """Along the first coordinate of space, at a few values of the time or the last coordinate."""
    first, *others = _time_last(equation)
    if not others:
        return [_cut(equation, [first], count, {})]
    last = others[-1]
    shares = (1 / 3, 2 / 3, 1) if last == TIME else (0.25, 0.5, 0.75)
    places = list(equation.slices) or [_at(equation, last, share) for share in shares]
    return [_cut(equation, [first], count, {last: place}) for place in places]


def moments(equation: Equation, count: int) -> Cut:
    """One place, at evenly spaced times."""
    return _cut(equation, [TIME], count, {})


def _cut(equation: Equation, running: list[str], count: int, held: Mapping[str, float]) -> Cut:
    """The rest are held off centre, because a symmetric solution often vanishes there."""
    rest = [name for name in equation.coordinates if name not in running]
    along = {
        name: np.linspace(_at(equation, name, 0), _at(equation, name, 1), count) for name in running
    }
    fixed = {name: held.get(name, _at(equation, name, 0.6)) for name in rest}
    if equation.is_tabulated:  # Between the grid's points the error would be the interpolation's.
        along = {name: _nearest(equation, name, values) for name, values in along.items()}
        fixed = {name: float(_nearest(equation, name, value)) for name, value in fixed.items()}
    return Cut(along, fixed)


def _nearest(equation: Equation, name: str, values: Array | float) -> Array:
    axis = np.sort(equation.axes[equation.coordinates.index(name)])
    return axis[np.searchsorted((axis[1:] + axis[:-1]) / 2, values)]


def _at(equation: Equation, name: str, share: float) -> float:
    low, high = equation.domain[name]
    return low + share * (high - low)


def _time_last(equation: Equation) -> list[str]:
    return sorted(equation.coordinates, key=lambda name: name == TIME)
