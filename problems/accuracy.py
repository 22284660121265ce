"""Errors against an equation's exact solution. Nothing that trains a network reads them."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from problems.arrays import Array
from problems.statement.equation import Equation
from problems.statement.names import components, is_complex

CHUNK = 2**15  # Points handled at a time, which bounds memory and keeps NumPy's arrays in cache.
COARSE_POINTS = 4096


def grid_points(equation: Equation, indices: np.ndarray) -> Array:
    """The points of the equation's grid with these row-major numbers."""
    steps = np.unravel_index(indices, tuple(map(len, equation.axes)))
    return np.array([axis[step] for axis, step in zip(equation.axes, steps, strict=True)]).T


def whole_grid(equation: Equation) -> Iterator[Array]:
    size = math.prod(map(len, equation.axes))
    for start in range(0, size, CHUNK):
        yield grid_points(equation, np.arange(start, min(size, start + CHUNK)))


def coarse_grid(equation: Equation) -> Array:
    """A fixed random part of the grid. A regular part could step over a shock."""
    size = math.prod(map(len, equation.axes))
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
    complex_fields = equation.names.complex_fields
    for name, column in zip(equation.fields, columns, strict=True):
        if is_complex(column) and name not in complex_fields:
            raise ValueError(
                f"exact is complex, but the residual and the conditions leave {name} real. "
                f"If it is not, write fields={{{name!r}: complex}}"
            )
    table = np.array([np.broadcast_to(column, len(points)) for column in columns]).T
    return table.astype(complex) if complex_fields else table.real.astype(float, copy=False)


def quantities(equation: Equation, points: Array, fields: Array) -> dict[str, Array]:
    """The fields by name, and the quantities derived from them."""
    named = {
        name: column if name in equation.names.complex_fields else column.real
        for name, column in zip(equation.fields, fields.T, strict=True)
    }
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
            misses[name] += np.square(np.abs(predicted[name] - wanted)).sum()
            sizes[name] += np.square(np.abs(wanted)).sum()
    return {name: math.sqrt(misses[name] / (sizes[name] or count)) for name in names}
