"""Loss and gradient of the PDEs beside JAX and PyTorch, with the same weights and points.

The timing happens in a process of its own. There glibc is told to keep freed memory, without which
both peers lose up to half their speed on large batches to page faults.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import astuple
from typing import Any

import autograd.numpy as anp
import numpy as np

import problems
from bench.speed.rows import Row, best_time

KEEP_FREED_MEMORY = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**32 - 1),
    "MALLOC_ARENA_MAX": "1",
}

USERS_OWN = problems.Equation(
    name="a user's sine-Gordon",
    domain={"x": (-4, 4), "y": (-4, 4), "t": (0, 2)},
    residual=lambda u, u_tt, u_xx, u_yy: u_tt - u_xx - u_yy + anp.sin(u),
    conditions=[
        problems.Initial(u=lambda x, y: anp.exp(-(x**2) - y**2), u_t=0),
        problems.Neumann("x", u_x=0),
        problems.Periodic("y"),
    ],
)

# Equation, layers, width, points, activation. A quick run takes the first three.
CASES: list[tuple[Any, int, int, int, str]] = [
    ("nls", 4, 20, 4000, "tanh"),
    ("cbs", 2, 16, 1000, "tanh"),
    (USERS_OWN, 3, 24, 3000, "sine"),
    ("kp", 2, 16, 1000, "tanh"),
    ("burgers", 4, 20, 8000, "tanh"),
    ("nls", 8, 40, 10000, "tanh"),
    ("cbs", 5, 48, 4000, "tanh"),
    ("kp", 5, 48, 4000, "tanh"),
    ("burgers", 6, 64, 10000, "tanh"),
    (USERS_OWN, 4, 100, 4000, "tanh"),
]


def measure(quick: bool) -> Iterator[Row]:
    command = [sys.executable, "-m", "bench.speed.losses", *["quick"] * quick]
    environment = os.environ | KEEP_FREED_MEMORY
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as child:
        for line in child.stdout or ():
            yield Row(*json.loads(line))
    if child.returncode:
        raise ChildProcessError(f"timing the losses failed with status {child.returncode}")


def _rows(quick: bool) -> Iterator[Row]:
    budget = 0.1 if quick else 0.5
    for equation, layers, width, points, activation in CASES[:3] if quick else CASES:
        sizes = {"layers": layers, "width": width, "points": points}
        problem = problems.get(equation, activation=activation, **sizes)
        work = (
            f"Loss and gradient, {problem.name}, {layers}×{width} {activation}, {points:,} points"
        )
        ours = _time(lambda p=problem: p.value_and_grad(p.x0), budget)
        for peer, prepare, target in [
            ("JAX, jitted forward mode", _jax, 3),
            ("PyTorch", _torch, 6),
        ]:
            evaluate = prepare(problem)
            value, pieces = evaluate()
            found = np.hstack([value, *map(np.ravel, pieces)])
            expected = np.hstack(problem.value_and_grad(problem.x0))
            np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12, err_msg=peer)
            yield Row(work, peer, ours, _time(evaluate, budget), "s", target)


def _time(work: Callable[..., object], budget: float) -> float:
    time.sleep(0.1)  # Let the last library's threads stop spinning.
    return best_time(work, budget)


def _jax(problem: problems.Problem) -> Callable[[], Any]:
    import jax

    from bench.native import jax_loss

    jax.config.update("jax_enable_x64", True)
    parameters, loss = jax_loss.build(problem)
    compiled = jax.jit(jax.value_and_grad(loss))
    return lambda: jax.block_until_ready(compiled(parameters))


def _torch(problem: problems.Problem) -> Callable[[], Any]:
    import torch

    from bench.native import torch_loss

    parameters, loss = torch_loss.build(problem)

    def evaluate() -> Any:
        value = loss(parameters)
        return value.detach(), torch.autograd.grad(value, parameters, materialize_grads=True)

    return evaluate


if __name__ == "__main__":
    for row in _rows(quick="quick" in sys.argv):
        print(json.dumps(astuple(row)), flush=True)
