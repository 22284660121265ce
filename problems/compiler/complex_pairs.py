"""Complex arithmetic on pairs of real nodes, so that a residual may be written in q = u + iv."""

from collections.abc import Callable
from typing import Any

import numpy as np

Pair = tuple[Any, Any]


def _multiply(a: Pair, b: Pair) -> Pair:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _divide(a: Pair, b: Pair) -> Pair:
    real, imaginary = _multiply(a, (b[0], -b[1]))
    size = b[0] * b[0] + b[1] * b[1]
    return real / size, imaginary / size


# Each rule gives a pair for a complex result, and a node for a real one.
RULES: dict[Any, Callable[..., Any]] = {
    np.add: lambda a, b: (a[0] + b[0], a[1] + b[1]),
    np.subtract: lambda a, b: (a[0] - b[0], a[1] - b[1]),
    np.multiply: _multiply,
    np.divide: _divide,
    np.conjugate: lambda a: (a[0], -a[1]),
    np.exp: lambda a: (np.exp(a[0]) * np.cos(a[1]), np.exp(a[0]) * np.sin(a[1])),
    np.absolute: lambda a: np.hypot(*a),
    np.real: lambda a: a[0],
    np.imag: lambda a: a[1],
}
