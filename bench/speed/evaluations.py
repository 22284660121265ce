"""Evaluations that the default method needs to close all but 1e-7 of the initial gap.

The peers run with their tolerances at zero, and everyone has 1,000 evaluations. Where the minimum
is not certified, it is the lowest value that any solver found.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from math import inf
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import scipy.optimize

import qnopt
from bench.speed import nist
from bench.speed.rows import Row
from bench.suite.measuring import cutest
from qnopt.linalg.arrays import Vector

BUDGET = 1000
BFGS, LBFGSB = "SciPy BFGS", "SciPy L-BFGS-B"
_SOLVERS: dict[str, Callable[..., Any]] = {
    "qnopt": qnopt.minimize,
    BFGS: partial(scipy.optimize.minimize, method="BFGS", options={"gtol": 0, "maxiter": BUDGET}),
    LBFGSB: partial(scipy.optimize.minimize, method="L-BFGS-B", options={"gtol": 0, "ftol": 0}),
}
Problem = tuple[Callable[[Vector], tuple[float, Vector]], Vector, Any, float | None]


class _OutOfBudget(Exception):
    pass


def _values(solver: str, problem: Problem) -> Vector:
    function, x0, bounds, _ = problem
    values: list[float] = []

    def noted(x: Vector) -> tuple[float, Vector]:
        if len(values) == BUDGET:
            raise _OutOfBudget
        f, g = function(x)
        values.append(f if np.isfinite(f) else inf)
        return f, g

    with suppress(_OutOfBudget), np.errstate(all="ignore"):
        _SOLVERS[solver](noted, x0, jac=True, bounds=bounds)
    return np.array(values)


def _costs(problem: Problem, solvers: list[str]) -> dict[str, float]:
    runs = {solver: _values(solver, problem) for solver in solvers}
    least = min(map(min, runs.values())) if problem[3] is None else problem[3]
    goal = least + 1e-7 * (runs["qnopt"][0] - least)
    hits = {name: np.flatnonzero(run <= goal).tolist() for name, run in runs.items()}
    return {name: min(found, default=inf) + 1 for name, found in hits.items()}


def _compare(
    name: str, chosen: Iterable[Problem], peers: list[str], target: float
) -> Iterator[Row]:
    costs = [_costs(problem, ["qnopt", *peers]) for problem in chosen]
    both = [(cost["qnopt"], cost[peers[0]]) for cost in costs]
    ours, theirs = map(geometric_mean, zip(*(p for p in both if max(p) < inf), strict=True))
    work = f"{len(costs)} {name}"
    yield Row(f"{work}: evaluations where both succeed", peers[0], ours, theirs, "", target)
    for peer in peers:
        unsolved = (sum(cost[solver] == inf for cost in costs) for solver in ("qnopt", peer))
        yield Row(f"{work}: left unsolved", peer, next(unsolved), next(unsolved), "", 1)


def measure(quick: bool) -> Iterator[Row]:
    for kind, names, peers, target in [
        ("unconstrained", cutest.UNCONSTRAINED, [BFGS, LBFGSB], 1 / 0.8),
        ("bounded", cutest.BOUNDED, [LBFGSB], 1),
    ]:
        chosen = ((*cutest.load(name), None) for name in names[: 3 if quick else None])
        yield from _compare(f"{kind} CUTEst problems", chosen, peers, target)


def measure_nist(folder: Path) -> Iterator[Row]:
    fits = list(nist.fits(folder))
    chosen = ((fit.value_and_grad, fit.start, None, fit.certified) for fit in fits)
    yield from _compare("NIST fits", chosen, [BFGS], 1)

    def missed(minimize: Callable[..., Any], starts: list[Vector]) -> int:
        with np.errstate(all="ignore"):
            results = [
                minimize(f.value_and_grad, x, jac=True) for f, x in zip(fits, starts, strict=True)
            ]
        # One fit is exact, and no float64 parameters reproduce its certified 1.4e-25.
        return sum(
            not (result.success and abs(result.fun - fit.certified) <= 1e-6 * fit.certified + 1e-18)
            for fit, result in zip(fits, results, strict=True)
        )

    rng = np.random.default_rng(0)
    for spread, label in [(0, "NIST's starts"), (0.02, "starts moved by 2%")]:
        starts = [fit.start * rng.normal(1, spread, len(fit.start)) for fit in fits]
        work = (
            f"{len(fits)} NIST fits, default settings, {label}: wrong or not reported as a success"
        )
        ours, theirs = missed(qnopt.minimize, starts), missed(scipy.optimize.minimize, starts)
        yield Row(work, BFGS, ours, theirs, "")
