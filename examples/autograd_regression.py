"""Fit a small network to a damped wave with autograd."""

import autograd.numpy as np
from numpy.random import default_rng

import qnopt.autograd


def predict(params, x):
    hidden, output = params["hidden"], params["output"]
    return (
        np.tanh(np.outer(x, hidden["weight"]) + hidden["bias"]) @ output["weight"] + output["bias"]
    )


def loss(params, x, y):
    return np.mean((predict(params, x) - y) ** 2)


rng = default_rng(0)
start = {
    "hidden": {"weight": rng.normal(size=10), "bias": rng.normal(size=10)},
    "output": {"weight": rng.normal(size=10) / 3, "bias": 0.0},
}
x = np.linspace(0, 3, 100)
y = np.exp(-x) * np.cos(4 * x)
with np.errstate(over="ignore"):  # autograd's slope of tanh is 1/cosh², which may be 1/∞.
    result = qnopt.autograd.minimize(loss, start, args=(x, y), options={"maxiter": 1000})
print(result.message)
print(f"largest error {np.abs(predict(result.x, x) - y).max():.1e}")
