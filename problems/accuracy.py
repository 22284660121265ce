"""Errors against an equation's exact solution. Nothing that trains a network reads them."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from problems.arrays import Array
from problems.statement.equation import Equation
from problems.statement.names import components

CHUNK = 2**15  # Points handled at a time, which bounds memory and keeps NumPy's arrays in cache.
COARSE_POINTS = 4096


def grid_points(equation: Equation, indices: np.ndarray) -> Array:
    """The points of the equation's grid with these row-major numbers."""
    axes = zip(
        equation.bounds, equation.grid, np.unravel_index(indices, equation.grid), strict=True
    )
    return np.array([np.linspace(*bounds, count)[steps] for bounds, count, steps in axes]).T


def whole_grid(equation: Equation) -> Iterator[Array]:
    size = math.prod(equation.grid)
    for start in range(0, size, CHUNK):
        yield grid_points(equation, np.arange(start, min(size, start + CHUNK)))


def coarse_grid(equation: Equation) -> Array:
    """A fixed random part of the grid. A regular part could step over a shock."""
    size = math.prod(equation.grid)
    return grid_points(
        equation, np.random.default_rng(0).choice(size, min(size, COARSE_POINTS), False)
    )


def exact(equation: Equation, points: Array) -> Array:
    """The exact solution, with a column for each field."""
    if equation.solution is None:
        raise ValueError(f"{equation.name} has no exact solution")
    columns = components(equation.solution(dict(zip(equation.coordinates, points.T, strict=True))))
    if len(columns) != len(equation.fields) or any(
        np.shape(c) not in ((), (len(points),)) for c in columns
    ):
        raise ValueError(
            f"exact has the wrong shape: it must return {len(equation.fields)} array(s) of shape "
            f"({len(points)},), not {[np.shape(column) for column in columns]}"
        )
    return np.array([np.broadcast_to(column, len(points)) for column in columns], float).T


def quantities(equation: Equation, points: Array, fields: Array) -> dict[str, Array]:
    """The fields by name, and the quantities derived from them."""
    named = dict(zip(equation.fields, fields.T, strict=True))
    known = named | dict(zip(equation.coordinates, points.T, strict=True))
    return named | {name: measure(known) for name, measure in equation.measures.items()}


def relative_errors(
    equation: Equation, predict: Callable[[Array], Array], chunks: Iterable[tuple[Array, Array]]
) -> dict[str, float]:
    """Relative L2 errors over chunks of (points, exact fields), absolute if exact is 0."""
    names = [*equation.fields, *equation.measures]
    misses, sizes, count = dict.fromkeys(names, 0.0), dict.fromkeys(names, 0.0), 0
    for points, fields in chunks:
        predicted = quantities(equation, points, predict(points))
        count += len(points)
        for name, wanted in quantities(equation, points, fields).items():
            # Not a BLAS product, whose threads would spin while ours work.
            misses[name] += np.square(predicted[name] - wanted).sum()
            sizes[name] += np.square(wanted).sum()
    return {name: math.sqrt(misses[name] / (sizes[name] or count)) for name in names}
