"""The PyTorch and JAX adapters beside their peers; docs/torch.md gives the method."""

from collections.abc import Callable, Iterator
from functools import partial
from math import inf
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch

import problems
import qnopt
from bench.speed import races
from bench.speed.races import Task, Trace
from bench.speed.rows import Row, seconds
from qnopt.torch import QuasiNewton

_BARE = "the loss and gradient alone"
LBFGS = "torch.optim.LBFGS"
OPTIMISTIX = {False: "ssbroyden-optimistix, defaults", True: "ssbroyden-optimistix, best setting"}


def measure(quick: bool) -> Iterator[Row]:
    settings = {"layers": 2, "width": 10, "points": 300} if quick else {}
    problem = problems.get("nls", **settings)
    wave = races.rogue_wave(problem)
    for task in [wave] if quick else [wave, races.regression(problem)]:
        peers = {LBFGS: races.run_torch(task, torch.optim.LBFGS, 100 if quick else 4000)}
        yield from _torch_race(task, peers[LBFGS], quick)
        for tuned in [True] if quick else [False, True]:
            peers[OPTIMISTIX[tuned]] = races.run_optimistix(task, tuned, 100 if quick else 3000)
        yield from _jax_race(task, peers, quick)
        yield from _overheads(task, rounds=1 if quick else 5)
        if task is wave and not quick:
            yield _end_to_end(task, peers, 1e-4)
    for n, history in (
        [(10**5, 10)] if quick else [(10**5, 10), (10**5, 100), (10**6, 10), (10**7, 10)]
    ):
        yield _lbfgs_iteration(n, 1, history, torch.float64, 2)
    if not quick:
        yield _lbfgs_iteration(10**6, 1, 10, torch.float32, None)
    for tensors in [200] if quick else [200, 2000]:
        yield _lbfgs_iteration(10 * tensors, tensors, 10, torch.float64, None)
    for leaves in [] if quick else [50, 500]:
        yield _many_leaves(leaves)


def _torch_race(task: Task, theirs: Trace, quick: bool) -> Iterator[Row]:
    ours, loss = races.run_torch(task, QuasiNewton, seconds=theirs.duration), theirs.losses[-1]
    work = f"PyTorch, {task.name}: time to a loss of {loss:.1e}"
    yield Row(work, LBFGS, ours.time_to_loss(loss), theirs.seconds[-1], "s", None if quick else 5)
    errors = (task.error(trace.point_at(theirs.duration)) for trace in (ours, theirs))
    work = f"PyTorch, {task.name}: relative error after {theirs.duration:.2g} s"
    yield Row(work, LBFGS, next(errors), next(errors), "", None if quick else 100)


def _jax_race(task: Task, peers: dict[str, Trace], quick: bool) -> Iterator[Row]:
    run = {tuned: peers[name] for tuned, name in OPTIMISTIX.items() if name in peers}
    goal = min(trace.losses[-1] for trace in run.values())
    ours = races.run_qnopt_jax(task, goal, 2 + 2 * max(trace.duration for trace in run.values()))
    for tuned, theirs in run.items():
        loss, target = theirs.losses[-1], None if quick else 1 if tuned else 2
        work = f"JAX, {task.name}: time to a loss of {loss:.1e}"
        yield Row(work, OPTIMISTIX[tuned], ours.time_to_loss(loss), theirs.seconds[-1], "s", target)


def _end_to_end(task: Task, peers: dict[str, Trace], goal: float) -> Row:
    """A peer that never reached the goal is credited with the time at which it was stopped."""
    times = {}
    for name, trace in peers.items():
        reached = trace.time_to_error(task.error, goal)
        label = name if reached < inf else f"{name}, stopped short of it"
        times[label] = trace.compilation + min(reached, trace.duration)
    fastest = min(times, key=times.__getitem__)

    ours, problem = Trace(), problems.get("nls")

    def callback(x: np.ndarray) -> None:
        with ours.paused():
            if races.worst_error(problem, x) <= goal:
                raise StopIteration

    result = qnopt.minimize(
        problem.value_and_grad, problem.x0, jac=True, callback=callback, options={"maxtime": 60}
    )
    spent = ours.duration if result.reason == "callback" else inf
    return Row(
        f"Rogue wave to an error of {goal:.0e}, end to end", fastest, spent, times[fastest], "s", 5
    )


def _overheads(task: Task, rounds: int) -> Iterator[Row]:
    parameters, loss = task.in_torch()
    closure = partial(races.backward, parameters, loss)
    optimizer = QuasiNewton(parameters)
    counters = optimizer.state[parameters[0]]

    def torch_steps() -> int:
        before = counters.get("func_evals", 0)
        optimizer.step(closure)
        return counters["func_evals"] - before

    yield _overhead(f"PyTorch, {task.name}", torch_steps, closure, 3 * rounds)
    tree, jax_loss = task.in_jax()
    yield _jax_overhead(f"JAX, {task.name}", jax_loss, tree, rounds, 0.9)


def _jax_overhead(
    name: str, loss: Callable[..., Any], tree: Any, rounds: int, target: float | None
) -> Row:
    result, alone = None, jax.jit(jax.value_and_grad(loss))

    def iterations() -> int:
        nonlocal result
        start, state = (result.x, result.state) if result else (tree, None)
        result = qnopt.jax.minimize(loss, start, state=state, options={"maxiter": 200})
        return result.nfev

    return _overhead(name, iterations, lambda: jax.block_until_ready(alone(tree)), rounds, target)


def _overhead(
    name: str,
    train: Callable[[], int],
    evaluate: Callable[[], object],
    rounds: int,
    target: float | None = 0.9,
) -> Row:
    """Training and bare evaluations take turns, so clashes of caches and thread pools count."""
    train(), evaluate()
    counts: list[int] = []
    rows = []
    for _ in range(rounds):
        ours = seconds(lambda: counts.append(train()))
        bare = seconds(lambda: [evaluate() for _ in range(counts[-1])])
        work = f"{name}: an evaluation, with the adapter and the optimizer"
        rows.append(Row(work, _BARE, ours / counts[-1], bare / counts[-1], "s", target))
    return sorted(rows, key=lambda row: row.ratio)[rounds // 2]


def _many_leaves(count: int) -> Row:
    def loss(leaves: list[Any]) -> Any:
        x = jnp.concatenate(leaves)
        return jnp.sum(1e4 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    return _jax_overhead(f"JAX, {count} leaves of 4", loss, [jnp.full(4, -1.0)] * count, 3, None)


def _lbfgs_iteration(
    n: int, tensors: int, history: int, dtype: torch.dtype, target: float | None
) -> Row:
    ours, theirs = (
        _own_time(make, n, tensors, history, dtype)
        for make in (partial(QuasiNewton, method="l-bfgs"), torch.optim.LBFGS)
    )
    split = f" in {tensors:,} tensors" * (tensors > 1)
    kind = str(dtype).removeprefix("torch.")
    work = f"PyTorch L-BFGS iteration, n = {n:,}{split}, {kind}, {history} pairs"
    return Row(work, LBFGS, ours, theirs, "s", target)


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
    return min(per_iteration(20) for _ in range(1 if n > 10**6 else 3))
