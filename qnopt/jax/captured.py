"""The numbers that a loss reaches through names and attributes rather than its arguments.

Compilation freezes them, so a loop that rebinds one must not be given the old program.
"""

import inspect
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import CodeType
from typing import Any

import jax

from qnopt.jax.pytrees import ARRAYS

_DEPTH = 5


class _Identity:
    """Equal only for the very same object, which it keeps alive."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __hash__(self) -> int:
        return id(self._value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other._value is self._value


def captured(values: Iterable[Any]) -> Iterator[float | _Identity]:
    """Follows only the functions of the module that the first one is in, not a library's."""
    seen: set[int] = set()
    home = None
    for _ in range(_DEPTH):
        deeper: list[Any] = []
        for value in values:
            if id(value) in seen or isinstance(value, jax.core.Tracer):
                continue
            if isinstance(value, float):
                yield value
            elif isinstance(value, ARRAYS):
                yield _Identity(value)
            elif not inspect.isfunction(value):
                seen.add(id(value))
                deeper += _held_by(value)
            elif (home := home or value.__module__) == value.__module__:
                seen.add(id(value))
                deeper += _named_in(value)
        values = deeper


def _held_by(value: Any) -> Iterable[Any]:
    if isinstance(value, dict | list | tuple):
        return value.values() if isinstance(value, dict) else value
    if inspect.ismethod(value):
        return value.__func__, value.__self__
    if inspect.ismodule(value) or inspect.isclass(value):
        return ()
    return getattr(value, "__dict__", {}).values()


def _named_in(function: Any) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The name is not bound yet.
            yield cell.cell_contents
    codes = [function.__code__]
    for code in codes:
        yield from map(function.__globals__.get, code.co_names)
        codes += (inner for inner in code.co_consts if isinstance(inner, CodeType))
