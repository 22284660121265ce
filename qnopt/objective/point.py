"""An evaluated point, and a cache of the latest ones."""

from functools import lru_cache
from hashlib import sha1
from math import isfinite, nan
from typing import NamedTuple

import numpy as np

from qnopt.linalg.arrays import Vector

_LONGEST_KEY = 4096  # A longer x is known by its digest, which takes no room.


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
    return Point(x, f, _unknown(len(x)), nan)


@lru_cache(maxsize=16)
def _unknown(n: int) -> Vector:
    return np.broadcast_to(nan, n)


class Cache:
    """The latest `capacity` points, so that no point is evaluated twice."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._points: dict[object, Point] = {}

    def get(self, x: Vector) -> Point | None:
        return self._points.get(_key(x)) if self._points else None

    def put(self, point: Point) -> None:
        points = self._points
        points[_key(point.x)] = point
        if len(points) > self.capacity:
            del points[next(iter(points))]

    def points(self) -> list[Point]:
        return list(self._points.values())

    def clear(self, but: Point | None = None) -> None:
        self._points = {} if but is None else {_key(but.x): but}


def _key(x: Vector) -> bytes:
    return x.tobytes() if len(x) <= _LONGEST_KEY else sha1(x.data).digest()
