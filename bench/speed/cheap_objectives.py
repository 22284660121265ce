"""Large objectives that cost about as little as an iteration of the optimizer."""

from collections.abc import Callable
from math import isqrt

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from qnopt.linalg.arrays import Vector

Objective = Callable[[Vector], tuple[float, Vector]]
Case = tuple[Objective, Vector]  # With its start.


def logistic_regression(n: int, rng: np.random.Generator) -> Case:
    """n samples, each with eight features out of n, some of which are far commoner than others."""
    columns = (n * rng.random(8 * n) ** 3).astype(np.int32)
    starts = np.arange(0, 8 * n + 1, 8, dtype=np.int32)
    features = csr_array((rng.standard_normal(8 * n), columns, starts), shape=(n, n))
    labels = np.sign(features @ rng.standard_normal(n) + rng.standard_normal(n))

    def loss(x: Vector) -> tuple[float, Vector]:
        margins = labels * (features @ x)
        value = np.logaddexp(0, -margins).sum() + np.sum(x * x) / 2
        return value, x - features.T @ (labels * expit(-margins))

    return loss, np.zeros(n)


def denoising(n: int, rng: np.random.Generator) -> Case:
    """A noisy picture of a disc and a band, under a smoothed total variation."""
    side, weight, smoothing = isqrt(n), 0.3, 1e-4
    i, j = np.mgrid[:side, :side] / side
    noisy = rng.normal(np.where(np.hypot(i - 0.4, j - 0.5) < 0.3, 1, 0) + (j > 0.8) / 2, 0.25)

    def loss(x: Vector) -> tuple[float, Vector]:
        picture = x.reshape(side, side)
        gradient = picture - noisy
        value = np.sum(gradient * gradient) / 2
        for values, slopes in (picture, gradient), (picture.T, gradient.T):
            jumps = values[1:] - values[:-1]
            sizes = np.sqrt(jumps * jumps + smoothing)
            value += weight * sizes.sum()
            jumps *= weight / sizes
            slopes[1:] += jumps
            slopes[:-1] -= jumps
        return value, gradient.ravel()

    return loss, noisy.ravel().copy()


def separate_valleys(n: int, rng: np.random.Generator) -> Case:
    """n/2 copies of Rosenbrock's function, each from a start of its own."""

    def loss(x: Vector) -> tuple[float, Vector]:
        a, b = x.reshape(2, -1)
        across, along = b - a * a, 1 - a
        value = np.sum(100 * across * across + along * along)
        return value, np.concatenate([-400 * across * a - 2 * along, 200 * across])

    return loss, rng.normal(np.repeat([-1.2, 1.0], n // 2), 0.5)


def factorisation(n: int, rng: np.random.Generator) -> Case:
    """Two factors of rank 4, fitted to 24 entries in each row of their product."""
    rank, per_row, ridge = 4, 24, 0.1
    side = n // (2 * rank)
    columns = rng.integers(side, size=(side, per_row))
    starts = np.arange(0, side * per_row + 1, per_row)

    def entries(factors: np.ndarray) -> np.ndarray:
        return np.einsum("ik,ijk->ij", factors[0], factors[1].take(columns, axis=0))

    data = rng.normal(entries(rng.standard_normal((2, side, rank))), 0.1)

    def loss(x: Vector) -> tuple[float, Vector]:
        factors = x.reshape(2, side, rank)
        misfits = (entries(factors) - data).ravel()
        matrix = csr_array((misfits, columns.ravel(), starts), shape=(side, side))
        gradient = np.concatenate([matrix @ factors[1], matrix.T @ factors[0]]).ravel()
        return (np.sum(misfits * misfits) + ridge * np.sum(x * x)) / 2, gradient + ridge * x

    return loss, rng.normal(0, 0.3, 2 * side * rank)


CASES = {
    "Sparse logistic regression": logistic_regression,
    "Denoising": denoising,
    "Separate valleys": separate_valleys,
    "Matrix factorisation": factorisation,
}
