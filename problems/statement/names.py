"""The names by which a user's functions ask for coordinates, fields, derivatives and unknowns."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from problems.taylor import Order

HIGHEST_ORDER = 4
SINGLE_ROUNDING = 2.0**-23  # A bound that was stored as float32 may be this much off.
NEGLIGIBLE_PART = 1e-12  # An imaginary part below this share is rounding, as from an FFT.


@dataclass(frozen=True)
class Names:
    coordinates: tuple[str, ...]
    fields: tuple[str, ...]
    unknowns: tuple[str, ...]
    complex_fields: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        names = [*self.coordinates, *self.fields, *self.unknowns]
        for name in names:
            if not (isinstance(name, str) and name.isidentifier()):
                raise ValueError(f"{name!r} cannot be a function's argument, so it is no name")
            if names.count(name) > 1:
                raise ValueError(f"the name {name!r} is used twice")

    @cached_property
    def outputs(self) -> tuple[range, ...]:
        """For each field, its outputs of the network: one, or a real and an imaginary part."""
        counts = (2 if name in self.complex_fields else 1 for name in self.fields)
        return tuple(range(*ends) for ends in pairwise(accumulate(counts, initial=0)))

    @property
    def output_count(self) -> int:
        return self.outputs[-1].stop

    def axis(self, coordinate: str, user: str) -> int:
        if coordinate not in self.coordinates:
            known = ", ".join(self.coordinates)
            raise ValueError(f"{user} needs a coordinate {coordinate!r}; the domain has {known}")
        return self.coordinates.index(coordinate)

    def derivative(self, name: str) -> tuple[int, Order] | None:
        """The field and order that a name such as u, u_xxt or u_x1_x2 stands for, if any."""
        if name in self.coordinates or name in self.unknowns:
            return None
        if name in self.fields:
            return self.fields.index(name), (0,) * len(self.coordinates)
        coordinate = _either(self.coordinates)
        found = re.fullmatch(f"({_either(self.fields)})_((?:_?(?:{coordinate}))+)", name)
        if found is None:
            return None
        steps = re.findall(coordinate, found[2])
        if len(steps) > HIGHEST_ORDER:
            raise ValueError(f"{name} is of order {len(steps)}; the highest is {HIGHEST_ORDER}")
        return self.fields.index(found[1]), tuple(map(steps.count, self.coordinates))

    def knows(self, name: str) -> bool:
        return name in self.coordinates or name in self.unknowns or bool(self.derivative(name))

    def unknown_name(self, name: str, user: str) -> ValueError:
        example = f"{self.fields[0]}_{self.coordinates[0] * 2}"
        kind = "derivative" if name.startswith(tuple(f"{f}_" for f in self.fields)) else "name"
        return ValueError(
            f"{user} asks for the unknown {kind} {name!r}. It may ask for "
            f"{', '.join(self.coordinates + self.fields + self.unknowns)} "
            f"and derivatives such as {example}"
        )


def _either(names: Sequence[str]) -> str:
    return "|".join(sorted(names, key=len, reverse=True))


@dataclass(frozen=True)
class Formula:
    """A user's function, and the names that it takes."""

    function: Callable[..., Any]
    needs: tuple[str, ...]

    def __call__(self, values: Mapping[str, Any]) -> Any:
        return self.function(**{name: values[name] for name in self.needs})


def formula(function: Any, names: Names, user: str) -> Formula:
    """Read a function's arguments. A number stands for a constant function."""
    if not callable(function):
        if np.ndim(function) or np.asarray(function).dtype.kind not in "iufc":
            raise ValueError(f"{user} must be a function or a number, not {function!r:.60}")
        constant = complex(function) if np.iscomplexobj(function) else float(function)
        return Formula(lambda: constant, ())
    if isinstance(function, np.ufunc) or any(
        parameter.kind in (parameter.VAR_POSITIONAL, parameter.POSITIONAL_ONLY)
        for parameter in inspect.signature(function).parameters.values()
    ):
        raise ValueError(f"{user} must name its arguments, as in `lambda x: np.sin(x)`")
    needs = []
    for name, parameter in inspect.signature(function).parameters.items():
        if names.knows(name):
            needs.append(name)
        elif parameter.default is parameter.empty and parameter.kind != parameter.VAR_KEYWORD:
            raise names.unknown_name(name, user)
    return Formula(function, tuple(needs))


def within(values: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    slack = SINGLE_ROUNDING * max(map(abs, ends))
    return (ends[0] - slack <= values) & (values <= ends[1] + slack)


def is_complex(values: Any) -> bool:
    if not np.iscomplexobj(values):
        return False
    return bool(np.abs(np.imag(values)).max() > NEGLIGIBLE_PART * np.abs(values).max())


def components(result: Any) -> list[Any]:
    """What a function returned, as a list with one entry for each equation or field."""
    if isinstance(result, list | tuple):
        return list(result)
    is_stack = getattr(result, "ndim", 0) == 2 and len(result) < result.shape[1]
    return list(result) if is_stack or getattr(result, "dtype", None) == "O" else [result]
