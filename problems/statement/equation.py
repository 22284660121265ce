"""How a PDE is stated. The shipped equations and a user's own use this alike."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from problems.statement.conditions import Condition, Term
from problems.statement.names import Formula, Names, components, formula, is_complex, within
from problems.statement.reference import Grid, grid_axes, tabulated
from qnopt.checks import number

MOST_COORDINATES = 4
_PROBES = 64  # Points at which the conditions are looked at for complex values.


@dataclass(eq=False, kw_only=True)
class Equation:
    """A PDE on a box. Every function in it asks for what it needs by its arguments' names.

    Attributes:
        domain: The coordinates and their bounds, in the order of points' columns. Time is "t".
        residual: Zero where the PDE holds. A system returns a tuple.
        conditions: `Initial`, `Dirichlet`, `Neumann`, `Periodic` and `Data` objects.
        fields: The names of the functions to find. A dict gives each as `float` or `complex`.
        unknowns: Coefficients to fit, with first guesses.
        exact: The solution, as a function or as values on the grid. It only measures errors.
        derived: More quantities to measure, as functions of the fields.
        grid: Where errors are measured: for each coordinate its values, or how many.
        slices: The values of t, or else of the last coordinate, at which figures cut the solution.
        defaults: Settings for `problems.get` that suit this equation.
        training: Settings for the training recipe that suit this equation.
        published: Errors reported elsewhere, to print beside ours.
    """

    domain: Mapping[str, Sequence[float]]
    residual: Callable[..., Any]
    conditions: Sequence[Condition] = ()
    fields: Sequence[str] | Mapping[str, type] = ("u",)
    unknowns: Mapping[str, float] = field(default_factory=dict)
    exact: Any = None
    derived: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    grid: Grid = ()
    slices: Sequence[float] = ()
    name: str = "equation"
    title: str = ""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    training: Mapping[str, Any] = field(default_factory=dict)
    published: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not 1 <= len(self.domain) <= MOST_COORDINATES:
            raise ValueError(
                f"the domain has {len(self.domain)} coordinates, not 1 to {MOST_COORDINATES}"
            )
        self.bounds = tuple(_interval(*item) for item in self.domain.items())
        if isinstance(self.fields, str):
            self.fields = self.fields.replace(",", " ").split()
        if not self.fields:
            raise ValueError("the equation has no fields")
        self.names = Names(tuple(self.domain), tuple(self.fields), tuple(self.unknowns))
        for name, guess in self.unknowns.items():
            if not math.isfinite(number(f"the first guess of {name}", guess)):
                raise ValueError(f"the first guess of {name} must be finite, not {guess}")
        self.terms = self._terms()
        self.names = replace(self.names, complex_fields=self._complex_fields())
        self.solution: Formula | None = None
        self.is_tabulated = not (
            self.exact is None or callable(self.exact) or np.isscalar(self.exact)
        )
        if self.is_tabulated:
            self.axes, self.solution = tabulated(self.exact, self.grid, self.names, self.bounds)
        else:
            self.axes = grid_axes(self.grid, self.coordinates, self.bounds)
            if self.exact is not None:
                self.solution = self._limited(self.exact, "exact", self.coordinates)
        known = (*self.coordinates, *self.fields)
        self.measures = {name: self._limited(f, name, known) for name, f in self.derived.items()}
        for name in self.unknowns:
            if not any(name in term.needs for term in self.terms):
                raise ValueError(f"nothing asks for the unknown {name}, so it cannot be fitted")

    @property
    def coordinates(self) -> tuple[str, ...]:
        return self.names.coordinates

    def _limited(self, function: Any, user: str, allowed: Sequence[str]) -> Formula:
        found = formula(function, self.names, user)
        for name in found.needs:
            if name not in allowed:
                raise ValueError(
                    f"{user} asks for {name}, but may ask only for {', '.join(allowed)}"
                )
        return found

    def _terms(self) -> list[Term]:
        residual = formula(self.residual, self.names, "the residual")
        if not any(map(self.names.derivative, residual.needs)):
            raise ValueError(
                f"the residual asks for no field; the fields are {', '.join(self.fields)}"
            )
        terms = [Term("residual", "interior", residual.needs, lambda v: components(residual(v)))]
        single = isinstance(self.conditions, Condition)
        for condition in [self.conditions] if single else self.conditions:
            if not isinstance(condition, Condition):
                raise ValueError(
                    f"{condition!r} is not Initial, Dirichlet, Neumann, Periodic or Data"
                )
            term = condition.term(self.names, residual)
            if term.points is not None:
                self._check_inside(term.points)
            while any(term.name == earlier.name for earlier in terms):
                term = replace(term, name=f"{term.name}'")
            terms.append(term)
        return terms

    def _check_inside(self, points: np.ndarray) -> None:
        for name, values, ends in zip(self.coordinates, points.T, self.bounds, strict=True):
            if len(outside := values[~within(values, ends)]):
                raise ValueError(
                    f"Data has {len(outside)} of {len(values)} points outside the domain {ends} "
                    f"of {name}, the first at {name} = {outside[0]:.6g}"
                )

    def _complex_fields(self) -> frozenset[str]:
        """Unless told, all fields are complex if real ones could not meet the equation.

        That is so if a condition has a complex value, or if a complex residual has a component for
        every field. One with fewer is taken to be written in pairs of real fields.
        """
        is_declared = isinstance(self.fields, Mapping)
        kinds = dict(self.fields) if isinstance(self.fields, Mapping) else {}
        for name, kind in kinds.items():
            if kind not in (float, complex):
                raise ValueError(f"the field {name} must be float or complex, not {kind!r}")
        residual, *conditions = self.terms
        given = {
            self.names.fields[found[0]]
            for term in conditions
            for key, misfit in zip(term.targets, self._probe(term), strict=False)
            if is_complex(misfit) and (found := self.names.derivative(key))
        }
        if is_declared:
            declared = frozenset(name for name, kind in kinds.items() if kind is complex)
            if real := given - declared:
                raise ValueError(f"{min(real)} is declared real, but has a complex condition")
            return declared
        misfits = self._probe(residual)
        if given or (len(misfits) >= len(self.fields) and any(map(is_complex, misfits))):
            return frozenset(self.fields)
        return frozenset()

    def _probe(self, term: Term) -> list[Any]:
        """The term's misfits, where they are finite, for random real fields."""
        rng, ends = np.random.default_rng(0), np.transpose(self.bounds)
        points = rng.uniform(ends[0], ends[1], (_PROBES, len(self.bounds)))
        for side, (axis, end) in enumerate(term.faces):
            points[side :: len(term.faces), axis] = ends[end, axis]
        points = points if term.points is None else term.points
        values: dict[str, Any] = {name: rng.uniform(0.1, 0.9, len(points)) for name in term.needs}
        values |= dict(zip(self.coordinates, points.T, strict=True)) | dict(self.unknowns)
        with np.errstate(all="ignore"):
            misfits = term.misfits(values)
        return [np.nan_to_num(misfit, posinf=0, neginf=0) for misfit in misfits]


def _interval(name: str, bounds: Sequence[float]) -> tuple[float, float]:
    if np.shape(bounds) != (2,) or not -np.inf < bounds[0] < bounds[1] < np.inf:
        raise ValueError(f"{name} needs finite bounds (low, high) with low < high, not {bounds}")
    return float(bounds[0]), float(bounds[1])
