"""A compilation is reused for the same program, and for no other."""

import logging
from dataclasses import dataclass

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from qnopt.jax import minimize


@dataclass
class Settings:
    target: object = None


def through_a_new_jit(value):
    return jax.jit(lambda p: jnp.sum(p - np.full(3, value, np.float32)) / 3)


def through_a_scan(value):
    return lambda p: jax.lax.scan(lambda total, _: (total - 1, None), p, length=value)[0]


def through_a_key(value):
    key = jax.random.key(value)
    return jax.jit(lambda p: p - jax.random.key_data(key)[1])


def through_a_callback(value):
    number = jax.ShapeDtypeStruct((), np.float32)
    return lambda p: p - jax.pure_callback(lambda: np.float32(value), number)


def through_a_branch(value):
    return lambda p: jax.lax.cond(p < 100, lambda: p - value, lambda: p)


@pytest.mark.parametrize(
    "helper",
    [
        lambda value: lambda p: p - value,
        lambda value: lambda p: p - float(value),
        lambda value: lambda p: p - jnp.array([value])[0],
        lambda value: lambda p: p - len("x" * value),
        through_a_new_jit,
        through_a_scan,
        through_a_key,
        through_a_callback,
        through_a_branch,
    ],
)
def test_a_rebound_helper_is_seen(helper):
    def loss(p):
        return residual(p) ** 2

    for target in 1, 2, 1:
        residual = helper(target)
        assert minimize(loss, 0.0).x == pytest.approx(target, abs=1e-4)


def test_attributes_and_arrays_changed_in_place_are_seen():
    settings, array = Settings(), np.zeros(2, np.float32)
    losses = [
        (lambda p: jnp.sum((p - settings.target) ** 2), ()),
        (lambda p, given: jnp.sum((p - given.target) ** 2), settings),
        (lambda p: jnp.sum((p - array) ** 2), ()),
        (lambda p, given: jnp.sum((p - given) ** 2), array),
    ]
    for settings.target in 1, 2.0, jnp.array(3.0):
        array[:] = settings.target
        for loss, args in losses:
            np.testing.assert_allclose(minimize(loss, jnp.zeros(2), args).x, array, atol=1e-4)


def test_which_argument_is_read_is_seen():
    for chosen in 0, 1:
        result = minimize(lambda p, *given: (p - given[chosen]) ** 2, 0.0, (0.0, 1.0))  # noqa: B023
        assert result.x == pytest.approx(chosen, abs=1e-4)


def test_a_change_in_a_rule_for_the_derivative_alone_is_seen():
    @jax.custom_vjp
    def square(p):
        return p**2

    square.defvjp(lambda p: (p**2, p), lambda p, cotangent: (factor * p * cotangent,))
    for factor in 3, 2:
        assert minimize(square, 1.0, options={"maxiter": 0}).jac == factor


@pytest.fixture
def compilations(caplog):
    def count():
        return sum("Compiling" in line and "loss_and_gradient" in line for line in caplog.messages)

    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        yield count


@pytest.mark.parametrize("is_captured", [False, True])
def test_a_resampling_loop_compiles_once(compilations, is_captured):
    def loss(p, points, weight, name):
        return weight * jnp.mean((p["centre"] - points[name]) ** 2)

    params, state = {"centre": 0.0}, None
    for seed in range(3):
        points = {"x": np.random.default_rng(seed).normal(size=9).astype(np.float32)}
        if is_captured:
            result = minimize(lambda p: loss(p, points, 2.0, "x"), params, state=state)  # noqa: B023
        else:
            result = minimize(loss, params, (points, 1.0 + seed, "x"), state=state)
        params, state = result.x, result.state
        assert params["centre"] == pytest.approx(points["x"].mean(), abs=1e-5)
    assert compilations() == 1


def test_a_loss_with_many_kinds_of_operation_compiles_once(compilations):
    def loss(model, points, key):
        def u(x):
            return jax.checkpoint(lambda x: model(x[None])[0])(x) + jax.nn.relu(x)

        curvatures = jax.vmap(jax.grad(jax.grad(u)))(points + jax.random.normal(key, points.shape))
        total = jax.lax.scan(lambda total, c: (total + c**2, None), 0.0, curvatures)[0]
        solved = jnp.linalg.solve(jnp.eye(5) + jnp.outer(curvatures, curvatures), points)
        return total + jnp.linalg.norm(solved) + jax.nn.logsumexp(curvatures), {"u": u(points[0])}

    model = eqx.nn.MLP(1, 1, 3, 1, jax.nn.softplus, key=jax.random.key(0))
    for seed in range(2):
        args = jnp.linspace(seed, 3, 5), jax.random.key(seed)
        result = minimize(loss, model, args, has_aux=True, options={"maxiter": 2})
        model = result.x
        assert result.fun == pytest.approx(float(eqx.filter_jit(loss)(model, *args)[0]), rel=1e-4)
    assert compilations() == 1
