"""How a PDE is stated. The shipped equations and a user's own use this alike."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from problems.statement.conditions import Condition, Term
from problems.statement.names import Formula, Names, components, formula

MOST_COORDINATES = 4
_DEFAULT_GRIDS = {1: 2001, 2: 301, 3: 51, 4: 21}


@dataclass(eq=False, kw_only=True)
class Equation:
    """A PDE on a box. Every function in it asks for what it needs by its arguments' names.

    Attributes:
        domain: The coordinates and their bounds, in the order of points' columns. Time is "t".
        residual: Zero where the PDE holds. A system returns a tuple.
        conditions: `Initial`, `Dirichlet`, `Neumann`, `Periodic` and `Data` objects.
        fields: The names of the functions to find.
        unknowns: Coefficients to fit, with first guesses.
        exact: The solution, from the coordinates. It only ever measures errors.
        derived: More quantities to measure, as functions of the fields.
        grid: For each coordinate, how many evenly spaced values the errors are measured at.
        slices: The values of t, or else of the last coordinate, at which figures cut the solution.
        defaults: Settings for `problems.get` that suit this equation.
        training: Settings for the training recipe that suit this equation.
        published: Errors reported elsewhere, to print beside ours.
    """

    domain: Mapping[str, Sequence[float]]
    residual: Callable[..., Any]
    conditions: Sequence[Condition] = ()
    fields: Sequence[str] = ("u",)
    unknowns: Mapping[str, float] = field(default_factory=dict)
    exact: Callable[..., Any] | None = None
    derived: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    grid: Sequence[int] = ()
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
        self.grid = tuple(self.grid) or (_DEFAULT_GRIDS[len(self.domain)],) * len(self.domain)
        if len(self.grid) != len(self.domain) or min(self.grid) < 1:
            raise ValueError(f"grid needs a positive count for each coordinate, not {self.grid}")
        self.terms = self._terms()
        self.solution = self._limited(self.exact, "exact", self.coordinates) if self.exact else None
        known = (*self.coordinates, *self.fields)
        self.measures = {name: self._limited(f, name, known) for name, f in self.derived.items()}
        for name, guess in self.unknowns.items():
            if np.ndim(guess) or not math.isfinite(guess):
                raise ValueError(f"the first guess of {name} must be a finite number, not {guess}")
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
            while any(term.name == earlier.name for earlier in terms):
                term = replace(term, name=f"{term.name}'")
            terms.append(term)
        return terms


def _interval(name: str, bounds: Sequence[float]) -> tuple[float, float]:
    if np.shape(bounds) != (2,) or not -np.inf < bounds[0] < bounds[1] < np.inf:
        raise ValueError(f"{name} needs finite bounds (low, high) with low < high, not {bounds}")
    return float(bounds[0]), float(bounds[1])
