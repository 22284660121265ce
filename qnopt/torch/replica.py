"""The part of a step that touches the model, and so runs on every rank."""

from collections.abc import Callable
from math import isfinite, nan
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import DTypeLike

from qnopt.driver.stopping import Reason, Stop
from qnopt.linalg.arrays import EPS, Vector
from qnopt.torch.parameters import FlatParameters
from qnopt.torch.ranks import Alone


class Iteration(NamedTuple):
    """An accepted iteration, as the callback sees it. The model holds its weights."""

    n_iter: int
    func_evals: int
    loss: float
    gradient_norm: float
    step_length: float
    closure_call: int  # The call, counted like `func_evals`, that was made at these weights.


class Replica:
    """One rank's copy of the model, with the closure and the callback that act on it.

    Its public methods are the tasks that the leader orders. Each gets the leader's vector, or None.
    """

    def __init__(
        self,
        closure: Callable[[], Any],
        callback: Callable[[Iteration], object] | None,
        parameters: FlatParameters,
        ranks: Alone,
        counters: dict[str, int],
    ) -> None:
        self._closure, self._callback = closure, callback
        self.parameters, self.ranks, self.counters = parameters, ranks, counters
        self.accepted = parameters.read()
        self._wants_to_stop = False
        self.precision = EPS  # Of the loss.
        self.first_loss: Any = None
        self.stop: Stop | None = None

    def compare(self, _: None) -> None:
        if not self.ranks.are_equal(self.accepted):
            raise ValueError(
                "The ranks hold different weights. Wrap the model in DistributedDataParallel, or "
                "pass distributed=False if each rank trains a model of its own."
            )

    def evaluate(self, x: Vector, dtype: DTypeLike) -> tuple[float, Vector]:
        self.parameters.write(x)
        self.counters["func_evals"] += 1
        with torch.enable_grad():
            loss = self._closure()
        f = self._number(loss)
        g = self.parameters.gradient(dtype) if isfinite(f) else np.full(len(x), nan, dtype)
        f, g = self.ranks.mean(f, g)
        if self.first_loss is None:
            self.first_loss = loss if type(self.ranks) is Alone else _like(loss, f)
        return f, g

    def _number(self, loss: Any) -> float:
        if isinstance(loss, torch.Tensor) and loss.is_floating_point():
            self.precision = max(self.precision, torch.finfo(loss.dtype).eps)
        try:
            return float(loss.item() if hasattr(loss, "item") else loss)
        except (TypeError, ValueError, RuntimeError):
            message = f"The closure must return the loss, one real number, not {loss!r:.80}."
            raise ValueError(message) from None

    def accept(self, x: Vector, *details: Any) -> None:
        self.accepted, counters = x, self.counters
        counters["n_iter"] += 1
        if self._callback is not None:
            self.parameters.write(x)
            try:
                with torch.enable_grad():
                    self._callback(Iteration(counters["n_iter"], counters["func_evals"], *details))
            except StopIteration:
                self._wants_to_stop = True

    def poll(self, _: None) -> Stop | None:
        """Apart from `accept`, so that a `state_dict` in the leader's callback is served."""
        if not self.ranks.any(self._wants_to_stop):
            return None
        message = f"`callback` raised `StopIteration` at iteration {self.counters['n_iter']}."
        return Stop(Reason.CALLBACK, message)

    def finish(self, x: Vector, stop: Stop) -> None:
        self.accepted, self.stop = x, stop


def _like(loss: Any, f: float) -> Any:
    return torch.full_like(loss, f) if isinstance(loss, torch.Tensor) else f
