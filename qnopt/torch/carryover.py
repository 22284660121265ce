"""What an optimizer keeps between calls of `step`, and its form as tensors and built-in types."""

import sys
import weakref
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from qnopt.driver.stopping import Reason, Stop
from qnopt.files import Archive
from qnopt.objective.point import Cache, Point
from qnopt.quasi_newton.state import State
from qnopt.torch.storage import restore_store

CAUTION_FACTOR = 0.1  # As much as a line search shortens a trial that was far too long.
LEAST_CAUTION = 1e-30  # Keeps the first trial from underflowing.


class CutShort:
    """The evaluations of an iteration that `max_eval` has not let finish.

    The solver is deterministic, so in the next step it asks for the same points and goes further.
    """

    def __init__(self) -> None:
        self.cache = Cache(sys.maxsize)
        self.calls: dict[float, int] = {}  # The closure call that gave each loss.

    def __len__(self) -> int:
        return len(self.cache.points())

    def add(self, point: Point, call: int) -> None:
        self.cache.put(point)
        self.calls[point.f] = call


@dataclass
class Carryover:
    layout: list[list[int]]  # The position and the size of each trainable parameter.
    memory: int  # The pairs that limited memory keeps, or 0 for a dense matrix.
    state: State | None = None
    verdict: Stop | None = None  # The stationarity check's. It holds until the objective changes.
    cut_short: CutShort = field(default_factory=CutShort)
    caution: float = 1.0  # Multiplies the first trial, after searches that were never finished.
    _lent: list[weakref.ref] = field(default_factory=list)

    def note_iteration(self, state: State) -> None:
        self.state, self.cut_short, self.caution = state, CutShort(), 1.0

    def note_new_objective(self) -> None:
        if self.cut_short:
            self.caution = max(CAUTION_FACTOR * self.caution, LEAST_CAUTION)
        self.verdict, self.cut_short = None, CutShort()

    def to_dict(self) -> dict[str, Any]:
        """The tensors share the matrix: see `unshare`."""
        arrays, calls = self.state.arrays() if self.state else {}, self.cut_short.calls
        self._lent = [view for view in self._lent if view() is not None]
        return {
            "layout": [list(entry) for entry in self.layout],
            "memory": self.memory,
            "state": {name: self._lend(value) for name, value in arrays.items()},
            "verdict": self.verdict and [self.verdict.reason.value, self.verdict.message],
            "unfinished": [
                [*map(self._lend, point), calls.get(point.f, 0)]
                for point in self.cut_short.cache.points()
            ],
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
    def from_dict(cls, saved: Archive) -> "Carryover":
        arrays = {name: _on_host(value) for name, value in saved["state"].items()}
        verdict, cut_short = saved["verdict"], CutShort()
        for *point, call in saved["unfinished"]:
            cut_short.add(Point(*map(_on_host, point)), call)
        return cls(
            [list(entry) for entry in saved["layout"]],
            saved["memory"],
            State.from_arrays(arrays, restore_store) if arrays else None,
            verdict and Stop(Reason(verdict[0]), verdict[1]),
            cut_short,
            saved["caution"],
        )


def _on_host(value: Any) -> Any:
    return value.cpu().numpy() if isinstance(value, torch.Tensor) else value
