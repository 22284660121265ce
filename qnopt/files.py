"""Archives of arrays that survive a crash and need no pickle."""

import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np


class Archive(dict[str, Any]):
    """Stored entries by name. Asking for one that is missing refuses the file."""

    def __init__(self, entries: Mapping[str, Any], title: str) -> None:
        super().__init__(entries)
        self._title = title

    def __missing__(self, name: str) -> Any:
        raise ValueError(f"{self._title} is damaged: it lacks {name!r}.")

    def under(self, prefix: str) -> "Archive":
        """The entries whose names have a prefix, without it."""
        names = (name for name in self if name.startswith(prefix))
        return Archive({name.removeprefix(prefix): self[name] for name in names}, self._title)


@contextmanager
def whole_file(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a file to write. Whatever happens, the one at `path` is whole: the old or the new."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    with partial.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def save_arrays(path: str | os.PathLike[str], arrays: Mapping[str, Any]) -> None:
    with whole_file(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def load_arrays(path: str | os.PathLike[str], form: str, version: int) -> Archive:
    """Read an archive whose "format" entry is `form` and whose "version" is at most `version`."""
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as archive:
                arrays = dict(archive)
        except (zipfile.BadZipFile, ValueError, EOFError, OSError, NotImplementedError) as error:
            raise ValueError(f"{path} is damaged, or is not a {form}: {error}") from error
    if str(arrays.get("format")) != form or "version" not in arrays:
        raise ValueError(f"{path} is not a {form}.")
    if arrays["version"] > version:
        raise ValueError(
            f"{path} is a {form} of version {arrays['version']}: it needs a newer qnopt."
        )
    return Archive(arrays, f"The {form} {path}")
