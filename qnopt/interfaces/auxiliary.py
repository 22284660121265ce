"""`has_aux`: a loss that returns a second output beside its value."""

import zlib
from collections.abc import Callable
from math import inf, isnan, prod
from typing import Any

import numpy as np

from qnopt.linalg.arrays import Vector

Evaluate = Callable[[Vector], tuple[Any, Any, Any]]  # The loss, its gradient and the aux.
Key = tuple[float, int]  # A loss and a checksum of its x, which may be too long to keep.

MOST_KEPT = 64  # More than a line search tries.


class KeptAux:
    """The loss and its gradient, keeping the aux of each point that may yet be the result.

    The accepted point is often not the last one tried, and another call would exceed `maxfun`.
    """

    def __init__(self, evaluate: Evaluate) -> None:
        self._evaluate = evaluate
        self._kept: dict[Key, Any] = {}  # Oldest first.
        self._accepted: Key | None = None
        self.extra_calls = 0

    def __call__(self, x: Vector) -> tuple[Any, Any]:
        value, gradient, aux = self._evaluate(x)
        key = _key(x, value)
        self._kept[key], self._accepted = aux, self._accepted or key
        if len(self._kept) > MOST_KEPT:
            del self._kept[next(old for old in self._kept if old != self._accepted)]
        return value, gradient

    def accept(self, x: Vector, value: float) -> None:
        """Forget the points that are worse than the one that the run has just left."""
        ceiling = max(value, self._accepted[0] if self._accepted else inf)
        self._kept = {key: aux for key, aux in self._kept.items() if key[0] <= ceiling}
        self._accepted = _key(x, value)

    def at(self, x: Vector, value: float) -> Any:
        key = _key(x, value)
        if key not in self._kept:
            self._kept[key] = self._evaluate(x)[2]
            self.extra_calls += 1
        return self._kept[key]


def _key(x: Vector, value: Any) -> Key:
    loss = np.asarray(value).item()
    return inf if isnan(loss) else loss, zlib.crc32(x.data)


def split_output(output: Any, has_aux: bool) -> tuple[Any, Any]:
    """The loss and the aux in what the caller's function returned."""
    if has_aux != (isinstance(output, tuple | list) and len(output) == 2):
        raise ValueError("The loss must return (value, aux) with has_aux=True, and else a value.")
    value, aux = output if has_aux else (output, None)
    if prod(getattr(value, "shape", ())) != 1:
        raise ValueError(f"The loss must be one number, but its shape is {value.shape}.")
    return value, aux
