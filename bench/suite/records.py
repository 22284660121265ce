"""One JSON file for each finished run, named by a digest of its settings."""

import json
import os
import warnings
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from bench.suite.measuring.jobs import Job
from qnopt.files import whole_file

FORMAT, VERSION = "qnopt bench record", 2
# Spelt out, so that renaming a field of `Record` cannot change the format unnoticed.
_KEYS = (
    *("settings", "outcome", "message", "traceback", "hardware", "finished"),
    *("variables", "constraints", "start", "goal", "floor", "loss", "local_minimum", "error"),
    *("evaluations", "iterations", "seconds", "compile_seconds", "trace"),
)
_NEW_IN_VERSION_2 = {"constraints": 0, "local_minimum": None}


@dataclass
class Record:
    """docs/benchmarks.md describes each field."""

    settings: dict[str, Any]
    outcome: str  # "stopped", "budget", "timeout" or "error".
    message: str
    traceback: str | None = None
    hardware: dict[str, Any] = field(default_factory=dict)
    finished: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    variables: int | None = None
    constraints: int | None = None
    start: float | None = None
    goal: float | None = None
    floor: float | None = None
    loss: float | None = None
    local_minimum: float | None = None
    error: float | None = None
    evaluations: int | None = None
    iterations: int | None = None
    seconds: float | None = None
    compile_seconds: float = 0.0
    trace: list[Any] = field(default_factory=list, repr=False)

    @property
    def failed(self) -> bool:
        return self.outcome in ("timeout", "error")


def read_record(path: str | os.PathLike[str]) -> Record:
    """The record in a file of any version so far. One that lacks a key is refused."""
    try:
        stored = json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is damaged, or is not a {FORMAT}: {error}") from error
    if not (isinstance(stored, dict) and stored.get("format") == FORMAT and "version" in stored):
        raise ValueError(f"{path} is not a {FORMAT}.")
    if stored["version"] == 1:
        stored |= _NEW_IN_VERSION_2
    elif stored["version"] != VERSION:
        raise ValueError(f"{path} has version {stored['version']}: it needs a newer qnopt.")
    if missing := [key for key in _KEYS if key not in stored]:
        raise ValueError(f"{path} lacks {', '.join(map(repr, missing))}.")
    return Record(**{key: stored[key] for key in _KEYS})


class RecordFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def load(self, job: Job) -> Record | None:
        """None where the job has yet to be run, or its file is not a whole record of it."""
        try:
            record = read_record(self._path(job))
        except FileNotFoundError:
            return None
        except ValueError as error:
            warnings.warn(f"A run will be repeated, because {error}", stacklevel=3)
            return None
        return record if record.settings == job.settings else None

    def save(self, job: Job, record: Record) -> None:
        stored = {"format": FORMAT, "version": VERSION} | {k: getattr(record, k) for k in _KEYS}
        with whole_file(self._path(job)) as file:
            file.write(json.dumps(stored).encode())

    def _path(self, job: Job) -> Path:
        return self.folder / f"{job.key}.json"
