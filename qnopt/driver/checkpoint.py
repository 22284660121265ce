"""Saving a run as it goes, and reading it back."""

import os
from pathlib import Path
from time import perf_counter

import numpy as np

from qnopt.driver.history import COLUMNS, Record
from qnopt.files import load_arrays, save_arrays
from qnopt.interrupts import uninterrupted
from qnopt.quasi_newton.state import State

FORMAT, VERSION = "qnopt checkpoint", 1


def load_state(path: str | os.PathLike[str]) -> State:
    """The state in a checkpoint, for `options={"state": ...}`. Its point is `state.x`."""
    return _read(Path(path).expanduser())[0]


def _read(path: Path) -> tuple[State, list[Record], str]:
    arrays = load_arrays(path, FORMAT, VERSION)
    try:
        records = list(map(tuple, arrays["history"].tolist()))
        return State.from_arrays(arrays), records, str(arrays["method"])
    except KeyError as error:
        raise ValueError(f"{path} is a damaged {FORMAT}: it lacks {error}.") from error


class Checkpoint:
    """Saves every `interval` seconds, or by default as often as costs a twentieth of the run."""

    def __init__(self, path: str | os.PathLike[str], method: str, interval: float | None) -> None:
        self.path, self._method, self._interval = Path(path).expanduser(), method, interval
        self._due = 0.0

    def load(self, n: int) -> tuple[State, list[Record]] | None:
        if not self.path.exists():
            return None
        state, records, method = _read(self.path)
        if len(state.origin) != n:
            raise self.foreign(f"has {len(state.origin)} variables, but x0 has {n}")
        if method != self._method:
            raise self.foreign(f"was made by method {method!r}, not {self._method!r}")
        return state, records

    def foreign(self, difference: str) -> ValueError:
        return ValueError(
            f"The checkpoint {self.path} {difference}. It is unchanged. Give another path to "
            "start afresh, or pass qnopt.load_state(path) as the 'state' option to go on from it."
        )

    def save_if_due(self, state: State, records: list[Record]) -> None:
        if perf_counter() >= self._due:
            self.save(state, records)

    def save(self, state: State, records: list[Record]) -> None:
        began = perf_counter()
        history = np.array(records[: state.nit]).reshape(-1, len(COLUMNS))
        header = {"format": FORMAT, "version": VERSION, "method": self._method}
        with uninterrupted():
            save_arrays(self.path, {**header, "history": history, **state.arrays()})
        now = perf_counter()
        pause = max(1.0, 20 * (now - began)) if self._interval is None else self._interval
        self._due = now + pause
