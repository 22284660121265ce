"""The budgeted subspace beside our other stores and SciPy. Run as a program, this draws the widths.

python -m bench.speed.subspace FILE.png
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import inf
from statistics import geometric_mean
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

import problems
import qnopt
from bench.reproduce import paper
from bench.speed.cheap_objectives import CASES, Case
from bench.speed.iterations import iteration_time
from bench.speed.rows import HEADER, Row, best_time
from qnopt.linalg import kernels
from qnopt.linalg.arrays import Vector
from qnopt.linalg.threads import run_parts, thread_count

_DENSE = "ssbroyden-cubic"
_L_BFGS_B = partial(scipy.optimize.minimize, method="L-BFGS-B", options={"ftol": 0, "gtol": 0})


class Run(NamedTuple):
    """The lowest loss, and the time, after each evaluation."""

    losses: Vector
    seconds: Vector

    def cost(self, goal: float) -> tuple[float, float]:
        """The evaluations and the seconds that it took to reach a loss."""
        reached = np.flatnonzero(self.losses <= goal)
        return (reached[0] + 1, self.seconds[reached[0]]) if len(reached) else (inf, inf)


def run(
    minimize: Callable[..., Any],
    case: Case,
    goal: float = -inf,
    evaluations: float = inf,
    seconds: float = inf,
) -> Run:
    (loss, start), notes, began = case, [], perf_counter()

    def noted(x: Vector) -> tuple[float, Vector]:
        value, gradient = loss(x)
        notes.append((value, perf_counter() - began))
        if value <= goal or len(notes) >= evaluations or notes[-1][1] >= seconds:
            raise TimeoutError
        return value, gradient

    with suppress(TimeoutError):
        minimize(noted, start, jac=True)
    losses, times = np.transpose(notes)
    return Run(np.minimum.accumulate(losses), times)


def _cheap_rows(sizes: list[int]) -> Iterator[Row]:
    """To 1e-7 of the gap between the start and the peer's lowest loss in 600 evaluations."""
    peer, ratios = "SciPy L-BFGS-B, one BLAS thread", []
    _load_kernels()
    for n in sizes:
        for name, make in CASES.items():
            case = make(n, np.random.default_rng(n))
            with threadpool_limits(1):
                first = run(_L_BFGS_B, case, evaluations=600)
                goal = first.losses[-1] + 1e-7 * (first.losses[0] - first.losses[-1])
                again = [run(_L_BFGS_B, case, goal) for _ in range(2 if n <= 10**4 else 0)]
            runs = [run(qnopt.minimize, case, goal, 1800) for _ in range(1 + len(again))]
            ours, theirs = (min(r.cost(goal) for r in side) for side in (runs, [first, *again]))
            ratios.append(np.divide(ours, theirs))
            yield Row(f"{name}, n = {n:,}: evaluations", peer, ours[0], theirs[0], "", 1 / 3)
            yield Row(f"{name}, n = {n:,}: time", peer, ours[1], theirs[1], "s", 1 / 3)
    evaluations, time = map(geometric_mean, np.transpose(ratios))
    yield Row("Their evaluations, in geometric mean", peer, evaluations, 1, "", 1 / 1.2)
    yield Row("Their time, in geometric mean", peer, time, 1, "", 1)


def measure_cheap(quick: bool) -> Iterator[Row]:
    return _cheap_rows([5000] if quick else [5000, 22_500, 100_000])


def measure_cheap_million(quick: bool) -> Iterator[Row]:
    return _cheap_rows([10_000 if quick else 1_000_000])


def _load_kernels() -> None:
    """The section on new processes has the cost of that."""
    iteration_time(qnopt.minimize, 100_000, 1, 40)  # Past a compression.


def measure_iteration(quick: bool) -> Iterator[Row]:
    """On a quadratic that costs next to nothing, over the quickest of four compressions' cycles."""
    method = replace(qnopt.METHODS["l-ssbroyden"], adaptive_restart=False)
    for n, budget in [(70_000, 40)] if quick else [(12_000, 800), (50_000, 200), (500_000, 200)]:
        given = {"method": method, "options": {"maxcor": budget // 2}}
        ours = iteration_time(qnopt.minimize, n, budget, budget // 4, 4, **given)
        work = f"An iteration with compression, n = {n:,}, {budget} rows"
        yield Row(
            work, "reading the basis twice", ours, 2 * _reading(n * budget * 7 // 8), "s", 1 / 1.5
        )


def _reading(entries: int) -> float:
    """Every core sums its share of that many float32 entries' bytes, in two streams."""
    parts = thread_count()
    shares = np.ones((parts, 2, entries // (4 * parts)))
    return best_time(lambda: run_parts(lambda k: kernels.serial_dot(*shares[k]), parts))


def measure_headline(quick: bool) -> Iterator[Row]:
    settings, goal = (
        ({"layers": 3, "width": 40, "points": 500}, 0.3) if quick else (paper.HEADLINE, 1e-5)
    )
    problem = problems.get("nls", **settings)

    def seconds_to_goal(method: str | None) -> float:
        def watch(row: dict[str, float]) -> None:
            if max(row["error u"], row["error v"]) <= goal:
                raise TimeoutError(row["seconds"])

        try:
            problems.train(problem, method=method, callback=watch, **paper.OUR_HEADLINE)
        except TimeoutError as reached:
            return reached.args[0]
        return inf

    _load_kernels()
    work = f"The rogue wave, {len(problem.x0):,} weights, to an error of {goal:g}"
    yield Row(work, "our whole matrix", seconds_to_goal(None), seconds_to_goal(_DENSE), "s", 1.5)


_STORES: dict[str, dict[str, Any]] = {
    "whole matrix": {"method": _DENSE},
    "subspace, 100 rows": {"method": "l-ssbroyden", "options": {"maxcor": 50}},
    "subspace, 400 rows": {"method": "l-ssbroyden", "options": {"maxcor": 200}},
    "subspace, 1,600 rows": {"method": "l-ssbroyden", "options": {"maxcor": 800}},
    "L-BFGS, 50 pairs": {"method": "l-bfgs", "options": {"maxcor": 50}},
}
_GOAL = 1e-5
_PATIENCE = 1.5  # A store is stopped at this many times the default's time.
_WHOLE_UP_TO = 20_000  # Variables, whose triangle takes 1.6 GB.


def _time_stores(width: int, goal: float) -> dict[str, float]:
    """Each store's seconds to the goal on the rogue wave."""
    few = {"points": 500, "initial_points": 64, "boundary_points": 64}
    problem = problems.get("nls", layers=4, width=width, **few)
    problem.value_and_grad(problem.x0)

    def seconds(limit: float = inf, **given: Any) -> float:
        """A short run is repeated, since the loading of a kernel would show in it."""
        case, minimize = (problem.value_and_grad, problem.x0), partial(qnopt.minimize, **given)
        repeats = range(2 if width <= 40 else 1)
        return min(run(minimize, case, goal, inf, limit).cost(goal)[1] for _ in repeats)

    times = {"the default": seconds()}
    for name, given in _STORES.items():
        if given["method"] != _DENSE or len(problem.x0) <= _WHOLE_UP_TO:
            times[name] = seconds(_PATIENCE * times["the default"], **given)
    return times


def _time_widths(quick: bool) -> dict[int, dict[str, float]]:
    _load_kernels()
    widths, goal = ([20, 32], 0.1) if quick else ([20, 24, 28, 40, 64, 128, 256], _GOAL)
    return {width: _time_stores(width, goal) for width in widths}


def _width_rows(times: dict[int, dict[str, float]]) -> Iterator[Row]:
    for width, seconds in times.items():
        best = min(list(seconds)[1:], key=seconds.__getitem__)
        work = f"The rogue wave, 4×{width}: time to equal loss"
        yield Row(
            work, f"our best store ({best})", seconds["the default"], seconds[best], "s", 1 / 1.5
        )


def measure_widths(quick: bool) -> Iterator[Row]:
    return _width_rows(_time_widths(quick))


def draw(times: dict[int, dict[str, float]], path: str) -> None:
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    axes, widths = figure.subplots(), list(times)
    for name, marker in zip(["the default", *_STORES], "osv^Dx", strict=True):
        seconds = [times[width].get(name, inf) for width in widths]
        if min(seconds) == inf:
            name += " (always stopped)"
        style = {"linewidth": 2.5} if name == "the default" else {"linewidth": 1, "linestyle": "--"}
        axes.loglog(widths, seconds, marker=marker, markersize=5, label=name, **style)
    axes.set_xticks(widths, map(str, widths))
    axes.set_xticks([], minor=True)
    axes.set(xlabel="width of the four hidden layers", ylabel=f"seconds to a loss of {_GOAL:g}")
    axes.set_title(
        f"The rogue wave. A store is stopped at {_PATIENCE} times the default's time.", size=10
    )
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False, fontsize="small")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    [target] = sys.argv[1:]
    measured = _time_widths(quick=False)
    print(HEADER, *(row.markdown() for row in _width_rows(measured)), sep="\n")
    draw(measured, target)
