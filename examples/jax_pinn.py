"""Solve u'' = -9 sin 3x on [0, π] in JAX, on new points in every round."""

from itertools import pairwise

import jax
import jax.numpy as jnp

import qnopt.jax

jax.config.update("jax_enable_x64", True)


def u(layers, x):
    hidden = x[None]
    for weight, bias in layers[:-1]:
        hidden = jnp.tanh(weight @ hidden + bias)
    weight, bias = layers[-1]
    return x * (jnp.pi - x) * (weight @ hidden + bias)[0]  # Zero at both ends.


def loss(layers, points):
    u_xx = jax.vmap(jax.jacfwd(jax.jacfwd(u, 1), 1), (None, 0))(layers, points)
    return jnp.mean((u_xx + 9 * jnp.sin(3 * points)) ** 2)


keys = iter(jax.random.split(jax.random.key(0), 8))
layers = [
    (jax.random.normal(next(keys), (m, n)) / n**0.5, jnp.zeros(m))
    for n, m in pairwise([1, 12, 12, 1])
]
grid, state = jnp.linspace(0, jnp.pi, 500), None
for key in keys:
    points = jax.random.uniform(key, (200,), maxval=jnp.pi)
    result = qnopt.jax.minimize(loss, layers, (points,), state=state, options={"maxiter": 200})
    layers, state = result.x, result.state
    error = jnp.abs(jax.vmap(u, (None, 0))(layers, grid) - jnp.sin(3 * grid)).max()
    print(f"loss {result.fun:.1e}, error {error:.1e}")
