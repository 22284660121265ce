"""Networks trained through the PyTorch and JAX adapters; docs/torch.md gives the method."""

from collections.abc import Iterator
from math import inf

import numpy as np
import torch

import problems
import qnopt
from bench.speed import races
from bench.speed.races import Task, Trace
from bench.speed.rows import Row
from qnopt.torch import QuasiNewton

LBFGS = "torch.optim.LBFGS"
OPTIMISTIX = {False: "ssbroyden-optimistix, defaults", True: "ssbroyden-optimistix, best setting"}


def measure_torch(quick: bool) -> Iterator[Row]:
    for task in races.tasks(quick):
        theirs = races.run_torch(task, torch.optim.LBFGS, 100 if quick else 3000)
        yield from _torch_race(task, theirs, quick)


def measure_jax(quick: bool) -> Iterator[Row]:
    for task in races.tasks(quick):
        peers = {
            OPTIMISTIX[tuned]: races.run_optimistix(task, tuned, 100 if quick else 3000)
            for tuned in ([True] if quick else [False, True])
        }
        yield from _jax_race(task, peers, quick)
        if task.name == "rogue wave" and not quick:
            yield _end_to_end(task, peers, 1e-4)


def _torch_race(task: Task, theirs: Trace, quick: bool) -> Iterator[Row]:
    ours, loss = races.run_torch(task, QuasiNewton, seconds=theirs.duration), theirs.losses[-1]
    work = f"PyTorch, {task.name}: time to a loss of {loss:.1e}"
    yield Row(work, LBFGS, ours.time_to_loss(loss), theirs.seconds[-1], "s", None if quick else 5)
    errors = (task.error(trace.point_at(theirs.duration)) for trace in (ours, theirs))
    work = f"PyTorch, {task.name}: relative error after {theirs.duration:.3g} s"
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
