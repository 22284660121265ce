"""Whole default calls on small problems, whose functions cost less than an iteration."""

from collections.abc import Callable, Iterator
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np
import scipy.optimize

import qnopt
from bench.speed.rows import Row, best_times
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


def _whole_calls(n: int, exact: bool, rounds: int) -> Iterator[Row]:
    rivals = scipy.optimize.minimize, qnopt.minimize, partial(qnopt.minimize, tol=1e-5)

    def times(f: Any, g: Any, x0: Vector) -> list[float]:
        return best_times(lambda run: run(f, x0, jac=g if exact else None), rivals, rounds)

    table = [times(*problem) for problem in _small_problems(n)]
    theirs, ours, with_tol = map(geometric_mean, zip(*table, strict=True))
    work = f"Whole call, n = {n}, {'with' if exact else 'without'} jac"
    yield Row(work, "SciPy BFGS", ours, theirs, "s", 1 if n == 2 else 2)
    yield Row(f"{work}, at SciPy's gtol", "SciPy BFGS", with_tol, theirs, "s")


def measure(quick: bool) -> Iterator[Row]:
    for n in [10] if quick else [2, 10, 50]:
        for exact in (True, False):
            yield from _whole_calls(n, exact, 3 if quick else 300 // n)
