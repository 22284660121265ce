"""The README's picture: the rogue wave's error against time, for qnopt and its peers."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import scipy.optimize
import torch
from matplotlib.figure import Figure

import problems
import qnopt
from bench.speed import races
from bench.speed.races import Trace
from qnopt.files import whole_file
from qnopt.torch import QuasiNewton


def _on_our_loss(
    minimize: Callable[..., Any], problem: problems.Problem, seconds: float, **given: Any
) -> Trace:
    problem.value_and_grad(problem.x0)
    trace = Trace()

    def noted(x: np.ndarray) -> tuple[float, np.ndarray]:
        if trace.duration >= seconds:
            raise TimeoutError
        value, gradient = problem.value_and_grad(x)
        trace.note(value, lambda: x)
        return value, gradient

    with suppress(TimeoutError):
        minimize(noted, problem.x0, jac=True, **given)
    return trace


def draw(path: Path, quick: bool) -> None:
    problem, seconds = problems.get("nls", layers=4, width=20, points=4000), 1 if quick else 20
    task = races.rogue_wave(problem)
    traces = {
        "qnopt, on its own loss": _on_our_loss(qnopt.minimize, problem, seconds),
        "qnopt, on a PyTorch loss": races.run_torch(task, QuasiNewton, seconds=seconds),
        "ssbroyden-optimistix, best setting": races.run_optimistix(task, True, 200 * seconds),
        "torch.optim.LBFGS": races.run_torch(task, torch.optim.LBFGS, seconds=seconds),
        "SciPy BFGS, on qnopt's loss": _on_our_loss(
            scipy.optimize.minimize, problem, seconds, method="BFGS", options={"gtol": 0}
        ),
    }
    styles = [
        ("C0", "-", 2.5),
        ("C0", "--", 1.5),
        ("C2", "-", 1.5),
        ("C1", "-", 1.5),
        ("C7", "-", 1.5),
    ]
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    axes = figure.subplots()
    for (name, trace), (colour, dashes, width) in zip(traces.items(), styles, strict=True):
        times = np.linspace(0, min(seconds, trace.duration), 200)
        errors = [task.error(trace.point_at(time)) for time in times]
        axes.semilogy(times, errors, dashes, color=colour, linewidth=width, label=name)
    axes.set(xlabel="seconds, compilation left out", ylabel="relative L2 error", xlim=(0, seconds))
    axes.set_title("The rogue wave: one 4×20 network, one start, 4,000 fixed points")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False, fontsize="small")
    with whole_file(path) as file:
        figure.savefig(file, format=path.suffix.removeprefix(".") or "png", dpi=110)
