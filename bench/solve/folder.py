"""A run's folder, which holds one run and is never taken over by another unasked."""

import itertools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from problems import Problem, figures, save_weights
from problems.training import AnotherRun, Result
from qnopt.files import whole_file

CHECKPOINT, RESULT, WEIGHTS, HISTORY = "checkpoint.npz", "result.json", "weights.npz", "history.csv"
FORMAT = {"format": "qnopt solve result", "version": 1}
_FIGURES = tuple(f"{name}.png" for name in figures.NAMES)


def candidates(given: Path | None, name: str) -> Iterator[Path]:
    if given:
        yield given.expanduser()
        return
    for number in itertools.count(1):
        yield Path("results", f"{name}-{number}" if number > 1 else name)


def contents(folder: Path) -> list[str]:
    names = RESULT, WEIGHTS, HISTORY, *_FIGURES, CHECKPOINT
    return [name for name in names if (folder / name).exists()]


@contextmanager
def locked(folder: Path, wait: bool = False) -> Iterator[None]:
    """Keep other processes out. The system lifts the lock even if this one is killed."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=wait)
    except Timeout:
        raise AnotherRun(f"{folder} is in use by another run") from None
    with lock:
        yield


@contextmanager
def claimed(folder: Path, overwrite: bool) -> Iterator[None]:
    """Whether a checkpoint there is this run's is for `train` to say."""
    with locked(folder):
        found = contents(folder)
        if found and CHECKPOINT not in found and not overwrite:
            raise AnotherRun(f"{folder} holds {found[0]}, but no checkpoint to go on from")
        yield


def clear(folder: Path) -> None:
    for name in contents(folder):
        (folder / name).unlink()


def write(folder: Path, problem: Problem, result: Result, summary: dict[str, Any]) -> None:
    """The summary comes last, so it marks a finished run."""
    _set_aside_shorter_run(folder, result)
    save_weights(folder / WEIGHTS, problem, result.x)
    with whole_file(folder / HISTORY) as file:
        table, header = np.column_stack(list(result.history.values())), ",".join(result.history)
        np.savetxt(file, table, "%.9g", ",", header=header, comments="", encoding="utf-8")
    strict = json.loads(json.dumps(FORMAT | summary), parse_constant=lambda name: None)  # No NaN.
    with whole_file(folder / RESULT) as file:
        file.write(json.dumps(strict, indent=2).encode() + b"\n")


def read_summary(folder: Path) -> dict[str, Any]:
    path = folder / RESULT
    try:
        summary = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is damaged: {error}") from error
    if not isinstance(summary, dict) or any(summary.get(key) != FORMAT[key] for key in FORMAT):
        raise ValueError(f"{path} is not a {FORMAT['format']} of version {FORMAT['version']}")
    return summary


def read_history(folder: Path) -> dict[str, np.ndarray]:
    header, *lines = (folder / HISTORY).read_text("utf-8").splitlines()
    return dict(zip(header.split(","), np.loadtxt(lines, delimiter=",", ndmin=2).T, strict=True))


def draw(folder: Path, problem: Problem, result: Result) -> None:
    for name, figure in figures.every(problem, result.x, result.history):
        figures.save(figure, folder / f"{name}.png")


def _set_aside_shorter_run(folder: Path, result: Result) -> None:
    """A run that was given a larger budget keeps what it reported before."""
    if not (folder / RESULT).exists():
        return
    earlier = read_summary(folder)
    steps = earlier["adam_steps"] + earlier["iterations"]
    if steps != result.adam_steps + result.iterations:
        aside = folder / f"step-{steps}"
        aside.mkdir(exist_ok=True)
        for name in reversed(contents(folder)):
            if name != CHECKPOINT:
                (folder / name).replace(aside / name)
