"""The file in which `minimize` saves a run."""

import os
from pathlib import Path

import numpy as np

from qnopt.driver.history import COLUMNS
from qnopt.driver.loop import Record
from qnopt.driver.solver import SolverState
from qnopt.files import Archive, load_arrays, save_arrays

FORMAT, VERSION = "qnopt checkpoint", 1


class Checkpoint:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()

    def read(self) -> tuple[str, Archive, list[Record]]:
        """The method's name, the state's arrays and the history."""
        arrays = load_arrays(self.path, FORMAT, VERSION)
        return str(arrays["method"]), arrays, list(map(tuple, arrays["history"].tolist()))

    def write(self, method: str, state: SolverState, records: list[Record]) -> None:
        history = np.array(records).reshape(-1, len(COLUMNS))
        header = {"format": FORMAT, "version": VERSION, "method": method}
        save_arrays(self.path, {**header, "history": history, **state.arrays()})
