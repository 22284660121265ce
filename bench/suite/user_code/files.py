"""Methods and problems that a user keeps in a Python file."""

import runpy
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Place:
    """Where an object was found. Unpickling it gives the object, by running the file again."""

    file: Path
    kinds: tuple[type, ...]
    index: int

    def __reduce__(self) -> tuple[Any, ...]:
        return _object_at, (self.file, self.kinds, self.index)


def defined_in(path: str | Path, *kinds: type) -> list[tuple[Any, Place]]:
    """The objects of these kinds that the file holds in its variables, alone or in lists."""
    file = Path(path).expanduser().resolve()
    if not file.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    if str(file.parent) not in sys.path:  # As for a script, so that it can import its neighbours.
        sys.path.append(str(file.parent))
    try:
        variables = runpy.run_path(str(file))
    except Exception as error:
        raise ValueError(f"{path} raised {type(error).__name__}: {error}") from error
    lists = (v if isinstance(v, list | tuple) else [v] for v in variables.values())
    found = {id(item): item for items in lists for item in items if isinstance(item, kinds)}
    if not found:
        raise ValueError(f"{path} assigns no {kinds[0].__name__} to a variable.")
    return [(item, Place(file, kinds, index)) for index, item in enumerate(found.values())]


@cache
def _object_at(file: Path, kinds: tuple[type, ...], index: int) -> Any:
    return defined_in(file, *kinds)[index][0]
