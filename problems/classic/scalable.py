"""Functions of any number of variables. Each returns its value and gradient in O(n) time."""

from typing import Any

import numpy as np

from qnopt.linalg.arrays import Vector

Evaluation = tuple[Any, Vector]  # NumPy's stubs take `r @ r` for an array.


def extended_rosenbrock(x: Vector) -> Evaluation:
    a, b = x[::2], x[1::2]
    valley, miss = b - a * a, a - 1
    g = np.empty_like(x)
    g[::2], g[1::2] = 2 * miss - 400 * a * valley, 200 * valley
    return 100 * (valley @ valley) + miss @ miss, g


def chained_rosenbrock(x: Vector) -> Evaluation:
    a = x[:-1]
    valley, miss = x[1:] - a * a, a - 1
    g = np.append(2 * miss - 400 * a * valley, 0)
    g[1:] += 200 * valley
    return 100 * (valley @ valley) + miss @ miss, g


def extended_powell(x: Vector) -> Evaluation:
    a, b, c, d = x.reshape(-1, 4).T
    p, q, r, s = a + 10 * b, c - d, b - 2 * c, a - d
    r3, s3 = r * r * r, s * s * s
    g = np.column_stack([2 * p + 40 * s3, 20 * p + 4 * r3, 10 * q - 8 * r3, -10 * q - 40 * s3])
    return p @ p + 5 * (q @ q) + r @ r3 + 10 * (s @ s3), g.ravel()


def variably_dimensioned(x: Vector) -> Evaluation:
    i, miss = _indices(x), x - 1
    total = i @ miss
    return miss @ miss + total**2 + total**4, 2 * miss + (2 * total + 4 * total**3) * i


def trigonometric(x: Vector) -> Evaluation:
    i, sine, versine = _indices(x), np.sin(x), 2 * np.sin(x / 2) ** 2
    r = versine.sum() + i * versine - sine
    return r @ r, 2 * (r.sum() * sine + r * (i * sine + versine - 1))


def brown_almost_linear(x: Vector) -> Evaluation:
    r = x[:-1] + (x.sum() - len(x) - 1)
    before = np.cumprod(np.append(1, x[:-1]))
    after = np.cumprod(np.append(1, x[:0:-1]))[::-1]
    last = before[-1] * x[-1] - 1
    return r @ r + last**2, 2 * (np.append(r, 0) + r.sum() + last * before * after)


def boundary_value(x: Vector) -> Evaluation:
    h = 1 / (len(x) + 1)
    shifted = x + h * _indices(x) + 1
    source = h * h * shifted * shifted / 2
    r = 2 * x - _previous(x) - _next(x) + source * shifted
    return r @ r, 2 * ((2 + 3 * source) * r - _previous(r) - _next(r))


def integral_equation(x: Vector) -> Evaluation:
    h = 1 / (len(x) + 1)
    t = h * _indices(x)

    def green(v: Vector) -> Vector:
        """The symmetric kernel min(t, t')(1 − max(t, t')), applied by running sums."""
        tail = np.cumsum(((1 - t) * v)[::-1])[::-1]
        return h / 2 * ((1 - t) * np.cumsum(t * v) + t * _next(tail))

    shifted = x + t + 1
    square = shifted * shifted
    r = x + green(square * shifted)
    return r @ r, 2 * (r + 3 * square * green(r))


def broyden_tridiagonal(x: Vector) -> Evaluation:
    r = (3 - 2 * x) * x - _previous(x) - 2 * _next(x) + 1
    return r @ r, 2 * ((3 - 4 * x) * r - _next(r) - 2 * _previous(r))


def broyden_banded(x: Vector) -> Evaluation:
    n, band = len(x), np.array([1.0, 0, 1, 1, 1, 1, 1])  # The next variable, and five before.
    r = x * (2 + 5 * x * x) + 1 - np.convolve(x * (1 + x), band)[1 : n + 1]
    return r @ r, 2 * ((2 + 15 * x * x) * r - (1 + 2 * x) * np.convolve(r, band[::-1])[5 : n + 5])


def tridia(x: Vector) -> Evaluation:
    """Shanno's tridiagonal quadratic."""
    step = 2 * x[1:] - x[:-1]
    weighted = _indices(x)[1:] * step
    g = np.append(2 * (x[0] - 1), 4 * weighted)
    g[:-1] -= 2 * weighted
    return (x[0] - 1) ** 2 + weighted @ step, g


def graded_quadratic(x: Vector) -> Evaluation:
    """Curvatures spread evenly in the logarithm from 1 to 10,000."""
    g = np.exp(np.log(1e4) / (len(x) - 1) * np.arange(len(x))) * x
    return g @ x / 2, g


def raydan(x: Vector) -> Evaluation:
    """Raydan's strictly convex function 2, less its minimum."""
    weights, growth = _indices(x) / 10, np.expm1(x)
    return weights @ (growth - x), weights * growth


def liarwhd(x: Vector) -> Evaluation:
    """Li's function, whose Hessian is an arrowhead."""
    r, miss = x * x - x[0], x - 1
    g = 16 * r * x + 2 * miss
    g[0] -= 8 * r.sum()
    return 4 * (r @ r) + miss @ miss, g


def _indices(x: Vector) -> Vector:
    return np.arange(1.0, len(x) + 1)


def _previous(v: Vector) -> Vector:
    return np.concatenate([[0.0], v[:-1]])


def _next(v: Vector) -> Vector:
    return np.concatenate([v[1:], [0.0]])
