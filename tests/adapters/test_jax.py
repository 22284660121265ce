from dataclasses import dataclass

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen, nnx

from qnopt.jax import minimize

INPUTS = np.linspace(-1, 1, 20, dtype=np.float32)[:, None]
SHORT = {"maxiter": 150}


def misfit(predicted):
    return jnp.mean((predicted - INPUTS**2) ** 2)


def test_it_compiles_once_across_resampled_args():
    traces = []

    def loss(p, points, weight, name):
        traces.append(p)
        return weight * jnp.mean((p["centre"] - points[name]) ** 2)

    params, state = {"centre": 0.0}, None
    for seed in range(3):
        points = np.random.default_rng(seed).normal(size=9)
        result = minimize(loss, params, ({"x": points}, 1.0 + seed, "x"), state=state)
        params, state = result.x, result.state
        assert params["centre"] == pytest.approx(points.mean(), abs=1e-5)
    assert len(traces) == 1


def test_rebound_names_and_attributes_are_not_frozen():
    @dataclass
    class Unhashable:
        shift: float

    class Problem:
        def loss(self, p):
            return (p - self.target) ** 2

    def by_name(p):
        return (p - target) ** 2

    def by_argument(p, settings):
        return (p - settings.shift) ** 2

    problem, settings = Problem(), Unhashable(0.0)
    for target in (jnp.array(1.0), jnp.array(2.0)):
        problem.target, settings.shift = target, float(target)
        for loss, args in ((by_name, ()), (problem.loss, ()), (by_argument, settings)):
            assert minimize(loss, 0.0, args).x == pytest.approx(float(target))


def test_equinox():
    layers = [
        eqx.nn.MLP(1, 1, 6, 1, jnp.tanh, key=jax.random.key(0)),
        eqx.nn.Dropout(0.5, inference=True),
    ]
    model = eqx.nn.Sequential(layers)
    bounds = {"layers": [{"layers": -1.5}]}, 1.5
    result = minimize(lambda m: misfit(jax.vmap(m)(INPUTS)), model, bounds=bounds, options=SHORT)
    assert misfit(jax.vmap(result.x)(INPUTS)) < 1e-3 and type(result.x.layers[1].p) is float
    assert (
        max(abs(leaf).max() for leaf in jax.tree.leaves(eqx.filter(result.x, eqx.is_array))) <= 1.5
    )


def test_flax_linen():
    model = linen.Sequential([linen.Dense(6), jnp.tanh, linen.Dense(1)])
    params = jax.jit(model.init)(jax.random.key(0), INPUTS)
    result = minimize(lambda p: misfit(model.apply(p, INPUTS)), params, options=SHORT)
    assert misfit(model.apply(result.x, INPUTS)) < 1e-5


def test_flax_nnx_trains_only_its_params():
    class Parabola(nnx.Module):
        def __init__(self):
            self.height, self.scale = nnx.Param(jnp.zeros(())), nnx.BatchStat(jnp.array(4.0))
            self.rngs = nnx.Rngs(0)

    result = minimize(lambda m: misfit(m.height * m.scale * INPUTS**2), Parabola())
    assert result.x.scale[...] == 4 and result.x.height[...] == pytest.approx(0.25)


def test_bfloat16_leaves():
    result = minimize(lambda p: jnp.sum((p - 3.0) ** 2), jnp.zeros(3, jnp.bfloat16))
    assert result.success and result.x.dtype == jnp.bfloat16 and (result.x == 3).all()


def test_float64_without_x64_warns_and_sets_nothing(valley):
    with jax.enable_x64(False):
        with pytest.warns(UserWarning, match="jax_enable_x64"):
            result = minimize(valley, np.zeros(2))
        assert result.success and result.x.dtype == jnp.zeros(1).dtype == jnp.float32


def test_it_refuses_to_be_traced(valley):
    with pytest.raises(TypeError, match="cannot run under jit"):
        jax.jit(lambda x: minimize(valley, x).x)(jnp.zeros(2))
