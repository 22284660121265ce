"""Methods and problems that a user keeps in a Python file."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from problems.user_files import run_file

_FILE_AND_VARIABLE = re.compile(r"(.*\.py)(?::(\w+))?", re.IGNORECASE)


@dataclass(frozen=True)
class FileVariable:
    """Where an object was found. Unpickling this gives the object, by running the file again."""

    file: Path
    name: str
    index: int | None = None  # Its position, if the variable is a list.

    def __reduce__(self) -> tuple[Any, ...]:
        return _value_of, (self.file, self.name, self.index)


def names_a_file(text: str) -> bool:
    return bool(_FILE_AND_VARIABLE.fullmatch(text))


def defined_in(
    text: str, wanted: Callable[[Any], bool], what: str
) -> list[tuple[Any, FileVariable]]:
    """The wanted objects that "file.py" holds in variables or lists, or "file.py:name" in one."""
    path, chosen = _FILE_AND_VARIABLE.findall(text)[0]
    file = Path(path).expanduser().resolve()
    variables = run_file(path)
    if chosen and chosen not in variables:
        raise ValueError(f"{path} defines no {chosen!r}.")
    found: dict[int, tuple[Any, FileVariable]] = {}
    for name in [chosen] if chosen else variables:
        value = variables[name]
        members = enumerate(value) if isinstance(value, list | tuple) else [(None, value)]
        for index, item in members:
            if chosen or wanted(item):
                found.setdefault(id(item), (item, FileVariable(file, name, index)))
    if not found:
        raise ValueError(f"{path} assigns no {what} to a variable.")
    return list(found.values())


@cache
def _value_of(file: Path, name: str, index: int | None) -> Any:
    value = run_file(file)[name]
    return value if index is None else value[index]
