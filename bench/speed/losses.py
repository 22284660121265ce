"""Loss and gradient of the PDEs beside JAX and PyTorch, with the same weights and points."""

import shutil
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import autograd.numpy as anp
import numpy as np

import problems
from bench.speed.rows import Row, best_time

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


class LossSize(NamedTuple):
    equation: str | problems.Equation
    layers: int
    width: int
    points: int
    activation: str = "tanh"
    compile_torch: bool = False  # It takes ten seconds a case, so only some have it.


# A quick run takes the first three, and leaves torch.compile out.
SIZES = [
    LossSize("nls", 4, 20, 4000, compile_torch=True),
    LossSize("cbs", 2, 16, 1000),
    LossSize(USERS_OWN, 3, 24, 3000, "sine"),
    LossSize("kp", 2, 16, 1000),
    LossSize("burgers", 4, 20, 8000),
    LossSize("nls", 8, 40, 10000),
    LossSize("cbs", 5, 48, 4000),
    LossSize("kp", 5, 48, 4000),
    LossSize("burgers", 6, 64, 10000, compile_torch=True),
    LossSize(USERS_OWN, 4, 100, 4000, compile_torch=True),
]


def measure(quick: bool) -> Iterator[Row]:
    for size in SIZES[:3] if quick else SIZES:
        yield from _rows(size, quick)


def _rows(size: LossSize, quick: bool) -> Iterator[Row]:
    equation, layers, width, points, activation, compile_torch = size
    sizes = {"layers": layers, "width": width, "points": points}
    problem = problems.get(equation, activation=activation, **sizes)
    peers = [("JAX, jitted forward mode", _jax(problem), 3), ("PyTorch", _torch(problem), 6)]
    if compile_torch and not quick and shutil.which("c++"):
        peers.append(("PyTorch, traced and compiled", _torch(problem, compiled=True), 6))
    expected = np.hstack(problem.value_and_grad(problem.x0))
    for peer, evaluate, _ in peers:
        value, pieces = evaluate()
        found = np.hstack([value, *map(np.ravel, pieces)])
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12, err_msg=peer)

    # Taking turns evens out what else the machine is doing.
    everyone = [lambda: problem.value_and_grad(problem.x0), *(peer[1] for peer in peers)]
    ours, *theirs = np.min([list(map(_time, everyone)) for _ in range(1 if quick else 3)], axis=0)
    work = f"Loss and gradient, {problem.name}, {layers}×{width} {activation}, {points:,} points"
    for (peer, _, target), seconds in zip(peers, theirs, strict=True):
        yield Row(work, peer, ours, seconds, "s", target)


def _time(work: Callable[[], object]) -> float:
    time.sleep(0.05)  # Let the last library's threads stop spinning.
    return best_time(work, budget=0.15, least=2)


def _jax(problem: problems.Problem) -> Callable[[], Any]:
    import jax

    from bench.native import jax_loss

    jax.config.update("jax_enable_x64", True)
    parameters, loss = jax_loss.build(problem)
    compiled = jax.jit(jax.value_and_grad(loss))
    return lambda: jax.block_until_ready(compiled(parameters))


def _torch(problem: problems.Problem, compiled: bool = False) -> Callable[[], Any]:
    import torch
    from torch.fx.experimental.proxy_tensor import make_fx

    from bench.native import torch_loss

    parameters, loss = torch_loss.build(problem)

    def evaluate(parameters: Any) -> Any:
        value = loss(parameters)
        return value.detach(), torch.autograd.grad(value, parameters, materialize_grads=True)

    if not compiled:
        return partial(evaluate, parameters)
    # torch.compile cannot differentiate twice, but it can compile a trace of the whole.
    whole = torch.no_grad()(torch.compile(make_fx(evaluate)(parameters), dynamic=False))
    return partial(whole, [parameter.detach() for parameter in parameters])
