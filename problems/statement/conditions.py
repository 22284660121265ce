"""Initial and boundary conditions and measurements, and the terms of the loss that they become."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle
from typing import Any, NamedTuple

import autograd.numpy as anp
import numpy as np

from problems.arrays import Array
from problems.compiler import Node, partner
from problems.statement.names import Formula, Names, formula
from qnopt.checks import choice, number

TIME = "t"
_SIDES = {"lower": (0,), "upper": (1,), "both": (0, 1)}


class Face(NamedTuple):
    axis: int
    end: int  # 0 for the lower bound, 1 for the upper.


@dataclass(frozen=True, eq=False)
class Term:
    """`weight` times the mean, over some points, of the misfits' squares."""

    name: str
    kind: str  # Where the points lie: "interior", "initial", "boundary", "periodic" or "data".
    needs: tuple[str, ...]
    misfits: Callable[[Mapping[str, Any]], Sequence[Any]]  # From the values of the names it needs.
    weight: float = 1.0
    faces: tuple[Face, ...] = ()
    targets: Mapping[str, Formula] = field(default_factory=dict)  # What each name must equal.
    points: Array | None = None  # For "data"; the others' points are drawn.

    def times(self, factors: Iterable[Any]) -> "Term":
        """The term with each misfit multiplied by a number, or by one for each point.

        A single factor serves for all misfits.
        """

        def misfits(values: Mapping[str, Any]) -> list[Any]:
            return [a * b for a, b in zip(self.misfits(values), cycle(factors))]

        return replace(self, misfits=misfits)


def matching(name: str, kind: str, targets: Mapping[str, Formula], **details: Any) -> Term:
    """The term which says that fields or derivatives equal their targets."""

    def misfits(values: Mapping[str, Any]) -> list[Any]:
        found = []
        for key, target in targets.items():
            wanted = target(values)
            is_traced = isinstance(values[key], Node)  # Then it has passed this check on numbers.
            if not is_traced and anp.shape(wanted) not in ((), anp.shape(values[key])):
                raise ValueError(
                    f"{key} in {name!r} has the wrong shape {anp.shape(wanted)}: give one number, "
                    "or one for each point"
                )
            found.append(values[key] - wanted)
        return found

    needs = dict.fromkeys([*targets, *(need for t in targets.values() for need in t.needs)])
    return Term(name, kind, tuple(needs), misfits, targets=targets, **details)


class Condition:
    """Keywords name fields or derivatives, and give their values as numbers or functions."""

    def __init__(self, *, weight: float = 1.0, **values: Any) -> None:
        self.weight, self.values = number("a condition's weight", weight), values
        if not 0 < self.weight < np.inf:
            raise ValueError(f"a condition's weight must be positive and finite, not {weight}")

    def term(self, names: Names, residual: Formula) -> Term:
        raise NotImplementedError

    def _targets(self, names: Names, values: Mapping[str, Any]) -> dict[str, Formula]:
        title = type(self).__name__
        if not values:
            raise ValueError(f"{title} gives no values; name a field, as in {names.fields[0]}=0")
        for key in values:
            if not names.derivative(key):
                raise names.unknown_name(key, title)
        return {key: formula(value, names, f"{key} in {title}") for key, value in values.items()}


class Initial(Condition):
    """Values at the start of t: `Initial(u=lambda x: np.sin(x), u_t=0)`."""

    def term(self, names: Names, residual: Formula) -> Term:
        faces = (Face(names.axis(TIME, "Initial"), 0),)
        targets = self._targets(names, self.values)
        return matching("initial", "initial", targets, weight=self.weight, faces=faces)


class _Boundary(Condition):
    def __init__(self, coordinate: str, /, side: str = "both", **values: Any) -> None:
        super().__init__(**values)
        self.coordinate, self.side = coordinate, choice("side", side, _SIDES)

    def term(self, names: Names, residual: Formula) -> Term:
        title = type(self).__name__
        faces = tuple(Face(names.axis(self.coordinate, title), end) for end in _SIDES[self.side])
        targets = self._targets(names, self.values)
        for key in targets:
            if isinstance(self, Neumann) and key in names.fields:
                raise ValueError(f"Neumann takes derivatives: write {key}_{self.coordinate}=...")
        name = f"{title.lower()} {self.coordinate} {self.side}".removesuffix(" both")
        return matching(name, "boundary", targets, weight=self.weight, faces=faces)


class Dirichlet(_Boundary):
    """Values at a coordinate's "lower" end, its "upper" end or both: `Dirichlet("x", u=0)`."""


class Neumann(_Boundary):
    """Derivatives at a coordinate's ends: `Neumann("x", side="upper", u_x=lambda t: t)`.

    They are along the coordinate, not the outward normal. A value may depend on the fields, which
    gives a Robin condition.
    """


class Periodic(Condition):
    """Every field repeats along a coordinate: `Periodic("x")`."""

    def __init__(self, coordinate: str, /, *, weight: float = 1.0) -> None:
        super().__init__(weight=weight)
        self.coordinate = coordinate

    def term(self, names: Names, residual: Formula) -> Term:
        """Match the derivatives below each field's highest in the residual."""
        axis = names.axis(self.coordinate, "Periodic")
        asked = [found for found in map(names.derivative, residual.needs) if found]
        needs = tuple(
            name + f"_{self.coordinate}" * count
            for index, name in enumerate(names.fields)
            for count in range(max([1, *(order[axis] for f, order in asked if f == index)]))
        )

        def jumps(values: Mapping[str, Any]) -> list[Any]:
            return [values[name] - partner(values[name]) for name in needs]

        faces = Face(axis, 0), Face(axis, 1)
        return Term(f"periodic {self.coordinate}", "periodic", needs, jumps, self.weight, faces)


class Data(Condition):
    """Measurements, as an array for each coordinate and measured field: `Data(x=…, t=…, u=…)`.

    Masked readings are left out.
    """

    def term(self, names: Names, residual: Formula) -> Term:
        missing = [name for name in names.coordinates if name not in self.values]
        if missing:
            raise ValueError(f"Data lacks the coordinate {missing[0]}")
        columns = _columns(self.values)
        places = np.ma.column_stack([columns.pop(name) for name in names.coordinates])
        if np.iscomplexobj(places):
            raise ValueError("Data has a complex coordinate")
        is_read = np.any([~column.mask for column in columns.values()], axis=0)
        used = is_read & ~np.ma.getmaskarray(places).any(axis=1)
        readings = {key: _constant(column[used].filled(0)) for key, column in columns.items()}
        targets = self._targets(names, readings)
        if not used.any():
            raise ValueError("Data has only masked readings")
        term = matching("data", "data", targets, weight=self.weight, points=places.data[used])
        presence = [1.0 - column.mask[used] for column in columns.values()]
        return term if np.all(presence) else term.times(presence)


def _columns(values: Mapping[str, Any]) -> dict[str, Any]:
    """A column and a row of one length are the same measurements, not a table of all pairs."""
    arrays = {key: np.ma.array(value).ravel() for key, value in values.items()}
    count, columns = max(map(len, arrays.values())), {}
    for key, array in arrays.items():
        if len(array) not in (1, count) or not len(array):
            raise ValueError(f"Data has {len(array)} values of {key} for {count} points")
        numbers = array.filled(0).astype(complex if np.iscomplexobj(array) else float)
        if not np.isfinite(numbers).all():
            raise ValueError(f"Data has a NaN or infinite value of {key}; mask it to leave it out")
        mask = np.resize(np.ma.getmaskarray(array), count)
        columns[key] = np.ma.array(np.resize(numbers, count), mask=mask, shrink=False)
    return columns


def _constant(column: Array) -> Callable[[], Array]:
    return lambda: column
