"""The JAX and PyTorch losses are the same function as ours."""

from pathlib import Path

import numpy as np
import pytest

import problems

INVERSE = Path(__file__).parents[2] / "examples" / "inverse_transport.py"
CASES = [
    ("nls", {"slopes": True, "slope_weight": 0.5}),
    ("cbs", {"activation": "sine", "layers": 1}),
    ("kp", {"conditions": "trial", "layers": 1}),
    ("allen-cahn", {"layers": 1}),
    (INVERSE, {"conditions": "penalty"}),
    (INVERSE, {"conditions": "trial"}),
]


@pytest.fixture(params=CASES, ids=["nls", "cbs", "kp", "allen-cahn", "inverse", "inverse-trial"])
def problem(request):
    name, settings = request.param
    return problems.get(name, **{"layers": 2, "width": 6, "points": 50, **settings})


def assert_same(problem, x, value, gradient):
    ours, our_gradient = problem.value_and_grad(x)
    assert float(value) == pytest.approx(ours, rel=1e-12)
    np.testing.assert_allclose(gradient, our_gradient, atol=1e-12 * abs(our_gradient).max())


def shaken(x0):
    return x0 + 0.05 * np.random.default_rng(0).normal(size=x0.size)


def test_jax(problem, request):
    jax = pytest.importorskip("jax")
    from jax.flatten_util import ravel_pytree

    from bench.native import jax_loss

    before = jax.config.jax_enable_x64
    request.addfinalizer(lambda: jax.config.update("jax_enable_x64", before))
    jax.config.update("jax_enable_x64", True)
    parameters, loss = jax_loss.build(problem)
    x0, unravel = ravel_pytree(parameters)
    np.testing.assert_array_equal(x0, problem.x0)
    x = shaken(problem.x0)
    assert_same(problem, x, *jax.jit(jax.value_and_grad(lambda x: loss(unravel(x))))(x))


def test_torch(problem):
    torch = pytest.importorskip("torch")
    from torch.nn.utils import parameters_to_vector, vector_to_parameters

    from bench.native import torch_loss

    parameters, loss = torch_loss.build(problem)
    np.testing.assert_array_equal(parameters_to_vector(parameters).detach(), problem.x0)
    x = shaken(problem.x0)
    vector_to_parameters(torch.tensor(x), parameters)
    value = loss(parameters)
    gradient = torch.autograd.grad(value, parameters, materialize_grads=True)
    assert_same(problem, x, value.detach(), parameters_to_vector(gradient))
