"""The file in which `minimize` saves a run."""

import os
from typing import Any, NamedTuple

import numpy as np

from qnopt.driver.history import COLUMNS
from qnopt.driver.loop import Record
from qnopt.files import load_arrays, save_arrays

FORMAT, VERSION = "qnopt checkpoint", 2


class Checkpoint(NamedTuple):
    method: str
    state: Any  # A `SolverState`. `read` gives its arrays, since their class depends on the method.
    records: list[Record]
    began_from: str  # A digest of the `state` option that began the run, or "".

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Checkpoint":
        arrays = load_arrays(path, FORMAT, VERSION)
        records = list(map(tuple, arrays["history"].tolist()))
        began_from = "" if arrays["version"] == 1 else str(arrays["began_from"])
        return cls(str(arrays["method"]), arrays, records, began_from)

    def write(self, path: str | os.PathLike[str]) -> None:
        header = {
            "format": FORMAT,
            "version": VERSION,
            "method": self.method,
            "began_from": self.began_from,
            "history": np.array(self.records).reshape(-1, len(COLUMNS)),
        }
        save_arrays(path, header | self.state.arrays())
