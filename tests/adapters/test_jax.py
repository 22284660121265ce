import os
import subprocess
import sys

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
    pytest.importorskip("flax", "0.11", reason="NNX modules are pytrees from Flax 0.11")

    class Parabola(nnx.Module):
        def __init__(self):
            self.height, self.scale = nnx.Param(jnp.zeros(())), nnx.BatchStat(jnp.array(4.0))
            self.rngs = nnx.Rngs(0)

    result = minimize(lambda m: misfit(m.height * m.scale * INPUTS**2), Parabola())
    assert result.x.scale[...] == 4 and result.x.height[...] == pytest.approx(0.25)


def test_bfloat16_leaves():
    result = minimize(lambda p: jnp.sum((p - 3.0) ** 2), jnp.zeros(3, jnp.bfloat16))
    assert result.success and result.x.dtype == jnp.bfloat16 and (result.x == 3).all()


def test_float64_without_x64_warns_and_sets_nothing(valley, request):
    before = jax.config.jax_enable_x64
    request.addfinalizer(lambda: jax.config.update("jax_enable_x64", before))
    jax.config.update("jax_enable_x64", False)
    with pytest.warns(UserWarning, match="jax_enable_x64"):
        result = minimize(valley, np.zeros(2))
    assert result.success and result.x.dtype == jnp.zeros(1).dtype == jnp.float32


def test_it_refuses_to_be_traced(valley):
    with pytest.raises(TypeError, match="cannot run under jit"):
        jax.jit(lambda x: minimize(valley, x).x)(jnp.zeros(2))
    with pytest.raises(TypeError, match="cannot run under jit"):
        jax.grad(lambda c: minimize(lambda p: (p - c) ** 2, 0.0).x)(1.0)


ON_DEVICES = """
import jax, jax.numpy as jnp, numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from qnopt.jax import minimize

target = np.arange(4.0, dtype=np.float32)

def loss(p, weights):
    return jnp.sum(weights * (p["w"] - target) ** 2) + (p["b"] - 1) ** 2, p["w"].sum()

def check(params, weights=target + 1):
    result = minimize(loss, params, weights, has_aux=True)
    np.testing.assert_allclose(result.x["w"], target, atol=1e-4)
    for name, leaf in params.items():
        assert result.x[name].sharding == result.jac[name].sharding == leaf.sharding
    return result

first, second = jax.devices()
params = {"w": jnp.zeros(4), "b": jnp.zeros(())}
assert not check(params).x["w"].committed
check(params, jax.device_put(target + 1, second))
assert check(jax.device_put(params, second)).aux.devices() == {second}
with jax.default_device(second):
    params = {"w": jnp.zeros(4), "b": jnp.zeros(())}
check(params)
for mesh in Mesh(np.array(jax.devices()), "i"), jax.make_mesh((2,), ("i",)):
    split, whole = NamedSharding(mesh, PartitionSpec("i")), NamedSharding(mesh, PartitionSpec())
    check(jax.device_put(params, {"w": split, "b": whole}))
    check(jax.device_put(params, whole), jax.device_put(target + 1, split))
"""


def test_the_work_and_the_results_are_on_the_parameters_devices():
    two = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", ON_DEVICES], check=True, env=os.environ | two)
