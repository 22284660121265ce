"""Difference quotients of a function with one value or several, inside the bounds."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from qnopt.linalg.arrays import Indices, Vector
from qnopt.linalg.vectors import all_of
from qnopt.objective.box import Box

# Gives the function's value at each of `count` points, and may overwrite the points.
Values = Callable[[Iterable[np.ndarray], int], Iterable[Any]]


class Quotients:
    """At x, where the function's value is f. Results have a last axis for the chosen variables."""

    def __init__(self, values: Values, x: Vector, f: Any, box: Box | None) -> None:
        self._values, self._x, self._box = values, x, box
        self._f = np.asarray(f)[..., None]

    def forward(self, chosen: Indices, steps: Vector) -> np.ndarray:
        steps = self._inside(chosen, steps, count=1)
        slopes, _ = self._chords(chosen, steps)
        if not all_of(np.isfinite(slopes)):  # The function's domain ends on this side.
            lost = ~np.isfinite(slopes).reshape(-1, len(chosen)).all(axis=0)
            slopes[..., lost], _ = self._chords(chosen[lost], -steps[lost])
        return slopes

    def central(self, chosen: Indices, steps: Vector) -> tuple[np.ndarray, np.ndarray]:
        """Slopes and curvatures, from a point on each side or from two on the side with room."""
        first = self._inside(chosen, steps, count=2)
        second = -first
        if self._box is not None:
            mirrored = self._x[chosen] + second
            fits = (mirrored >= self._box.lower[chosen]) & (mirrored <= self._box.upper[chosen])
            second = np.where(fits, second, 2 * first)
        a, first = self._chords(chosen, first)
        b, second = self._chords(chosen, second)
        with np.errstate(all="ignore"):
            curvatures = 2 * (a - b) / (first - second)
            slopes = a - curvatures * first / 2
        if not all_of(is_finite := np.isfinite(slopes)):
            slopes = np.where(is_finite, slopes, np.where(np.isfinite(a), a, b))
        return slopes, curvatures

    def complex_step(self, chosen: Indices, steps: Vector) -> np.ndarray:
        x = self._x.astype(complex)
        return self._shifted(x, chosen, x[chosen] + 1j * steps).imag / steps

    def _inside(self, chosen: Indices, steps: Vector, count: int) -> Vector:
        """Steps turned, or shortened, so that `count` of them fit in the box."""
        if self._box is None:
            return steps
        below, above = (self._x - self._box.lower)[chosen], (self._box.upper - self._x)[chosen]
        ahead = (above >= count * steps) | (above >= below)
        return np.where(ahead, np.minimum(steps, above / count), -np.minimum(steps, below / count))

    def _chords(self, chosen: Indices, steps: Vector) -> tuple[np.ndarray, Vector]:
        """Their slopes, and the steps as they were really taken."""
        start = self._x[chosen]
        coordinates = start + steps
        if self._box is not None:
            coordinates = np.clip(coordinates, self._box.lower[chosen], self._box.upper[chosen])
        taken = coordinates - start
        values = self._shifted(self._x, chosen, coordinates)
        with np.errstate(all="ignore"):
            return (values - self._f) / taken, taken

    def _shifted(self, x: np.ndarray, chosen: Indices, coordinates: np.ndarray) -> np.ndarray:
        """The values with each chosen variable in turn moved to its coordinate."""

        def points() -> Iterable[np.ndarray]:
            for i, coordinate in zip(chosen.tolist(), coordinates.tolist(), strict=True):
                point = x.copy()
                point[i] = coordinate
                yield point

        return np.array(list(self._values(points(), len(chosen))), dtype=x.dtype).T
