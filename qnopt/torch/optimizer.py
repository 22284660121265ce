"""The optimizer: torch's side of the solver."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch.nn.parameter import is_lazy
from torch.optim.optimizer import ParamsT

from qnopt.driver.stopping import Reason, Stop
from qnopt.interrupts import uninterrupted
from qnopt.objective.box import Box
from qnopt.quasi_newton.methods import Method, choose_method
from qnopt.torch.carryover import Carryover
from qnopt.torch.options import StepOptions, read_step_options
from qnopt.torch.parameters import FlatParameters
from qnopt.torch.ranks import find_ranks
from qnopt.torch.replica import Iteration, Replica
from qnopt.torch.state_dicts import COUNTERS, KEY, StateDict, exported, imported
from qnopt.torch.stepping import RANDOM_CLOSURE, Descent
from qnopt.torch.storage import first_store, placed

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
            FlatParameters(self.param_groups).box()
        self._counters()  # With no state, `torch.distributed.checkpoint` would try a step.

    def reset(self) -> None:
        """Drop the curvature. The weights and the counters stay."""
        self.state.pop(KEY, None)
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
        options, counters = read_step_options(self.param_groups), self._counters()
        n_iter, self.stop = counters["n_iter"], None
        try:
            loss, self.stop = self._step(closure, options)
        finally:
            # As in torch, an attempt counts. DeepXDE would wait for ever on a counter at rest.
            counters["n_iter"] = max(counters["n_iter"], n_iter + 1)
        if self.stop.reason in _ADVICE or self.stop.message == RANDOM_CLOSURE:
            message = self.stop.message + _ADVICE.get(self.stop.reason, "")
            warnings.warn(message, RuntimeWarning, stacklevel=4)
        return loss

    def _step(self, closure: Callable[[], Any], options: StepOptions) -> tuple[Any, Stop]:
        if any(is_lazy(p) for group in self.param_groups for p in group["params"]):
            loss = self._call(closure)  # It gives lazy parameters their shapes.
            if options.max_eval is not None:
                if options.max_eval < 2:
                    return loss, Stop(Reason.MAXFUN, "This step's limit was reached: max_eval = 1.")
                options = replace(options, max_eval=options.max_eval - 1)
        parameters = FlatParameters(self.param_groups)
        if not parameters.size:
            return self._call(closure), Stop(Reason.STATIONARY, "No parameter is trainable.")
        return self._descend(closure, options, parameters)

    def _call(self, closure: Callable[[], Any]) -> Any:
        self._counters()["func_evals"] += 1
        with torch.enable_grad():
            return closure()

    def _descend(
        self, closure: Callable[[], Any], options: StepOptions, parameters: FlatParameters
    ) -> tuple[Any, Stop]:
        method = choose_method(options.method, parameters.size)
        memory = int(options.history_size) if method.limited else 0
        carryover = self.state[KEY].get("carryover")
        if carryover is None or (carryover.layout, carryover.memory) != (parameters.layout, memory):
            carryover = self.state[KEY]["carryover"] = Carryover(parameters.layout, memory)
        ranks = find_ranks(self.distributed, parameters.params[0].device)
        box, x = parameters.box(), parameters.read()
        ranks.require_equal(x)
        if carryover.state:
            parameters.refine(x, carryover.state.point.x)
        x = x if box is None else box.clip(x)
        replica = Replica(closure, self.callback, parameters, ranks, self._counters(), x)
        try:
            if ranks.leads:
                self._lead(replica, carryover, box, method, options)
            else:
                carryover.state = None
                ranks.follow(replica, lambda: replica.stop is not None)
        finally:
            with uninterrupted():
                parameters.write(replica.accepted)
        assert replica.stop
        return replica.first_loss, replica.stop

    def _lead(
        self,
        replica: Replica,
        carryover: Carryover,
        box: Box | None,
        method: Method,
        options: StepOptions,
    ) -> None:
        device = self._storage_device(replica.parameters)
        if carryover.state:
            carryover.state = carryover.state._replace(
                inverse_hessian=placed(carryover.state.inverse_hessian, device)
            )
        store = partial(first_store, method, replica.parameters.size, carryover.memory, device)
        stop = Descent(replica, carryover, box, method, store, options).run()
        replica.ranks.everywhere(replica, "finish", replica.accepted, stop)

    def _storage_device(self, parameters: FlatParameters) -> torch.device | None:
        if self.storage is None:
            return next((p.device for p in parameters.params if p.is_cuda), None)
        if str(self.storage).lower() == "host":
            return None
        return torch.empty(0, device=self.storage).device  # With "cuda" made "cuda:0".

    def _counters(self) -> dict[str, int]:
        first = next((p for group in self.param_groups for p in group["params"]), None)
        counters = {} if first is None else self.state[first]
        for name in COUNTERS:
            counters.setdefault(name, 0)
        return counters

    def state_dict(self, curvature: bool = True) -> StateDict:
        """A snapshot that `torch.load` reads with `weights_only=True`."""
        # `torch.distributed.checkpoint` saves an entry from any one of the ranks that have it.
        leads = find_ranks(self.distributed, torch.device("cpu")).leads
        convert = partial(exported, with_curvature=curvature and leads)
        with self.register_state_dict_post_hook(convert, prepend=True):  # Before the caller's.
            return super().state_dict()

    def load_state_dict(self, state_dict: StateDict) -> None:
        """Also takes `torch.optim.LBFGS`'s, for its options and counters."""
        with self.register_load_state_dict_pre_hook(imported):  # After the caller's hooks.
            super().load_state_dict(state_dict)

    def __getstate__(self) -> dict[str, Any]:
        names = "callback", "storage", "distributed", "stop"
        return super().__getstate__() | {name: getattr(self, name) for name in names}
