"""An evaluated point, and a cache of the latest ones."""

from math import isfinite, nan
from typing import NamedTuple

import numpy as np

from qnopt.linalg.arrays import Vector

_KEY_ENTRIES = 64  # Of a long x, enough to tell points apart before they are compared whole.


class Point(NamedTuple):
    """Nothing writes to its arrays. A gradient that was not computed is NaN."""

    x: Vector
    f: float
    g: Vector
    gradient_norm: float

    @property
    def finite(self) -> bool:
        return isfinite(self.f) and isfinite(self.gradient_norm)


def without_gradient(x: Vector, f: float) -> Point:
    return Point(x, f, np.full(len(x), nan), nan)


class Cache:
    """The latest `capacity` points, so that no point is evaluated twice."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._points: dict[bytes, Point] = {}

    def get(self, x: Vector) -> Point | None:
        point = self._points.get(_key(x))
        return point if point is not None and np.array_equal(point.x, x) else None

    def put(self, point: Point) -> None:
        points = self._points
        points[_key(point.x)] = point
        if len(points) > self.capacity:
            del points[next(iter(points))]

    def points(self) -> list[Point]:
        return list(self._points.values())

    def clear(self) -> None:
        self._points.clear()


def _key(x: Vector) -> bytes:
    n = len(x)
    return (x if n <= _KEY_ENTRIES**2 else x[:: n // _KEY_ENTRIES]).tobytes()
