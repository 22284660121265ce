"""Each feature at its usual size and at ten times that, beside the growth that the job needs."""

import itertools
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import problems
import qnopt
from bench.speed.iterations import bowl
from bench.speed.rows import Row, best_time


def _features(
    folder: Path,
) -> Iterator[tuple[str, int, int, Callable[[int], Callable[[], object]]]]:
    """A name, a usual size, the power of it that the job grows by, and the job at a size."""

    def run(n: int, **given: Any) -> Callable[[], Any]:
        options = {"maxiter": 20, **given.pop("options", {})}
        return partial(qnopt.minimize, bowl(n), np.ones(n), jac=True, options=options, **given)

    def differencing(n: int) -> Callable[[], object]:
        function = bowl(n)
        return lambda: qnopt.minimize(
            lambda x: function(x)[0], np.ones(n), method="ssbroyden-cubic", options={"maxiter": 5}
        )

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
    with tempfile.TemporaryDirectory() as folder:
        chosen = itertools.islice(_features(Path(folder)), 1 if quick else None)
        for name, size, power, job in chosen:
            usual, larger = (best_time(job(n), 0.2, least=2) for n in (size, 10 * size))
            peer = f"{10**power} times the cost at {size:,}"
            yield Row(f"{name}, size {10 * size:,}", peer, larger, 10**power * usual, "s")
