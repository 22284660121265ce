"""The optimizer: torch's side of the solver."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.optim.optimizer import ParamsT

from qnopt.driver.stopping import Reason, Stop
from qnopt.interrupts import uninterrupted
from qnopt.objective.box import Box
from qnopt.quasi_newton.methods import Method, choose_method
from qnopt.torch.options import StepOptions, read_step_options
from qnopt.torch.pool import torch_threads
from qnopt.torch.progress import Progress
from qnopt.torch.ranks import find_ranks
from qnopt.torch.stepping import UNREPEATABLE, run_step
from qnopt.torch.storage import first_store, placed
from qnopt.torch.weights import Weights, size_of
from qnopt.torch.worker import Iteration, Worker

_KEY: Any = "qnopt"  # torch casts whatever is stored under a parameter to that parameter's type.
_ADVICE = {
    Reason.WRONG_GRADIENT: (
        " The closure must call zero_grad and backward, and clip nothing. If it does, the cause is"
        " probably rounding, and float64 will go further."
    ),
    Reason.NOT_FINITE: " The weights are the last accepted ones.",
    Reason.UNBOUNDED: "",
}


class QuasiNewton(torch.optim.Optimizer):
    """`torch.optim.LBFGS`'s interface to every qnopt method; docs/torch.md has the details.

    Unless a tolerance is given, it descends until the loss is stationary to its own precision.
    After a step, `stop` says why that step ended.

    Args:
        lr: The longest first trial of each line search.
        max_iter, max_eval, max_time: Limits on one `step`: iterations, closure calls, seconds.
        tolerance_grad, tolerance_change: Absolute, as in torch.
        history_size: The pairs that "l-bfgs" keeps.
        line_search_fn: "strong_wolfe" (also for None), "wolfe" or "exact".
        method: As for `qnopt.minimize`.
        bounds: (lower, upper), each a number, a tensor or None. A group may have its own.
        callback: Called with each accepted `Iteration`. `StopIteration` ends the step.
        storage: Where the curvature lives: a torch device, or "host" for qnopt's own kernels.
            By default CUDA parameters keep it on their device, and all others on the host.
        distributed: The process group that shares the model, True for the default group if there
            is one, or False.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | torch.Tensor = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float | None = None,
        tolerance_change: float | None = None,
        history_size: int = 100,
        line_search_fn: str | None = None,
        *,
        method: str | Method | None = None,
        bounds: tuple[Any, Any] | None = None,
        max_time: float | None = None,
        callback: Callable[[Iteration], object] | None = None,
        storage: str | torch.device | None = None,
        distributed: Any = True,
    ) -> None:
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_eval,
            "max_time": max_time,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
            "method": method,
            "bounds": bounds,
        }
        super().__init__(params, defaults)
        self.callback, self.storage, self.distributed = callback, storage, distributed
        self.stop: Stop | None = None
        if read_step_options(self.param_groups).max_eval == 1:
            message = "With max_eval=1 the weights cannot move: a step needs at least two calls."
            warnings.warn(message, stacklevel=2)
        with torch.no_grad():
            Weights(self.param_groups).box()

    def reset(self) -> None:
        """Drop the curvature. The weights and the counters stay."""
        self.state.pop(_KEY, None)
        self.stop = None

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Make up to `max_iter` iterations, and return the loss from before them."""
        if closure is None:
            raise TypeError(
                "QuasiNewton.step needs a closure that zeroes the gradients, calls backward and "
                "returns the loss. Gradient scaling passes none, so float16 mixed precision "
                "cannot be used: choose float64, float32 or bfloat16."
            )
        options, weights = read_step_options(self.param_groups), Weights(self.param_groups)
        counters = self._counters()
        n_iter, self.stop = counters["n_iter"], None
        try:
            if weights.size:
                loss, self.stop = self._descend(closure, options, weights, counters)
            else:
                loss = torch.enable_grad()(closure)()
                self.stop = Stop(Reason.STATIONARY, "No parameter is trainable.")
                counters["func_evals"] += 1
        finally:
            # As in torch, an attempt counts. DeepXDE would wait for ever on a counter at rest.
            counters["n_iter"] = max(counters["n_iter"], n_iter + 1)
        if self.stop.reason in _ADVICE or self.stop.message == UNREPEATABLE:
            message = self.stop.message + _ADVICE.get(self.stop.reason, "")
            warnings.warn(message, RuntimeWarning, stacklevel=4)
        return loss

    def _descend(
        self,
        closure: Callable[[], Any],
        options: StepOptions,
        weights: Weights,
        counters: dict[str, int],
    ) -> tuple[Any, Stop]:
        method = choose_method(options.method, weights.size)
        memory = int(options.history_size) if method.limited else 0
        progress = self.state[_KEY].get("progress")
        if progress is None or (progress.layout, progress.memory) != (weights.layout, memory):
            progress = self.state[_KEY]["progress"] = Progress(weights.layout, memory)
        ranks = find_ranks(self.distributed, weights.params[0].device)
        box, x = weights.box(), weights.read()
        ranks.require_equal(x)
        if progress.state:
            weights.refine(x, progress.state.point.x)
        x = x if box is None else box.clip(x)
        worker = Worker(closure, self.callback, weights, ranks, counters, x)
        try:
            if ranks.leads:
                with torch_threads():
                    self._lead(worker, progress, box, method, options)
            else:
                progress.state = None
                ranks.follow(worker, lambda: worker.stop is not None)
        finally:
            with uninterrupted():
                weights.write(worker.accepted)
        assert worker.stop
        return worker.first_loss, worker.stop

    def _lead(
        self,
        worker: Worker,
        progress: Progress,
        box: Box | None,
        method: Method,
        options: StepOptions,
    ) -> None:
        ranks, n = worker.ranks, worker.weights.size
        device = self._storage_device(worker.weights)
        if progress.state:
            progress.state = progress.state._replace(
                inverse_hessian=placed(progress.state.inverse_hessian, device)
            )

        store = partial(first_store, method, n, progress.memory, device)
        stop = run_step(worker, progress, box, method, store, options)
        ranks.everywhere(worker, "finish", worker.accepted, stop)

    def _storage_device(self, weights: Weights) -> torch.device | None:
        if self.storage is None:
            return next((p.device for p in weights.params if p.is_cuda), None)
        if str(self.storage).lower() == "host":
            return None
        return torch.empty(0, device=self.storage).device  # With "cuda" made "cuda:0".

    def _counters(self) -> dict[str, int]:
        first = next((p for group in self.param_groups for p in group["params"]), None)
        counters = {} if first is None else self.state[first]
        counters.setdefault("n_iter", 0)
        counters.setdefault("func_evals", 0)
        return counters

    def state_dict(self, curvature: bool = True) -> dict[str, Any]:
        """A snapshot that `torch.load` reads with `weights_only=True`."""
        saved = super().state_dict()
        progress = saved["state"].pop(_KEY, {}).get("progress")
        saved["state"] = {key: dict(value) for key, value in saved["state"].items()}
        if progress and curvature:
            saved["state"][_KEY] = progress.to_dict()
        saved["param_groups"] = [
            {name: _plain(value) for name, value in group.items()}
            for group in saved["param_groups"]
        ]
        return saved

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Also takes `torch.optim.LBFGS`'s, for its options and counters."""
        if not all("max_iter" in group for group in state_dict["param_groups"]):
            raise ValueError("This state_dict is neither QuasiNewton's nor torch.optim.LBFGS's.")
        state, saved = {}, state_dict["state"]
        if 0 in saved:
            state[0] = {name: saved[0].get(name, 0) for name in ("n_iter", "func_evals")}
        if _KEY in saved:
            progress = Progress.from_dict(saved[_KEY])
            sizes = dict(enumerate(size_of(p) for g in self.param_groups for p in g["params"]))
            if any(sizes.get(position) != size for position, size in progress.layout):
                raise ValueError("This state_dict was saved for parameters of other sizes.")
            state[_KEY] = {"progress": progress}
        own_method = self.param_groups[0]["method"]  # A file can hold only a method's name.
        kept = {"method": own_method} if isinstance(own_method, Method) else {}
        groups = [self.defaults | group | kept for group in state_dict["param_groups"]]
        read_step_options(groups)
        super().load_state_dict({**state_dict, "state": state, "param_groups": groups})

    def __getstate__(self) -> dict[str, Any]:
        names = "callback", "storage", "distributed", "stop"
        return super().__getstate__() | {name: getattr(self, name) for name in names}


def _plain(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return type(value)(map(_plain, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return value.name if isinstance(value, Method) else value
