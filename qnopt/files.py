"""Files that survive a crash, and archives of arrays that need no pickle."""

import errno
import os
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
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


def real_path(path: str | os.PathLike[str]) -> Path:
    """The file that a path names, whatever links lead to it or the working folder becomes."""
    return Path(os.path.realpath(os.path.expanduser(path)))


@contextmanager
def whole_file(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a file to write. Whatever happens, the one at `path` is whole: the old or the new.

    The draft has a fixed name, so that killed runs leave no pile of them. Writers that may meet
    at one path must hold `exclusive(path)`.
    """
    path = real_path(path)
    draft = path.with_name(path.name + ".partial")
    with _naming(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                if path.exists():
                    with suppress(OSError):  # Some file systems have no permissions.
                        shutil.copymode(path, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def exclusive(path: str | os.PathLike[str]) -> Iterator[None]:
    """Keep other runs from a file, or refuse if one has it. A killed run's lock ends with it."""
    from filelock import FileLock, Timeout

    path = real_path(path)
    lock_path = path.with_name(path.name + ".lock")
    with _naming(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(lock_path).acquire(blocking=False)
        except Timeout:
            message = "Another run is using this file. Give each run its own path"
            raise BlockingIOError(errno.EAGAIN, message) from None
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):
                lock_path.unlink()


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Put the path in an error from the system, which has none for a full disk."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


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
