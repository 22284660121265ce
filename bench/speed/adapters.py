"""What the PyTorch and JAX adapters and the optimizer add to the time of a loss."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

import problems
import qnopt
from bench.speed import races
from bench.speed.races import Task
from bench.speed.rows import Row, seconds
from qnopt.torch import QuasiNewton

_BARE = "the loss and gradient alone"
# The least share of the time that should go on the loss, which takes 1 to 2 ms in the regression.
_AIMS = {"rogue wave": 0.9, "regression": 0.85}
# A loss that costs about the same, with 522 weights in place of 1,362: the matrix is a seventh.
_SHALLOW = {"layers": 2, "points": 8000}


def measure(quick: bool) -> Iterator[Row]:
    for task in races.tasks(quick):
        yield from _overheads(task, task.name, rounds=1 if quick else 3)
    if not quick:
        shallow = races.regression(problems.get("nls", **_SHALLOW))
        yield from _overheads(shallow, "regression with half the layers", rounds=3)
    for leaves in [] if quick else [50, 500]:
        yield _many_leaves(leaves)


def _overheads(task: Task, name: str, rounds: int) -> Iterator[Row]:
    parameters, loss = task.in_torch()
    closure = partial(races.backward, parameters, loss)
    optimizer = QuasiNewton(parameters)
    counters = optimizer.state[parameters[0]]

    def torch_steps() -> int:
        before = counters.get("func_evals", 0)
        optimizer.step(closure)
        return counters["func_evals"] - before

    yield _overhead(f"PyTorch, {name}", torch_steps, closure, 3 * rounds, _AIMS[task.name])
    tree, jax_loss = task.in_jax()
    yield _jax_overhead(f"JAX, {name}", jax_loss, tree, rounds, _AIMS[task.name])


def _jax_overhead(
    name: str, loss: Callable[..., Any], tree: Any, rounds: int, target: float | None
) -> Row:
    """Each call traces the loss anew, and that is spread over its iterations."""
    result, alone = None, jax.jit(jax.value_and_grad(loss))

    def iterations() -> int:
        nonlocal result
        start, state = (result.x, result.state) if result else (tree, None)
        result = qnopt.jax.minimize(loss, start, state=state, options={"maxiter": 400})
        return result.nfev

    return _overhead(name, iterations, lambda: jax.block_until_ready(alone(tree)), rounds, target)


def _overhead(
    name: str,
    train: Callable[[], int],
    evaluate: Callable[[], object],
    rounds: int,
    target: float | None,
) -> Row:
    """Training and bare evaluations take turns, so clashes of caches and thread pools count."""
    train(), evaluate()
    counts: list[int] = []
    rows = []
    for _ in range(rounds):
        ours = seconds(lambda: counts.append(train()))
        bare = seconds(lambda: [evaluate() for _ in range(counts[-1])])
        work = f"{name}: an evaluation, with the adapter and the optimizer"
        rows.append(Row(work, _BARE, ours / counts[-1], bare / counts[-1], "s", target))
    return sorted(rows, key=lambda row: row.ratio)[rounds // 2]


def _many_leaves(count: int) -> Row:
    def loss(leaves: list[Any]) -> Any:
        x = jnp.concatenate(leaves)
        return jnp.sum(1e4 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    return _jax_overhead(f"JAX, {count} leaves of 4", loss, [jnp.full(4, -1.0)] * count, 3, None)
