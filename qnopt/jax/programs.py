"""Compiling each traced program once.

JAX keys its compilations on the Python function, which says nothing about the names that it reads.
A jaxpr holds all that was read, so two calls may share a compilation if their jaxprs are equal.
Whatever cannot be compared counts as different, which costs a compilation and never a wrong answer.
"""

import hashlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal

KEPT_PROGRAMS = 16


def compiled(jaxpr: Jaxpr) -> Callable[..., list[jax.Array]]:
    """A jitted function of the program's constants, as a list, and then its inputs."""
    return _jitted(_Program(_Keys().of_jaxpr(jaxpr), jaxpr))


@dataclass(frozen=True)
class _Program:
    key: Hashable
    jaxpr: Jaxpr = field(compare=False)


@lru_cache(maxsize=KEPT_PROGRAMS)
def _jitted(program: _Program) -> Callable[..., list[jax.Array]]:
    def loss_and_gradient(constants: list[Any], *inputs: Any) -> list[jax.Array]:
        return jax.core.eval_jaxpr(program.jaxpr, constants, *inputs)

    return jax.jit(loss_and_gradient)


class _Keys:
    """Hashable values that are equal only for programs that compute the same."""

    def __init__(self) -> None:
        self._numbers: dict[int, int] = {}  # By id, for the inner programs, which often repeat.
        self._programs: dict[Hashable, int] = {}

    def of_jaxpr(self, jaxpr: Jaxpr) -> Hashable:
        return self._program(jaxpr), tuple(self._programs)

    def _program(self, jaxpr: Jaxpr) -> Hashable:
        names: dict[Any, int] = {}

        def defined(variables: Any) -> Hashable:
            return tuple((names.setdefault(v, len(names)), v.aval) for v in variables)

        def used(atoms: Any) -> Hashable:
            return tuple(
                (self._value(a.val), a.aval) if isinstance(a, Literal) else names[a] for a in atoms
            )

        inputs = defined(jaxpr.constvars), defined(jaxpr.invars)
        equations = tuple(
            (self._operation(equation), used(equation.invars), defined(equation.outvars))
            for equation in jaxpr.eqns
        )
        return inputs, equations, used(jaxpr.outvars)

    def _operation(self, equation: JaxprEqn) -> Hashable:
        parameters = equation.params
        if equation.primitive.name.startswith(("custom_jvp_call", "custom_vjp_call")):
            # The other parameters are rules for derivatives, and no more will be taken.
            parameters = {k: v for k, v in parameters.items() if isinstance(v, Jaxpr | ClosedJaxpr)}
        return equation.primitive, self._value(parameters), repr(equation.ctx)

    def _value(self, value: Any) -> Any:
        if isinstance(value, Jaxpr | ClosedJaxpr):
            return self._inner(value)
        if isinstance(value, dict):
            return tuple((name, self._value(entry)) for name, entry in value.items())
        if isinstance(value, tuple | list):
            return type(value), *map(self._value, value)
        if isinstance(value, float | complex):  # By its text, since 0.0 == -0.0.
            return type(value), repr(value)
        if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            return value.dtype, self._value(jax.random.key_data(value))
        if hasattr(type(value), "__array__") or isinstance(value, jax.Array):
            array = np.asarray(value)
            return array.dtype, array.shape, hashlib.sha256(array.tobytes()).digest()
        try:
            hash(value)
        except TypeError:
            return object()
        return type(value), value

    def _inner(self, inner: Any) -> Hashable:
        if id(inner) not in self._numbers:
            constants = self._value(getattr(inner, "consts", ()))
            key = constants, self._program(getattr(inner, "jaxpr", inner))
            self._numbers[id(inner)] = self._programs.setdefault(key, len(self._programs))
        return Jaxpr, self._numbers[id(inner)]
