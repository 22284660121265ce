"""What an optimizer keeps between calls of `step`, and its form in a `state_dict`."""

import weakref
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from qnopt.driver.stopping import Reason, Stop
from qnopt.files import Archive
from qnopt.objective.point import Point
from qnopt.quasi_newton.state import State
from qnopt.torch.storage import restore_store

VERSION = 1
Evaluation = tuple[Point, int]  # With the number of the closure call that made it.


@dataclass
class Progress:
    layout: list[list[int]]  # The position and the size of each trainable parameter.
    memory: int  # The pairs that limited memory keeps, or 0 for a dense matrix.
    state: State | None = None
    verdict: Stop | None = None  # The audit's, which holds until the objective changes.
    unfinished: list[Evaluation] = field(default_factory=list)  # A search that max_eval cut short.
    caution: float = 1.0  # Shortens the first trial after searches that could not be finished.
    _lent: list[weakref.ref] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """Only tensors and built-in types. The tensors share the matrix: see `unshare`."""
        arrays = self.state.arrays() if self.state else {}
        self._lent = [view for view in self._lent if view() is not None]
        return {
            "version": VERSION,
            "layout": [list(entry) for entry in self.layout],
            "memory": self.memory,
            "state": {name: self._lend(value) for name, value in arrays.items()},
            "verdict": self.verdict and [self.verdict.reason.value, self.verdict.message],
            "unfinished": [[*map(self._lend, point), call] for point, call in self.unfinished],
            "caution": self.caution,
        }

    def _lend(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value.item() if isinstance(value, np.generic) else value
        view = value.view()  # Lives exactly as long as the tensor's storage.
        self._lent.append(weakref.ref(view))
        return torch.from_numpy(view)

    def unshare(self) -> None:
        """Before an update in place, leave the matrix to any `state_dict` that is still held."""
        if self.state and any(view() is not None for view in self._lent):
            self.state = self.state._replace(inverse_hessian=self.state.inverse_hessian.copy())
        self._lent = []

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lent": []}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Progress":
        saved = Archive(saved, "The state_dict")
        if (version := saved["version"]) > VERSION:
            raise ValueError(f"The state_dict has format {version}, which needs a newer qnopt.")
        arrays = {name: _on_host(value) for name, value in saved["state"].items()}
        verdict = saved["verdict"]
        return cls(
            [list(entry) for entry in saved["layout"]],
            saved["memory"],
            State.from_arrays(arrays, restore_store) if arrays else None,
            verdict and Stop(Reason(verdict[0]), verdict[1]),
            [(Point(*map(_on_host, point)), call) for *point, call in saved["unfinished"]],
            saved["caution"],
        )


def _on_host(value: Any) -> Any:
    return value.cpu().numpy() if isinstance(value, torch.Tensor) else value
