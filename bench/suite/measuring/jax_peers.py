"""Optimistix's solvers on a NumPy objective.

Their compiled step evaluates the function once, at a point that the state names beforehand. So the
meter evaluates it there, and the step is given a function that returns that value and gradient.
"""

import pkgutil
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import equinox
import jax
import numpy as np
import optimistix

from bench.suite.measuring.meter import Meter

_STANDSTILL = 1e-300  # As a tolerance, ends a run only once a step changes nothing.


@jax.custom_jvp
def _known(y: jax.Array, f: jax.Array, g: jax.Array) -> jax.Array:
    return f


@_known.defjvp
def _known_slope(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    _, f, g = primals
    return f, g @ tangents[0]


def _function(y: jax.Array, evaluation: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
    return _known(y, *evaluation), None


@lru_cache(maxsize=64)
def _compiled(name: str, n: int, **options: Any) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The state passes between calls as a list of arrays, which JAX dispatches fastest."""
    if name.startswith("ssbroyden"):  # This first trial halves the evaluations of its default.
        guess = options.pop("initial_guess_strategy", "one")
        zoom = pkgutil.resolve_name("ssbroyden_optimistix.Zoom")
        options["search"] = zoom(initial_guess_strategy=guess)
    solver = pkgutil.resolve_name(name)(**({"rtol": 0.0, "atol": _STANDSTILL} | options))
    tags: frozenset[object] = frozenset()
    layout: list[Any] = []

    def start(y: jax.Array) -> list[jax.Array]:
        state = solver.init(_function, y, None, {}, jax.ShapeDtypeStruct((), y.dtype), None, tags)
        dynamic, static = equinox.partition((y, state), equinox.is_array)
        arrays, tree = jax.tree.flatten(dynamic)
        layout[:] = tree, static
        return [array.astype(array.dtype) for array in arrays]  # Weak types would compile twice.

    def step(arrays: list[jax.Array], *evaluation: jax.Array) -> tuple[Any, ...]:
        y, state = equinox.combine(jax.tree.unflatten(layout[0], arrays), layout[1])
        y, state, _ = solver.step(_function, y, evaluation, {}, state, tags)
        done, result = solver.terminate(_function, y, evaluation, {}, state, tags)
        failed = result != optimistix.RESULTS.successful
        status = jax.numpy.array([state.num_accepted_steps, done, failed])
        arrays = jax.tree.leaves(equinox.filter((y, state), equinox.is_array))
        return [array.astype(array.dtype) for array in arrays], state.y_eval, status

    return jax.jit(start), jax.jit(step)


def solve(name: str, meter: Meter, iterated: Callable[[], None], options: dict[str, Any]) -> str:
    trial = meter.case.x0
    start, step = _compiled(name, len(trial), **options)
    arrays = start(trial)
    while np.isfinite(trial).all():
        arrays, trial, status = step(arrays, *meter(trial))
        trial, (accepted, done, failed) = np.asarray(trial), np.asarray(status)
        if accepted > meter.iterations + 1:  # It counts the start as a step.
            iterated()
        if done or failed:
            return "The solver reported a failure." if failed else "The last step changed nothing."
    return "The next point is not finite."
