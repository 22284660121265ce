"""The optimizer: torch's side of the solver."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn.parameter import is_lazy
from torch.optim.optimizer import ParamsT

from qnopt.driver.stopping import Reason, Stop
from qnopt.interrupts import uninterrupted
from qnopt.objective.box import Box
from qnopt.quasi_newton.methods import Method
from qnopt.torch.carryover import Carryover
from qnopt.torch.options import StepOptions, read_step_options
from qnopt.torch.parameters import FlatParameters
from qnopt.torch.ranks import Alone, Ranks, find_ranks
from qnopt.torch.replica import Iteration, Replica
from qnopt.torch.shards import Shards
from qnopt.torch.state_dicts import COUNTERS, KEY, StateDict, exported, imported
from qnopt.torch.stepping import RANDOM_CLOSURE, Descent
from qnopt.torch.storage import Device, first_store, is_sharded, placed, rows_on

_ADVICE = {
    Reason.WRONG_GRADIENT: " The closure must call zero_grad and backward, and clip nothing.",
    Reason.NOT_FINITE: " The weights are the last accepted ones.",
    Reason.UNBOUNDED: "",
}
_SHARDS_LOST = (
    "The curvature is dropped, because the process group that held it is gone. "
    "Call state_dict before destroy_process_group."
)


class QuasiNewton(torch.optim.Optimizer):
    """`torch.optim.LBFGS`'s interface to every qnopt method; docs/torch.md has the details.

    Unless a tolerance is given, it descends until the loss is stationary to its own precision.
    After a step, `stop` says why that step ended.

    Args:
        lr: The longest first trial of each line search.
        max_iter, max_eval, max_time: Limits on one `step`: iterations, closure calls, seconds.
        tolerance_grad, tolerance_change: Absolute, as in torch.
        history_size: The budget of a limited method, in pairs of vectors. By default 100 for
            "l-bfgs", and what the memory ceiling allows for "l-ssbroyden".
        line_search_fn: "strong_wolfe", "wolfe" or "exact". None is the method's own.
        method: As for `qnopt.minimize`.
        bounds: (lower, upper), each a number, a tensor or None. A group may have its own.
        callback: Called with each accepted `Iteration`. `StopIteration` ends the step.
        storage: Where the curvature lives: a torch device, or "host" for qnopt's own kernels.
            By default CUDA parameters keep it on their device, and all others on the host.
        distributed: The process group that shares the model, True for the default group if there
            is one, or False.
        sharded: Whether each rank holds a share of a limited method's vectors, in place of the
            first holding all. By default they do where "l-ssbroyden" is named.
    """

    _shards: Shards | None = None

    def __init__(
        self,
        params: ParamsT,
        lr: float | torch.Tensor = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float | None = None,
        tolerance_change: float | None = None,
        history_size: int | None = None,
        line_search_fn: str | None = None,
        *,
        method: str | Method | None = None,
        bounds: tuple[Any, Any] | None = None,
        max_time: float | None = None,
        callback: Callable[[Iteration], object] | None = None,
        storage: str | torch.device | None = None,
        distributed: Any = True,
        sharded: bool | None = None,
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
        self.callback, self.storage = callback, storage
        self.distributed, self.sharded = distributed, sharded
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
        if any(map(is_lazy, self._params())):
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
        ranks, box = self._ranks(), parameters.box()
        if isinstance(ranks, Ranks) and self._should_shard(options) and self._shards is None:
            self._shards = Shards(ranks, rows_on(self._device()))
        replica = Replica(closure, self.callback, parameters, ranks, self._counters())
        try:
            if isinstance(ranks, Ranks) and not ranks.leads:
                self.state.pop(KEY, None)
                ranks.follow([replica, self._shards], until="finish")
            else:
                self._lead(replica, box, options)
        finally:
            with uninterrupted():
                parameters.write(replica.accepted)
        if not self._should_shard(options):
            self._shards = None
        assert replica.stop
        return replica.first_loss, replica.stop

    def _lead(self, replica: Replica, box: Box | None, options: StepOptions) -> None:
        ranks, parameters, x = replica.ranks, replica.parameters, replica.accepted
        ranks.everywhere(replica, "compare", None)
        carryover = self.state[KEY].get("carryover")
        if carryover is None or carryover.layout != parameters.layout:
            carryover = self.state[KEY]["carryover"] = Carryover(parameters.layout)
        n, method = parameters.size, carryover.method_for(options, parameters.size)
        place = self._device(), self._shards if self._should_shard(options) else None
        carryover.unshare()
        if carryover.state:
            parameters.refine(x, carryover.state.point.x)
            store = placed(carryover.store, *place)
            carryover.state = carryover.state._replace(inverse_hessian=store)
        replica.accepted = x if box is None else box.clip(x)
        dtype = np.float32 if parameters.is_narrow else np.float64
        first = partial(first_store, method, n, options.history_size, dtype, *place)
        stop = Descent(replica, carryover, box, method, first, options).run()
        ranks.everywhere(replica, "finish", replica.accepted, stop)

    def _ranks(self) -> Alone:
        """Today's ranks. A basis that was split among others is lost."""
        first = next(self._params(), None)
        ranks = find_ranks(self.distributed, torch.device("cpu") if first is None else first.device)
        if self._shards and self._shards.ranks.group is not ranks.group:
            self._shards, carryover = None, self.state.get(KEY, {}).get("carryover")
            if carryover and is_sharded(carryover.store):
                self.reset()
                warnings.warn(_SHARDS_LOST, RuntimeWarning, stacklevel=3)
        return ranks

    def _should_shard(self, options: StepOptions) -> bool:
        if self.sharded is not None:
            return self.sharded
        method = options.method
        return method is not None and method.limited and not method.keeps_pairs

    def _device(self) -> Device:
        if self.storage is None:
            return next((p.device for p in self._params() if p.is_cuda and p.requires_grad), None)
        if str(self.storage).lower() == "host":
            return None
        if torch.device(self.storage).type == "mps":
            raise ValueError(
                "MPS has no float64, which the curvature needs. Leave `storage` unset."
            )
        return torch.empty(0, device=self.storage).device  # With "cuda" made "cuda:0".

    def _params(self) -> Iterator[torch.Tensor]:
        return (p for group in self.param_groups for p in group["params"])

    def _counters(self) -> dict[str, int]:
        first = next(self._params(), None)
        counters = {} if first is None else self.state[first]
        for name in COUNTERS:
            counters.setdefault(name, 0)
        return counters

    def state_dict(self, curvature: bool = True) -> StateDict:
        """A snapshot that `torch.load` reads with `weights_only=True`.

        Only the first rank's has the curvature. With a sharded basis, call it on every rank.
        """
        leads = self._ranks().leads

        def convert(_: object, live: StateDict) -> StateDict:
            # `torch.distributed.checkpoint` saves an entry from any one of the ranks that have it.
            with self._shards.gathering() if self._shards and curvature else nullcontext():
                return exported(self, live, curvature and leads)

        with self.register_state_dict_post_hook(convert, prepend=True):  # Before the caller's.
            return super().state_dict()

    def load_state_dict(self, state_dict: StateDict) -> None:
        """Also takes `torch.optim.LBFGS`'s, for its options and counters."""
        ranks = self._ranks()

        def device_for(options: StepOptions) -> Device:
            """A basis that will be split may be too large for one device."""
            return None if ranks.size > 1 and self._should_shard(options) else self._device()

        convert = partial(imported, with_curvature=ranks.leads, device_for=device_for)
        with self.register_load_state_dict_pre_hook(convert):  # After the caller's hooks.
            super().load_state_dict(state_dict)

    def __getstate__(self) -> dict[str, Any]:
        names = "callback", "storage", "distributed", "sharded", "stop"
        return super().__getstate__() | {name: getattr(self, name) for name in names}
