"""Optimizers run on a loss written in their own framework, each leaving a timed trace."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from math import inf
from time import perf_counter
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import ssbroyden_optimistix as sso  # Turns on float64.
import torch
from jax.flatten_util import ravel_pytree
from scipy.optimize import OptimizeResult

import problems
import qnopt.jax
from bench.native import jax_loss, torch_loss
from bench.native.common import pieces

Built = tuple[list[Any], Callable[[Sequence[Any]], Any]]  # Parameters, and the loss of them.
_STEPS_PER_CALL = 20


@dataclass(frozen=True)
class Task:
    name: str
    in_torch: Callable[[], Built]
    in_jax: Callable[[], Built]
    error: Callable[[np.ndarray], float]  # Of the flat parameters, on points not trained on.


def worst_error(problem: problems.Problem, x: np.ndarray) -> float:
    return max(problem.errors(x, coarse=True).values())


def rogue_wave(problem: problems.Problem) -> Task:
    return Task(
        "rogue wave",
        lambda: torch_loss.build(problem),
        lambda: jax_loss.build(problem),
        lambda x: worst_error(problem, x),
    )


def regression(problem: problems.Problem) -> Task:
    """The problem's network and starting weights, fitted to samples of two smooth surfaces."""
    start, count = pieces(problem, problem.x0), len(problem.points["residual"])
    seen, unseen = np.random.default_rng(0).uniform(-1, 1, (2, count, 2))

    def surfaces(points: np.ndarray) -> np.ndarray:
        x, y = points.T
        return np.c_[np.sin(4 * x) * np.cos(3 * y), 1 / (1 + 9 * (x - y / 2) ** 2 + 4 * y**2)]

    def loss_in(library: Any, points: np.ndarray) -> Callable[[Sequence[Any]], Any]:
        inputs, targets = library.asarray(points), library.asarray(surfaces(points))
        linear = torch.nn.functional.linear if library is torch else lambda a, w, b: a @ w.T + b

        def loss(parameters: Sequence[Any]) -> Any:
            values = inputs
            for layer in range(0, len(parameters) - 2, 2):
                values = library.tanh(linear(values, *parameters[layer : layer + 2]))
            return ((linear(values, *parameters[-2:]) - targets) ** 2).mean()

        return loss

    return Task(
        "regression",
        lambda: ([torch.nn.Parameter(torch.tensor(p)) for p in start], loss_in(torch, seen)),
        lambda: (list(map(jnp.asarray, start)), loss_in(jnp, seen)),
        lambda x: np.sqrt(loss_in(np, unseen)(pieces(problem, x)) / np.mean(surfaces(unseen) ** 2)),
    )


def tasks(quick: bool) -> list[Task]:
    if quick:
        return [rogue_wave(problems.get("nls", layers=2, width=10, points=300))]
    problem = problems.get("nls")
    return [rogue_wave(problem), regression(problem)]


@dataclass
class Trace:
    """Each new lowest loss. The clock stands still while one is being noted."""

    seconds: list[float] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    points: list[np.ndarray] = field(default_factory=list)
    compilation: float = 0.0
    duration: float = 0.0
    _began: float = field(default_factory=perf_counter)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.duration = perf_counter() - self._began
        try:
            yield
        finally:
            self._began = perf_counter() - self.duration

    def note(self, loss: float, point: Callable[[], Any]) -> None:
        with self.paused():
            if not self.losses or loss < self.losses[-1]:
                self.seconds.append(self.duration)
                self.losses.append(loss)
                self.points.append(np.array(point()))

    def time_to_loss(self, loss: float) -> float:
        return next((t for t, f in zip(self.seconds, self.losses, strict=True) if f <= loss), inf)

    def time_to_error(self, error: Callable[[np.ndarray], float], goal: float) -> float:
        pairs = zip(self.seconds, self.points, strict=True)
        return next((t for t, x in pairs if error(x) <= goal), inf)

    def point_at(self, seconds: float) -> np.ndarray:
        return self.points[max(0, int(np.searchsorted(self.seconds, seconds, "right")) - 1)]


def backward(parameters: list[Any], loss: Callable[..., Any]) -> Any:
    for parameter in parameters:
        parameter.grad = None
    value = loss(parameters)
    value.backward(inputs=parameters)
    return value.detach()


def run_torch(
    task: Task, make_optimizer: Any, evaluations: float = inf, seconds: float = inf
) -> Trace:
    parameters, loss = task.in_torch()
    optimizer = make_optimizer(
        parameters,
        max_iter=10**8,
        tolerance_grad=0,
        tolerance_change=0,
        line_search_fn="strong_wolfe",
    )
    backward(parameters, loss)
    trace, calls = Trace(), 0

    def closure() -> Any:
        nonlocal calls
        if calls >= evaluations or trace.duration >= seconds:
            raise TimeoutError
        calls += 1
        value = backward(parameters, loss)
        trace.note(value.item(), torch.nn.utils.parameters_to_vector(parameters).detach().numpy)
        return value

    with suppress(TimeoutError):
        optimizer.step(closure)
    return trace


def run_qnopt_jax(task: Task, goal: float, seconds: float) -> Trace:
    """Until the loss reaches `goal`. The trace holds no points."""
    parameters, loss = task.in_jax()
    qnopt.jax.minimize(loss, parameters, options={"maxiter": 1})
    trace = Trace()

    def callback(intermediate_result: OptimizeResult) -> None:
        trace.note(intermediate_result.fun, tuple)
        if intermediate_result.fun <= goal:
            raise StopIteration

    qnopt.jax.minimize(loss, parameters, callback=callback, options={"maxtime": seconds})
    return trace


def run_optimistix(task: Task, tuned: bool, evaluations: int) -> Trace:
    """On one flat vector, with many steps in each compiled call: its fastest form."""
    parameters, loss = task.in_jax()
    y, unravel = ravel_pytree(parameters)
    best = {"initial_scaling": False, "search": sso.Zoom(initial_guess_strategy="increase")}
    solver = sso.SSBroyden(rtol=0.0, atol=0.0, **(best if tuned else {}))

    def function(y: Any, args: None) -> tuple[Any, None]:
        return loss(unravel(y)), None

    began = perf_counter()
    value = jax.ShapeDtypeStruct((), y.dtype)
    state = solver.init(function, y, None, {}, value, None, frozenset())
    arrays, static = eqx.partition(state, eqx.is_array)

    def step(_: int, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        state = eqx.combine(carry[1], static)
        y, state, _ = solver.step(function, carry[0], None, {}, state, frozenset())
        return y, eqx.filter(state, eqx.is_array)

    steps = jax.jit(lambda carry: jax.lax.fori_loop(0, _STEPS_PER_CALL, step, carry))
    carry = y, arrays
    compiled = steps.lower(carry).compile()
    trace = Trace(compilation=perf_counter() - began)
    for _ in range(evaluations // _STEPS_PER_CALL):
        carry = compiled(carry)
        trace.note(float(carry[1].f_info.f), carry[0].copy)
    return trace
