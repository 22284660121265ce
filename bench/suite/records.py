"""One JSON file for each finished run, named by a digest of its settings."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from bench.suite.measuring.jobs import Job
from qnopt.files import whole_file

FORMAT = {"format": "qnopt bench record", "version": 1}


@dataclass
class Record:
    """docs/benchmarks.md describes each field."""

    settings: dict[str, Any]
    outcome: str  # "stopped", "budget", "timeout" or "error".
    message: str
    hardware: dict[str, Any] = field(default_factory=dict)
    finished: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    variables: int | None = None
    start: float | None = None
    goal: float | None = None
    floor: float | None = None
    loss: float | None = None
    error: float | None = None
    evaluations: int | None = None
    iterations: int | None = None
    seconds: float | None = None
    compile_seconds: float = 0.0
    traceback: str | None = None
    trace: list[Any] = field(default_factory=list, repr=False)

    @property
    def failed(self) -> bool:
        return self.outcome in ("timeout", "error")


class Records:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def load(self, job: Job) -> Record | None:
        """None where the job has yet to be run, or its file is not a whole record of it."""
        try:
            fields = json.loads(self._path(job).read_bytes())
            form = {name: fields.pop(name) for name in FORMAT}
            record = Record(**fields)
        except (FileNotFoundError, ValueError, TypeError, KeyError, AttributeError):
            return None
        return record if form == FORMAT and record.settings == job.settings else None

    def save(self, job: Job, record: Record) -> None:
        with whole_file(self._path(job)) as file:
            file.write(json.dumps(FORMAT | vars(record)).encode())

    def _path(self, job: Job) -> Path:
        return self.folder / f"{job.key}.json"
