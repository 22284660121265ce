"""Evaluations that a default call needs, counted and judged by the benchmark suite.

No time is measured, so these sections need no quiet machine.
"""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import scipy.optimize

import qnopt
from bench import Problem, benchmark
from bench.speed import nist
from bench.speed.rows import Row
from bench.suite.naming.cutest_sets import CUTEST_SETS
from bench.suite.reporting.verdicts import Verdict
from qnopt.linalg.arrays import Vector

BUDGET = 1000
_PEERS = {
    "scipy-bfgs": "SciPy BFGS",
    "scipy-l-bfgs-b": "SciPy L-BFGS-B",
    "scipy-slsqp": "SciPy SLSQP",
}


def _compare(kind: str, problems: list[Any], peer: str, target: float | None) -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        settings: dict[str, Any] = {"seeds": 1, "budget": BUDGET, "timeout": np.inf, "jobs": -1}
        results = benchmark(
            problems, ["default", peer], out=folder, report=False, progress=False, **settings
        )
    for run in results.runs:
        if run.verdict == Verdict.ERROR:
            print(f"{run.solver} on {run.problem}: {run.record.message}", file=sys.stderr)
    work, costs = f"{len(problems)} {kind}", results.costs("evaluations")
    if (both := np.isfinite(costs).all(axis=1)).any():
        ours, theirs = map(geometric_mean, costs[both].T)
        yield Row(f"{work}: evaluations where both succeed", _PEERS[peer], ours, theirs, "", target)
    verdicts = np.reshape([run.verdict for run in results.runs], costs.shape)
    elsewhere = (verdicts == Verdict.OTHER_MINIMUM).sum(axis=0)
    ours, theirs = (verdicts != Verdict.SOLVED).sum(axis=0) - elsewhere
    yield Row(f"{work}: runs that reach no minimum", _PEERS[peer], ours, theirs, "", 1)
    ours, theirs = elsewhere
    yield Row(f"{work}: runs that end in a higher minimum", _PEERS[peer], ours, theirs, "")


def _cutest(title: str, quick: bool) -> list[str]:
    return [f"cutest:{name}" for name in CUTEST_SETS[title][: 3 if quick else None]]


def measure_cutest(quick: bool) -> Iterator[Row]:
    free, bounded = _cutest("cutest", quick), _cutest("cutest-bounded", quick)
    yield from _compare("unconstrained CUTEst problems", free, "scipy-bfgs", 1 / 0.8)
    yield from _compare("bounded CUTEst problems", bounded, "scipy-l-bfgs-b", 1)


def measure_more_cutest(quick: bool) -> Iterator[Row]:
    free, bounded = _cutest("cutest-more", quick), _cutest("cutest-more-bounded", quick)
    yield from _compare("other unconstrained CUTEst problems", free, "scipy-bfgs", 1 / 0.8)
    yield from _compare("other bounded CUTEst problems", bounded, "scipy-l-bfgs-b", 1 / 0.9)


def measure_unseen_cutest(quick: bool) -> Iterator[Row]:
    free, bounded = _cutest("cutest-unseen", quick), _cutest("cutest-unseen-bounded", quick)
    yield from _compare("unseen unconstrained CUTEst problems", free, "scipy-bfgs", 1 / 0.8)
    yield from _compare("unseen bounded CUTEst problems", bounded, "scipy-l-bfgs-b", 1 / 0.9)


def measure_constrained(quick: bool) -> Iterator[Row]:
    problems = _cutest("cutest-constrained", quick)
    yield from _compare("constrained CUTEst problems", problems, "scipy-slsqp", 1)


def measure_nist(folder: Path) -> Iterator[Row]:
    fits = list(nist.fits(folder))
    yield from _compare("NIST fits", fits, "scipy-bfgs", 1)
    rng = np.random.default_rng(0)
    for spread, label in [(0, "NIST's starts"), (0.02, "starts moved by 2%")]:
        starts = [fit.x0 * rng.normal(1, spread, len(fit.x0)) for fit in fits]
        ours, theirs = (
            sum(not _is_right(minimize, *pair) for pair in zip(fits, starts, strict=True))
            for minimize in (qnopt.minimize, scipy.optimize.minimize)
        )
        work = f"{len(fits)} NIST fits, default settings, {label}"
        yield Row(f"{work}: wrong or not reported as a success", "SciPy BFGS", ours, theirs, "")


def _is_right(minimize: Callable[..., Any], fit: Problem, start: Vector) -> bool:
    with np.errstate(all="ignore"):
        result = minimize(fit.value_and_grad, start, jac=True)
    assert fit.minimum is not None
    # One fit is exact, and no float64 parameters reproduce its certified 1.4e-25.
    return bool(result.success) and abs(result.fun - fit.minimum) <= 1e-6 * fit.minimum + 1e-18
