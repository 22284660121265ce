"""PyTorch, JAX and autograd come to the same verdict on the same loss."""

import autograd.numpy as anp
import jax
import numpy as np
import pytest
import torch

import qnopt

PRODUCTS = [[1.0, -1.0], [2.0, -2.0]]


def factors(xp, x):
    return sum((x[i] * x[2 + j] - PRODUCTS[i][j]) ** 2 for i in range(2) for j in range(2))


def plateau(xp, x):
    return (xp.log1p(xp.exp(x[0])) - 2) ** 2 + (x[1] - 1) ** 2


def large_float32(xp, x):
    return 1000 + ((x - 1) ** 2).sum()


# The loss, the start, the reason and the least loss.
CASES = {
    "maximum": (lambda xp, x: xp.cos(x).sum(), np.zeros(2), "stationary", -2),
    "saddle": (factors, np.zeros(4), "stationary", 0),
    "plateau": (plateau, np.array([-45.0, 0]), "stationary", 0),
    "far": (lambda xp, x: ((x / 1e31 - 1) ** 2).sum(), np.array([1e29, 3e29]), "stationary", 0),
    "float32": (large_float32, np.zeros(3, np.float32), "stationary", 1000),
    "slope": (lambda xp, x: x[0] + x[1] ** 2, np.array([0.0, 1]), "unbounded", None),
    "nan": (lambda xp, x: xp.log(x).sum(), np.array([-1.0, 2]), "not-finite", None),
}


@pytest.fixture
def _float64_in_jax():
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", before)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("case", CASES)
def test_the_frameworks_agree(case, train, _float64_in_jax):
    loss, start, reason, least = CASES[case]
    results = [
        qnopt.jax.minimize(lambda x: loss(jax.numpy, x), start),
        qnopt.autograd.minimize(lambda x: loss(anp, x), start),
    ]
    x = torch.tensor(start, requires_grad=True)
    optimizer = qnopt.torch.QuasiNewton([x])
    train(optimizer, lambda: loss(torch, x), steps=20)
    assert [result.reason for result in [*results, optimizer.stop]] == [reason] * 3
    if least is not None:
        losses = [*(result.fun for result in results), loss(torch, x).item()]
        assert losses == pytest.approx([least] * 3, rel=1e-7, abs=1e-15)


def test_a_random_loss_is_named_in_autograd():
    random = np.random.default_rng(0)
    result = qnopt.autograd.minimize(lambda x: ((x - random.normal(size=3)) ** 2).sum(), np.ones(3))
    assert result.reason == "stalled" and "random" in result.message
