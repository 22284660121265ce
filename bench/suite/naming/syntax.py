"""What the names of problems and of methods share: lists, options after colons, and errors."""

import ast
import os
import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Any


def items(given: Any) -> Iterator[Any]:
    """One item or several, where a string may hold several names between commas."""
    for item in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
        if isinstance(item, str) and not os.path.isfile(item):
            yield from filter(None, map(str.strip, item.split(",")))
        else:
            yield item


def split_options(item: Any, expected: str) -> tuple[str, dict[str, Any]]:
    """Read "name:option=value:option=value"."""
    if not isinstance(item, str | os.PathLike):
        raise ValueError(f"Expected a name, a Python file or {expected}, not {item!r}.")
    name, *words = re.split(r":(\w+)=", os.fspath(item))
    return name, {k.lower(): _literal(v) for k, v in zip(words[::2], words[1::2], strict=True)}


def _literal(text: str) -> Any:
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
    return value if isinstance(value, int | float | str | None) else text


def with_options(name: str, options: dict[str, Any]) -> str:
    return name + "".join(f":{option}={value}" for option, value in sorted(options.items()))


def normalized(name: str) -> str:
    return name.lower().replace("_", "-")


def distinct(specs: Iterable[Any], what: str) -> list[Any]:
    """Each once. A name must stand for one thing, since it labels the results."""
    named: dict[str, Any] = {}
    for spec in specs:
        if named.setdefault(spec.name, spec) != spec:
            raise ValueError(f"Two different {what} are called {spec.name!r}. Rename one.")
    if not named:
        raise ValueError(f"There are no {what} to run.")
    return list(named.values())


def unknown(what: str, name: str, known: list[str]) -> ValueError:
    nearest = get_close_matches(name.lower(), known, n=1)
    advice = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from {', '.join(known)}."
    return ValueError(f"Unknown {what} {name!r}. {advice}")
