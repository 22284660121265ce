"""An iteration of "l-bfgs" through the PyTorch adapter, beside `torch.optim.LBFGS`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

from bench.speed.races import Trace
from bench.speed.rows import Row
from qnopt.torch import QuasiNewton


def measure(quick: bool) -> Iterator[Row]:
    for n in [10**5] if quick else [10**5, 10**6, 10**7]:
        for dtype in (torch.float64, torch.float32):
            yield _iteration(n, 1, 10, dtype)
    if not quick:
        yield _iteration(10**5, 1, 100, torch.float64)
    for tensors in [200] if quick else [200, 2000]:
        yield _iteration(10 * tensors, tensors, 10, torch.float64)


def _iteration(n: int, tensors: int, history: int, dtype: torch.dtype) -> Row:
    ours, theirs = (
        _own_time(make, n, tensors, history, dtype)
        for make in (partial(QuasiNewton, method="l-bfgs"), torch.optim.LBFGS)
    )
    split = f" in {tensors:,} tensors" if tensors > 1 else ""
    kind = str(dtype).removeprefix("torch.")
    work = f"PyTorch L-BFGS iteration, n = {n:,}{split}, {kind}, {history} pairs"
    return Row(work, "torch.optim.LBFGS", ours, theirs, "s", 1)


def _own_time(make: Any, n: int, tensors: int, history: int, dtype: torch.dtype) -> float:
    """For one iteration with a full history, on a quadratic whose own time is left out."""
    parameters = [torch.nn.Parameter(part) for part in torch.ones(n, dtype=dtype).chunk(tensors)]
    diagonals = torch.logspace(0, 6, n, dtype=dtype).chunk(tensors)
    limits = {"max_eval": 10**6, "tolerance_grad": 0, "tolerance_change": 0}
    optimizer = make(parameters, history_size=history, line_search_fn="strong_wolfe", **limits)
    counters, trace = optimizer.state[parameters[0]], Trace()

    @torch.no_grad()
    def closure() -> Any:
        with trace.paused():
            total = torch.zeros((), dtype=dtype)
            for parameter, diagonal in zip(parameters, diagonals, strict=True):
                parameter.grad = diagonal * parameter
                total += parameter.grad @ parameter
            return total / 2

    def per_iteration(max_iter: int) -> float:
        nonlocal trace
        optimizer.param_groups[0]["max_iter"] = max_iter
        trace, before = Trace(), counters.get("n_iter", 0)
        optimizer.step(closure)
        with trace.paused():
            return trace.duration / (counters["n_iter"] - before)

    per_iteration(history + 1)
    return per_iteration(10) if n > 10**6 else min(per_iteration(20) for _ in range(3))
