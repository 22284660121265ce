"""Whole calls with bounds and a few constraints, beside SLSQP."""

from collections.abc import Callable, Iterator
from functools import partial
from math import inf
from statistics import geometric_mean
from time import perf_counter
from typing import Any

import numpy as np
import scipy.optimize
from scipy.optimize import Bounds, LinearConstraint, OptimizeResult

import qnopt
from bench.speed.rows import Row, best_time, seconds
from qnopt.linalg.arrays import Vector

_PEER = "SciPy SLSQP"
_AIM = 20
_PATIENCE = 10  # Seconds, after which SLSQP is stopped if the aim is met. It can take minutes.


def portfolio(n: int) -> dict[str, Any]:
    """The least variance under a model of ten factors, for a given return, with no short sales."""
    rng = np.random.default_rng(0)
    loadings, own = rng.normal(0.1, 0.3, (10, n)), rng.uniform(0.2, 1, n)
    returns = rng.normal(0.05, 0.03, n)

    def variance(x: Vector) -> tuple[Any, Vector]:
        exposures = loadings @ x
        gradient = 2 * n * (exposures @ loadings + own * x)  # n keeps the minimum near 1.
        return gradient @ x / 2, gradient

    return {
        "fun": variance,
        "x0": np.full(n, 1 / n),
        "bounds": Bounds(np.zeros(n), np.full(n, 5 / n)),
        "constraints": [
            LinearConstraint(np.ones(n), 1, 1),
            LinearConstraint(returns, np.quantile(returns, 0.7), inf),
        ],
    }


def maximum_entropy(n: int) -> dict[str, Any]:
    """The distribution on n points of greatest entropy with a given mean and variance."""
    moments, wanted = np.linspace(-1, 1, n) ** np.arange(3)[:, None], [1, 0.2, 0.2]

    def negative_entropy(p: Vector) -> tuple[Any, Vector]:
        logarithms = np.log(n * p)
        return p @ logarithms, logarithms + 1

    return {
        "fun": negative_entropy,
        "x0": np.full(n, 1 / n),
        "bounds": Bounds(np.full(n, 1e-9 / n), np.ones(n)),
        "constraints": LinearConstraint(moments, wanted, wanted),
    }


_PROBLEMS = {"Portfolio": portfolio, "Maximum entropy": maximum_entropy}


def _our_time(problem: dict[str, Any], timer: Callable[..., float] = best_time) -> float:
    """Infinite unless the call succeeds."""
    results = []
    time = timer(lambda: results.append(qnopt.minimize(jac=True, **problem)))
    return time if results[-1].success else inf


def _slsqp(problem: dict[str, Any], limit: float = inf) -> OptimizeResult:
    began = perf_counter()

    def stop_if_late(x: Vector) -> None:
        if perf_counter() - began > limit:
            raise StopIteration

    result = scipy.optimize.minimize(
        jac=True, callback=stop_if_late, options={"maxiter": 10**4}, **problem
    )
    result.seconds = perf_counter() - began
    return result


def measure(quick: bool) -> Iterator[Row]:
    small = [make(10) for make in _PROBLEMS.values()]
    ours = geometric_mean(map(_our_time, small))
    calls = (partial(scipy.optimize.minimize, jac=True, **problem) for problem in small)
    theirs = geometric_mean(map(best_time, calls))
    yield Row("Portfolio and maximum entropy, n = 10", _PEER, ours, theirs, "s", 1 / 3)

    for title, make in _PROBLEMS.items():
        times = {}
        for n in [200] if quick else [1000, 2000]:
            ours = times[n] = _our_time(make(n), partial(best_time, least=1))
            result = _slsqp(make(n), max(_PATIENCE, _AIM * ours) if ours < inf else _PATIENCE)
            peer = _PEER if result.success else f"{_PEER}, stopped before it converged"
            target = None if quick else _AIM
            yield Row(f"{title}, n = {n:,}", peer, ours, result.seconds, "s", target)
        if not quick:  # SLSQP's workspace would be 0.7 TB.
            ours, peer = _our_time(make(100_000), seconds), "100 times the cost at 1,000"
            yield Row(f"{title}, n = 100,000", peer, ours, 100 * times[1000], "s")
