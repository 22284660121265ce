"""The grid on which errors are measured, and a solution that is given as values on it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.interpolate import RegularGridInterpolator

from problems.arrays import Array
from problems.statement.names import Formula, Names, within
from qnopt.checks import whole_number

Bounds = Sequence[tuple[float, float]]
Grid = Sequence[Any] | Mapping[str, Any]  # For each coordinate, a count or the values themselves.

_DEFAULT_COUNTS = {1: 2001, 2: 301, 3: 51, 4: 21}


def grid_axes(grid: Grid, coordinates: Sequence[str], bounds: Bounds) -> tuple[Array, ...]:
    """Each coordinate's values on the grid, in the order of the domain."""
    if len(grid) == 0:
        grid = [_DEFAULT_COUNTS[len(coordinates)]] * len(coordinates)
    named = grid if isinstance(grid, Mapping) else dict(zip(coordinates, grid, strict=False))
    if len(grid) != len(coordinates) or set(named) != set(coordinates):
        raise ValueError(f"grid needs a count or values for each of {', '.join(coordinates)}")
    return tuple(
        _axis(name, named[name], ends) for name, ends in zip(coordinates, bounds, strict=True)
    )


def tabulated(
    exact: Any, grid: Grid, names: Names, bounds: Bounds
) -> tuple[tuple[Array, ...], Formula]:
    """The grid's axes, and the function that has the given values on it and is linear between."""
    tables = _by_field(exact, names)
    axes = grid_axes(grid if len(grid) else tables[0].shape, names.coordinates, bounds)
    given_order = list(grid) if isinstance(grid, Mapping) and grid else names.coordinates
    order = [given_order.index(name) for name in names.coordinates]
    shape = tuple(map(len, axes))
    values = np.stack([_oriented(table, order, shape) for table in tables], axis=-1)
    interpolate = RegularGridInterpolator(axes, values, bounds_error=False, fill_value=None)

    def solution(**columns: Array) -> list[Array]:
        return list(interpolate(np.column_stack([columns[c] for c in names.coordinates])).T)

    return axes, Formula(solution, names.coordinates)


def _axis(name: str, given: Any, ends: tuple[float, float]) -> Array:
    if np.ndim(given) == 0:
        return np.linspace(*ends, whole_number(f"the grid's count of {name}", given, least=1))
    values = np.array(given, float).ravel()
    steps = np.diff(values)
    if not (len(values) and ((steps > 0).all() or (steps < 0).all())):
        raise ValueError(f"the grid's values of {name} must rise or fall, with none repeated")
    if not within(values, ends).all():
        raise ValueError(f"the grid has values of {name} outside the domain {ends}")
    return values


def _by_field(exact: Any, names: Names) -> list[np.ndarray]:
    fields, dimension = names.fields, len(names.coordinates)
    if isinstance(exact, Mapping):
        tables = [exact.get(name) for name in fields]
    else:
        is_stack = len(fields) > 1 or (np.ndim(exact) > dimension and len(exact) == 1)
        tables = list(exact) if is_stack and np.ndim(exact) else [exact]
    arrays: list[Any] = [np.ma.asarray(table) for table in tables]
    arrays = [array.squeeze() if array.ndim > dimension else array for array in arrays]
    if len(arrays) != len(fields) or any(
        array.ndim != dimension or array.dtype.kind not in "iufc" for array in arrays
    ):
        raise ValueError(
            f"exact must be a function, or for each of {', '.join(fields)} an array of numbers "
            f"with an axis for each of {', '.join(names.coordinates)}"
        )
    if any(np.ma.is_masked(array) or not np.isfinite(array).all() for array in arrays):
        raise ValueError("exact has a masked, NaN or infinite value")
    return [np.array(array, np.result_type(array.dtype, float)) for array in arrays]


def _oriented(table: np.ndarray, order: Sequence[int], shape: tuple[int, ...]) -> np.ndarray:
    """Axes are taken in the grid's order, or in reverse if only that fits, as from `meshgrid`."""
    for candidate in table, table.T:
        if candidate.transpose(order).shape == shape:
            return candidate.transpose(order)
    raise ValueError(f"exact has the shape {table.shape}, but the grid has {shape} values")
