"""Whole calls: small problems, a new process, and each feature at two sizes."""

import itertools
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import scipy.optimize
from matplotlib.figure import Figure

import problems
import qnopt
from bench.speed.iterations import bowl
from bench.speed.rows import Row, best_time
from qnopt.linalg.arrays import Vector

Small = tuple[Callable[[Vector], Any], Callable[[Vector], Vector], Vector]


def _rosenbrock(x: Vector) -> Any:
    """SciPy's own costs more than an iteration does."""
    across, along = x[1:] - x[:-1] ** 2, 1 - x[:-1]
    return 100 * (across @ across) + along @ along


def _rosenbrock_gradient(x: Vector) -> Vector:
    across, gradient = x[1:] - x[:-1] ** 2, np.zeros(len(x))
    gradient[:-1] = -400 * x[:-1] * across - 2 * (1 - x[:-1])
    gradient[1:] += 200 * across
    return gradient


def _small_problems(n: int) -> list[Small]:
    """Rosenbrock's function, a random quadratic and a logistic regression."""
    rng = np.random.default_rng(n)
    root, data = rng.standard_normal((2 * n, n)), rng.standard_normal((5 * n + 20, n))
    b = rng.standard_normal(n)
    Q = root.T @ root
    return [
        (_rosenbrock, _rosenbrock_gradient, np.resize([-1.2, 1.0], n)),
        (lambda x: x @ Q @ x / 2 - b @ x, lambda x: Q @ x - b, np.zeros(n)),
        (
            lambda x: np.logaddexp(0, data @ x).sum(),
            lambda x: data.T @ (1 / (1 + np.exp(-data @ x))),
            np.full(n, 0.3),
        ),
    ]


def _whole_calls(n: int, exact: bool, budget: float) -> Iterator[Row]:
    def mean_time(minimize: Callable[..., Any], **given: Any) -> float:
        return geometric_mean(
            best_time(partial(minimize, f, x0, jac=g if exact else None, **given), budget)
            for f, g, x0 in _small_problems(n)
        )

    theirs = mean_time(scipy.optimize.minimize)
    work = f"Whole call, n = {n}, {'with' if exact else 'without'} jac"
    yield Row(work, "SciPy BFGS", mean_time(qnopt.minimize), theirs, "s", 2)
    yield Row(
        f"{work}, at SciPy's gtol", "SciPy BFGS", mean_time(qnopt.minimize, tol=1e-5), theirs, "s"
    )


def _new_process(module: str) -> float:
    program = f"from {module} import minimize; minimize(lambda x: (x - 1) @ (x - 1), [0.0] * 5)"
    return best_time(lambda: subprocess.run([sys.executable, "-c", program], check=True), 2)


def _features(
    folder: Path,
) -> Iterator[tuple[str, int, int, Callable[[int], Callable[[], object]]]]:
    """A name, a usual size, the power of it that the job grows by, and the job at a size."""

    def run(n: int, **given: Any) -> Callable[[], Any]:
        options = {"maxiter": 20, **given.pop("options", {})}
        return partial(qnopt.minimize, bowl(n), np.ones(n), jac=True, options=options, **given)

    def differencing(n: int) -> Callable[[], object]:
        function = bowl(n)
        return lambda: qnopt.minimize(lambda x: function(x)[0], np.ones(n), options={"maxiter": 5})

    def checkpointed(n: int) -> Callable[[], object]:
        paths = (folder / f"run-{n}-{number}" for number in itertools.count())
        return lambda: run(n, options={"checkpoint": next(paths)})()

    def plot(count: int) -> Callable[[], object]:
        history = run(2000, method="l-bfgs", options={"maxiter": count})().history

        def draw() -> None:
            figure = Figure()
            history.plot(ax=figure.subplots())
            figure.savefig(folder / "plot.png")

        return draw

    def predict(count: int) -> Callable[[], object]:
        wave, points = problems.get("nls"), np.random.default_rng(0).uniform(-1, 1, (count, 2))
        return lambda: wave.predict(wave.x0, points)

    yield (
        "Bounds as a list of pairs, 20 iterations",
        40_000,
        1,
        lambda n: run(n, bounds=[(0.1, None)] * n),
    )
    yield "A callback, 20 iterations", 40_000, 1, lambda n: run(n, callback=lambda x: None)
    yield "A checkpoint, 20 iterations", 40_000, 1, checkpointed
    yield "Differencing, 5 dense iterations", 200, 2, differencing
    yield "Plotting a history", 1000, 1, plot
    yield "Predicting the rogue wave", 600_000, 1, predict


def measure(quick: bool) -> Iterator[Row]:
    for n in [10] if quick else [2, 10, 50]:
        for exact in (True, False):
            yield from _whole_calls(n, exact, 0.02 if quick else 0.1)
    ours, theirs = _new_process("qnopt"), _new_process("scipy.optimize")
    yield Row("A new process that solves a small problem", "SciPy", ours, theirs, "s", 1 / 1.5)
    if quick:
        return
    with tempfile.TemporaryDirectory() as folder:
        for name, size, power, job in _features(Path(folder)):
            usual, larger = (best_time(job(n), 0.2, least=2) for n in (size, 10 * size))
            peer = f"{10**power} times the cost at {size:,}"
            yield Row(f"{name}, size {10 * size:,}", peer, larger, 10**power * usual, "s")
