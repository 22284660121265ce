"""What an optimizer keeps between calls of `step`, and its form as tensors and built-in types."""

import sys
import weakref
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch

from qnopt.driver.stopping import Reason, Stop
from qnopt.files import Archive
from qnopt.objective.point import Cache, Point
from qnopt.quasi_newton.methods import METHODS, Method, choose_method
from qnopt.quasi_newton.state import State
from qnopt.quasi_newton.stores import InverseHessian
from qnopt.quasi_newton.stores.limited import Limited
from qnopt.quasi_newton.stores.subspace import Subspace
from qnopt.torch.devices import on_host
from qnopt.torch.options import StepOptions
from qnopt.torch.storage import Device, device_of, is_sharded, restore_store

CAUTION_FACTOR = 0.1  # As much as a line search shortens a trial that was far too long.
LEAST_CAUTION = 1e-30  # Keeps the first trial from underflowing.
_DEFAULT_METHODS: dict[type, str] = {Limited: "l-bfgs", Subspace: "l-ssbroyden"}
_STORE, _ROWS = "curvature.", "curvature.rows"  # Among the entries of a saved state.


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
    state: State | None = None
    verdict: Stop | None = None  # The stationarity check's. It holds until the objective changes.
    cut_short: CutShort = field(default_factory=CutShort)
    caution: float = 1.0  # Multiplies the first trial, after searches that were never finished.
    slope_beside: float | None = None  # Of the verdict's point: see `slope_beside_zeros`.
    _lent: list[weakref.ref] = field(default_factory=list)

    @property
    def store(self) -> InverseHessian | None:
        return None if self.state is None else self.state.inverse_hessian

    def method_for(self, options: StepOptions, n: int) -> Method:
        """With no method named, a run goes on with its store. One that does not suit is dropped."""
        store = self.store
        if store is None:
            return choose_method(options.method, n)
        own = METHODS[_DEFAULT_METHODS.get(type(store), "ssbroyden-cubic")]
        method = choose_method(options.method or own, n)
        is_resized = own.limited and options.history_size not in (None, getattr(store, "memory", 0))
        if is_resized or (method.limited, method.keeps_pairs) != (own.limited, own.keeps_pairs):
            self.state = None
        return method

    def note_iteration(self, state: State) -> None:
        self.state, self.cut_short, self.caution = state, CutShort(), 1.0

    def note_new_objective(self) -> None:
        if self.cut_short:
            self.caution = max(CAUTION_FACTOR * self.caution, LEAST_CAUTION)
        self.verdict, self.cut_short = None, CutShort()

    def to_dict(self) -> dict[str, Any]:
        """The tensors share the matrix: see `unshare`. Sharded rows are gathered."""
        arrays, calls = self.state.arrays() if self.state else {}, self.cut_short.calls
        self._lent = [storage for storage in self._lent if storage() is not None]
        return {
            "layout": [list(entry) for entry in self.layout],
            "state": {name: self._lend(value, name) for name, value in arrays.items()},
            "verdict": self.verdict and [self.verdict.reason.value, self.verdict.message],
            "unfinished": [
                [*map(self._lend, point), calls.get(point.f, 0)]
                for point in self.cut_short.cache.points()
            ],
            "caution": self.caution,
            "slope_beside": self.slope_beside,
        }

    def _lend(self, value: Any, name: str = "") -> Any:
        if not isinstance(value, np.ndarray | torch.Tensor):
            return value.item() if isinstance(value, np.generic) else value
        if is_sharded(self.store):  # Copying it later would need the other ranks.
            return torch.from_numpy(np.array(value, copy=name != _ROWS))
        # A storage of its own, which covers only this view and dies with the last tensor on it.
        tensor = torch.from_dlpack(value) if torch.is_tensor(value) else torch.from_numpy(value)
        self._lent.append(weakref.ref(tensor.untyped_storage()))
        return tensor

    def unshare(self) -> None:
        """Before an update in place, leave the matrix to any `state_dict` that is still held."""
        if self.state and any(storage() is not None for storage in self._lent):
            self.state = self.state._replace(inverse_hessian=self.state.inverse_hessian.copy())
        self._lent = []

    def __reduce__(self) -> tuple[Any, ...]:
        if is_sharded(self.store):
            raise TypeError("An optimizer with a sharded basis cannot be copied. Use state_dict.")
        return self.from_dict, (self.to_dict(), device_of(self.store))

    @classmethod
    def from_dict(cls, entries: dict[str, Any], device: Device) -> "Carryover":
        saved = Archive(entries, "The state_dict")
        arrays = {
            name: value if name.startswith(_STORE) else on_host(value)
            for name, value in saved["state"].items()
        }
        verdict, cut_short = saved["verdict"], CutShort()
        for *point, call in saved["unfinished"]:
            cut_short.add(Point(*map(on_host, point)), call)
        return cls(
            [list(entry) for entry in saved["layout"]],
            State.from_arrays(arrays, partial(restore_store, device=device)) if arrays else None,
            verdict and Stop(Reason(verdict[0]), verdict[1]),
            cut_short,
            saved["caution"],
            saved.get("slope_beside"),  # Version 1 had none.
        )
