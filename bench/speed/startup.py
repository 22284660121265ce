"""A new process that imports a library and solves one problem, as a user's first script does."""

import compileall
import subprocess
import sys
from collections.abc import Iterator

import qnopt
from bench.speed.rows import Row, best_times

# Smooth, convex and well conditioned, so that most of the time goes on starting up.
_PROGRAM = """
import numpy as np
from {module} import minimize

weights = np.linspace(1, 30, {n})

def loss(x):
    root = np.sqrt(1 + (x - 1) ** 2)
    return weights @ root + x @ x / 2, weights * (x - 1) / root + x

result = minimize(loss, np.zeros({n}), jac=True, method={method!r})
assert result.success, result.message
"""
_MEMORY = "import psutil; print(psutil.Process().memory_info().rss / 1e6)"
_AIM = 1 / 1.25


def _run(program: str) -> bytes:
    return subprocess.check_output([sys.executable, "-c", program])


def measure(quick: bool) -> Iterator[Row]:
    compileall.compile_dir(qnopt.__path__[0], quiet=2)  # As pip has done for SciPy.
    for n in [150] if quick else [5, 150, 2000, 3000, 30_000]:
        # SciPy's own default, BFGS, is far slower at these sizes.
        programs = [
            _PROGRAM.format(module=module, n=n, method=method)
            for module, method in [("qnopt", None), ("scipy.optimize", "L-BFGS-B")]
        ]
        ours, theirs = best_times(_run, programs, rounds=1 if quick else 4)
        work, peer = f"A new process that solves one problem, n = {n:,}", "SciPy L-BFGS-B"
        yield Row(f"{work}: time", peer, ours, theirs, "s", _AIM)
        ours, theirs = (float(_run(program + _MEMORY)) for program in programs)
        yield Row(f"{work}: memory at the end", peer, ours, theirs, "MB", _AIM)
