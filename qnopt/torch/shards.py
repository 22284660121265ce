"""A store's rows, with their columns split among the ranks.

Every long operation is a product with the rows. So a rank needs only its part of each vector, and
sends back its part of the result, or k numbers for the leader to add up.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from typing import Any, Self
from weakref import WeakSet

import numpy as np
from numpy.typing import DTypeLike

from qnopt.linalg.arrays import Matrix, Vector
from qnopt.linalg.rows import MakeRows, Rows, restore_rows
from qnopt.torch.devices import on_host
from qnopt.torch.ranks import Ranks


class Shards:
    """One rank's columns of all the `ShardedRows` that the leader holds, and its tasks on them."""

    def __init__(self, ranks: Ranks, make_rows: MakeRows) -> None:
        self.ranks, self.make_rows = ranks, make_rows
        self.held: dict[int, Rows] = {}
        self._keys, self._in_use = count(), WeakSet["ShardedRows"]()

    def empty(self, n: int, limit: int, dtype: DTypeLike) -> "ShardedRows":
        return self.new_rows(n, "create", None, self.ranks.part_length(n), limit, dtype)

    def scatter(self, rows: Rows) -> "ShardedRows":
        self._outgoing = rows.matrix()
        counts = {name: value for name, value in rows.arrays().items() if name != "rows"}
        try:
            return self.new_rows(rows.n, "load", None, len(rows), rows.n, counts)
        finally:
            del self._outgoing

    def new_rows(self, n: int, task: str, v: Vector | None, *details: Any) -> "ShardedRows":
        """Have every rank make rows by a task, and forget those that the leader has dropped."""
        key, kept = next(self._keys), [rows.key for rows in self._in_use]
        self.ranks.in_parts(self, "keep", v, key, kept, task, *details)
        rows = ShardedRows(self, key, n)
        self._in_use.add(rows)
        return rows

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Outside a step: the followers serve the leader until it has left the block."""
        yield
        if self.ranks.leads:
            self.ranks.in_parts(self, "release", None)
        else:
            self.ranks.follow([self], until="release")

    # The tasks, which run on every rank. Each first gets the rank's part of a vector, or None.

    def keep(self, v: Vector | None, key: int, kept: list[int], task: str, *details: Any) -> None:
        new = getattr(self, task)(v, *details)
        self.held = {old: self.held[old] for old in kept} | {key: new}

    def create(self, _: None, n: int, limit: int, dtype: DTypeLike) -> Rows:
        return self.make_rows(n, limit, dtype)

    def call(self, v: Vector | None, key: int, method: str, arguments: Mapping[str, Any]) -> Any:
        return getattr(self.held[key], method)(**arguments, **({} if v is None else {"v": v}))

    def collect(self, v: Vector | None, *call: Any) -> np.ndarray:
        return self.ranks.gathered(np.asarray(self.call(v, *call)))

    def load(self, _: None, k: int, n: int, counts: dict[str, Any]) -> Rows:
        """Row by row, so that a share which is bound for a device is never whole on the host."""
        ranks = self.ranks
        empty = np.empty((0, ranks.part_length(n)))
        rows = restore_rows(counts | {"rows": empty}, self.make_rows)
        for i in range(k):
            whole = on_host(self._outgoing[i]) if ranks.leads else None
            rows = rows.appended(ranks.scattered(whole, n))
        rows.work = counts["work"]
        return rows

    def save(self, _: None, key: int, n: int) -> Matrix:
        rows = self.held[key]
        matrix = np.empty((len(rows), n if self.ranks.leads else 0), rows.dtype)
        for whole, part in zip(matrix, rows.matrix(), strict=True):
            whole[:] = self.ranks.gathered(on_host(part)).reshape(-1)[:n]
        return matrix

    def release(self, _: None) -> None:
        """Ends the followers' wait in `gathering`."""


class ShardedRows(Rows):
    """The leader's view of rows that all ranks hold. Each method is an order to them."""

    def __init__(self, shards: Shards, key: int, n: int) -> None:
        self.shards, self.key, self._own = shards, key, shards.held[key]
        self.n, self.limit, self.dtype = n, self._own.limit, self._own.dtype

    def __len__(self) -> int:
        return len(self._own)

    def like(self, n: int, limit: int, dtype: DTypeLike) -> Self:
        return self._new(n, "create", None, self.shards.ranks.part_length(n), limit, dtype)

    def appended(self, v: Vector, factor: float = 1.0) -> Self:
        return self._derived("appended", v, factor=factor)

    def without_oldest(self, count: int) -> Self:
        return self._derived("without_oldest", count=count)

    def emptied(self) -> Self:
        return self._derived("emptied")

    def transformed(self, weights: Matrix) -> Self:
        return self._derived("transformed", weights=weights)

    def resized(self, limit: int, dtype: DTypeLike) -> Self:
        return self._derived("resized", limit=limit, dtype=dtype)

    def project(self, v: Vector) -> Vector:
        return self._collected("project", v).sum(axis=0)

    def project_with_newest(self, v: Vector) -> Matrix:
        return self._collected("project_with_newest", v).sum(axis=0)

    def combine(self, weights: Vector, factor: float, v: Vector) -> Vector:
        return self._joined(self._collected("combine", v, weights=weights, factor=factor))

    def combine_several(self, weights: Matrix, v: Vector) -> list[Vector]:
        parts = self._collected("combine_several", v, weights=weights)
        return [self._joined(parts[:, i]) for i in range(len(weights))]

    def matrix(self) -> Matrix:
        return self.shards.ranks.in_parts(self.shards, "save", None, self.key, self.n)

    def arrays(self) -> dict[str, Any]:
        return self._own.arrays() | {"rows": self.matrix()}

    def _new(self, n: int, task: str, v: Vector | None, *details: Any) -> Any:
        return self.shards.new_rows(n, task, v, *details)

    def _derived(self, method: str, v: Vector | None = None, **arguments: Any) -> Self:
        return self._new(self.n, "call", v, self.key, method, arguments)

    def _collected(self, method: str, v: Vector, **arguments: Any) -> np.ndarray:
        return self.shards.ranks.in_parts(self.shards, "collect", v, self.key, method, arguments)

    def _joined(self, parts: Matrix) -> Vector:
        return parts.reshape(-1)[: self.n]
