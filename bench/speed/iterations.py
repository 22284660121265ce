"""What the optimizer itself costs on large problems, dense and limited."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.optimize
from scipy.linalg.blas import dsymv, dsyr2
from threadpoolctl import threadpool_limits

import qnopt
from bench.speed.rows import Row, best_time
from qnopt.linalg import kernels
from qnopt.linalg.arrays import Vector
from qnopt.linalg.threads import run_parts, thread_count
from qnopt.quasi_newton.stores.triangle import Triangle

_DENSE = "ssbroyden-cubic"


def bowl(n: int) -> Callable[[Vector], tuple[float, Vector]]:
    """A quadratic that costs next to nothing and takes thousands of iterations."""
    curvatures = np.logspace(0, 8, n)

    def value_and_grad(x: Vector) -> tuple[float, Vector]:
        g = curvatures * x
        return float(np.einsum("i,i", g, x)) / 2, g

    return value_and_grad


def iteration_time(
    minimize: Callable[..., Any], n: int, skip: int, count: int, spans: int = 1, **given: Any
) -> float:
    """Seconds an iteration, with its evaluations, in the quickest span of `count` after `skip`."""
    stamps: list[float] = []

    def stamp(intermediate_result: Any) -> None:
        stamps.append(time.perf_counter())

    options = {"maxiter": skip + spans * count, "gtol": 0, **given.pop("options", {})}
    minimize(bowl(n), np.ones(n), jac=True, callback=stamp, options=options, **given)
    return np.diff(stamps[skip - 1 :: count]).min() / count


def _best(minimize: Callable[..., Any], n: int, skip: int, count: int, **given: Any) -> float:
    """Of several runs, since other users of the machine's memory slow some of them."""
    repeats = 1 if n > 10**6 else 2 if n > 10**4 else 3
    return min(iteration_time(minimize, n, skip, count, **given) for _ in range(repeats))


def _steady_state(n: int, count: int) -> float:
    """Start from a whole triangle, as late in a run, so that folds come at their usual rate."""
    state = qnopt.minimize(bowl(n), np.ones(n), (), _DENSE, True, options={"maxiter": 1}).state
    assert isinstance(state.inverse_hessian, Triangle)
    state = state._replace(inverse_hessian=state.inverse_hessian.filled())
    return _best(qnopt.minimize, n, 1, count, method=_DENSE, options={"state": state})


def _blas_iteration(n: int) -> float:
    matrix, v = np.eye(n, order="F"), np.ones(n)
    return best_time(lambda: dsyr2(1e-12, dsymv(1.0, matrix, v), v, a=matrix, overwrite_a=True))


def _reading(n: int) -> float:
    """Every core sums its share of a triangle's worth of memory, in two streams."""
    parts = thread_count()
    shares = np.ones((parts, 2, n * (n + 1) // (4 * parts)))
    return best_time(lambda: run_parts(lambda k: kernels.serial_dot(*shares[k]), parts))


_PEAK = """
import numpy as np, qnopt, psutil, resource, sys
from bench.speed.iterations import bowl
n, method = int(sys.argv[1]), sys.argv[2]
qnopt.minimize(bowl(n), np.ones(n), jac=True, method=method, options={"maxiter": n // 12 + 40})
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if psutil.MACOS else 1024))
"""


def _peak_bytes(n: int) -> float:
    """Of a whole process that runs past its first fold, when both forms of H are in memory."""
    method = "ssbroyden"  # The default's restarts would put off the fold.
    return json.loads(subprocess.check_output([sys.executable, "-c", _PEAK, str(n), method]))


def measure_dense(quick: bool) -> Iterator[Row]:
    if not quick:  # First, because a child process inherits the peak of its parent.
        n = 20_000
        ours, triangle = _peak_bytes(n) / 1e9, 4 * n * (n + 1) / 1e9
        yield Row(f"Peak memory, dense, n = {n:,}", "the triangle", ours, triangle, "GB", 1 / 1.6)
    for n, target in [(1000, 200), (2000, 500)]:
        theirs = _best(scipy.optimize.minimize, n, 1, 3, method="BFGS")
        time.sleep(0.2)  # Until BLAS's threads stop spinning.
        yield Row(
            f"Dense iteration, n = {n:,}", "SciPy BFGS", _steady_state(n, 640), theirs, "s", target
        )
    for n in [5000] if quick else [5000, 10_000, 20_000]:
        work, ours = f"Dense iteration with folds, n = {n:,}", _steady_state(n, 64)
        yield Row(work, "reading the triangle once", ours, _reading(n), "s", 1 / 1.5)
        yield Row(work, "BLAS dsymv + dsyr2", ours, _blas_iteration(n), "s", 2)
        time.sleep(0.2)


def measure_lbfgs(quick: bool) -> Iterator[Row]:
    for n in [10**5] if quick else [10**5, 10**6]:
        yield from _lbfgs_rows(n)


def measure_lbfgs_huge(quick: bool) -> Iterator[Row]:
    """Apart from the others, because SciPy takes about a minute to read so many bounds."""
    if not quick:
        yield from _lbfgs_rows(10**7)


def _lbfgs_rows(n: int) -> Iterator[Row]:
    count = max(3, 3_000_000 // n)
    # Two thirds of the variables end on a bound, and reach it at different times.
    box = scipy.optimize.Bounds(np.resize([-1, 0.1, 0.5], n), np.full(n, 2.0))
    for kind, bounds in [("free", None), ("bounded", box)]:
        given = {"method": "L-BFGS-B", "bounds": bounds, "options": {"ftol": 0}}
        ours = _best(qnopt.minimize, n, 11, count, **given)
        theirs = []
        for threads in (None, 1):  # SciPy can be faster with one BLAS thread.
            with threadpool_limits(threads):
                theirs.append(_best(scipy.optimize.minimize, n, 11, count, **given))
        work = f"L-BFGS iteration, {kind}, n = {n:,}"
        yield Row(work, "SciPy L-BFGS-B", ours, min(theirs), "s", 3)
        time.sleep(0.2)
