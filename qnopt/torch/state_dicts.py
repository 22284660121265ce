"""Between an optimizer's live state and a `state_dict` that all of torch's tools can handle.

`torch.distributed.checkpoint` sets the form. It knows only entries under parameters, wants one for
each, and loads into the `state_dict` of a new optimizer, whose keys and shapes must match the saved
ones. Only a tuple is replaced whole, so the curvature, which grows, is saved inside one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn.parameter import is_lazy

from qnopt.files import Archive
from qnopt.quasi_newton.methods import Method
from qnopt.torch.carryover import Carryover
from qnopt.torch.options import StepOptions, read_step_options
from qnopt.torch.parameters import size_of
from qnopt.torch.storage import Device

KEY: Any = "qnopt"  # Live, it is beside the parameters: torch casts what it loads under one.
VERSION = 2
COUNTERS = ("n_iter", "func_evals")

StateDict = dict[str, Any]


def exported(optimizer: torch.optim.Optimizer, live: StateDict, with_curvature: bool) -> StateDict:
    """The counters under every parameter, and `(VERSION, carryover)` under the first trainable."""
    state = {key: dict(entry) for key, entry in live["state"].items()}
    carryover = state.pop(KEY, {}).get("carryover")
    counters = _counters(state)
    keys = [key for group in live["param_groups"] for key in group["params"]]
    for key in keys:
        state[key] = state.get(key, {}) | counters
    trainable = [key for key, p in zip(keys, _params(optimizer), strict=True) if p.requires_grad]
    if with_curvature and trainable:
        state[trainable[0]][KEY] = VERSION, carryover and carryover.to_dict()
    groups = [{name: _plain(v) for name, v in group.items()} for group in live["param_groups"]]
    return live | {"state": state, "param_groups": groups}


def imported(
    optimizer: torch.optim.Optimizer,
    saved: StateDict,
    with_curvature: bool,
    device_for: Callable[[StepOptions], Device],
) -> StateDict:
    """The live form of a `state_dict` of any version, or of `torch.optim.LBFGS`."""
    if not all("max_iter" in group for group in saved["param_groups"]):
        raise ValueError("This state_dict is neither QuasiNewton's nor torch.optim.LBFGS's.")
    keys = [key for group in saved["param_groups"] for key in group["params"]]
    state = {key: _counters(saved["state"]) for key in keys[:1]}
    own_method = optimizer.param_groups[0]["method"]  # A file can hold only a method's name.
    kept = {"method": own_method} if isinstance(own_method, Method) else {}
    groups = [optimizer.defaults | group | kept for group in saved["param_groups"]]
    options = read_step_options(groups)
    if (entries := _carryover_entries(saved["state"])) is not None:
        _require_sizes(Archive(entries, "The state_dict")["layout"], _params(optimizer))
        if with_curvature:
            state[KEY] = {"carryover": Carryover.from_dict(entries, device_for(options))}
    return saved | {"state": state, "param_groups": groups}


def _carryover_entries(state: StateDict) -> StateDict | None:
    if KEY in state:  # Version 1 had the same entries beside the parameters.
        version, entries = Archive(state[KEY], "The state_dict")["version"], state[KEY]
    else:
        version, entries = next((e[KEY] for e in state.values() if KEY in e), (VERSION, None))
    if version > VERSION:
        raise ValueError(f"The state_dict has format {version}, which needs a newer qnopt.")
    return entries


def _counters(state: StateDict) -> dict[str, Any]:
    counted: StateDict = next((entry for entry in state.values() if "n_iter" in entry), {})
    return {name: counted.get(name, 0) for name in COUNTERS}


def _require_sizes(layout: list[list[int]], params: list[torch.Tensor]) -> None:
    for position, size in layout:
        if position >= len(params) or not (
            is_lazy(params[position]) or size_of(params[position]) == size
        ):
            raise ValueError("This state_dict was saved for parameters of other sizes.")


def _params(optimizer: torch.optim.Optimizer) -> list[torch.Tensor]:
    return [p for group in optimizer.param_groups for p in group["params"]]


def _plain(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return type(value)(map(_plain, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return value.name if isinstance(value, Method) else value
