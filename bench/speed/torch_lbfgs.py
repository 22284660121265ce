"""An iteration of "l-bfgs" through the PyTorch adapter, beside `torch.optim.LBFGS`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from bench.speed.races import Trace
from bench.speed.rows import Row
from qnopt.torch import QuasiNewton

# Weights and pairs. torch's default is 100 pairs, which would take 16 GB at the largest size.
_SIZES = [(10**5, 10), (10**5, 100), (10**6, 10), (10**6, 100), (10**7, 10)]
_ENTRIES_IN_A_LONG_RUN = 10**8  # With so many, one round of 20 iterations takes seconds.


def measure(quick: bool) -> Iterator[Row]:
    for n, history in _SIZES[:1] if quick else _SIZES:
        for dtype in (torch.float64, torch.float32):
            yield _iteration(n, 1, history, dtype)
    for tensors in [200] if quick else [200, 2000]:
        yield _iteration(10 * tensors, tensors, 10, torch.float64)


def _iteration(n: int, tensors: int, history: int, dtype: torch.dtype) -> Row:
    """The two take turns, which evens out whatever else the machine is doing."""
    makers = partial(QuasiNewton, method="l-bfgs"), torch.optim.LBFGS
    timers = [_timer(make, n, tensors, history, dtype) for make in makers]
    rounds = 1 if n * history >= _ENTRIES_IN_A_LONG_RUN else 5
    ours, theirs = np.median([[timer() for timer in timers] for _ in range(rounds)], axis=0)
    split = f" in {tensors:,} tensors" if tensors > 1 else ""
    kind = str(dtype).removeprefix("torch.")
    work = f"PyTorch L-BFGS iteration, n = {n:,}{split}, {kind}, {history} pairs"
    return Row(work, "torch.optim.LBFGS", ours, theirs, "s", 1)


def _timer(
    make: Any, n: int, tensors: int, history: int, dtype: torch.dtype
) -> Callable[[], float]:
    """It times an iteration with a full history, on a quadratic whose own time is left out."""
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

    def per_iteration(max_iter: int = 20) -> float:
        nonlocal trace
        optimizer.param_groups[0]["max_iter"] = max_iter
        trace, before = Trace(), counters.get("n_iter", 0)
        optimizer.step(closure)
        with trace.paused():
            return trace.duration / (counters["n_iter"] - before)

    per_iteration(history + 1)
    return per_iteration
