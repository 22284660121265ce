"""Curvature in a device's memory. Only vectors travel, and the host waits once for each product."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor

from qnopt.files import Archive
from qnopt.interrupts import uninterrupted
from qnopt.linalg.arrays import Matrix, Vector
from qnopt.linalg.rows import Rows
from qnopt.quasi_newton.stores import Dense
from qnopt.quasi_newton.stores.base import Arrays, Weights
from qnopt.quasi_newton.stores.staleness import Staleness, restore_staleness, staleness_arrays

_BLOCK_ENTRIES = 2**23  # 64 MB in float64: enough to fill a GPU, and small beside its memory.
_ROWS_PER_FOLD = 64  # Enough for a fold to run at the speed of a matrix product.
_SCALE_RANGE = 1e100  # Beyond it the scale is folded in, long before it could overflow.


class DeviceRows(Rows):
    """Products are made in float64, by blocks of columns, so neither TF32 nor autocast applies."""

    def __init__(
        self, n: int, limit: int, dtype: DTypeLike = np.float64, *, device: torch.device
    ) -> None:
        self.device = device
        super().__init__(n, limit, dtype)

    def like(self, n: int, limit: int, dtype: DTypeLike) -> Self:
        return type(self)(n, limit, dtype, device=self.device)

    def project(self, v: Vector) -> Vector:
        return self._times(_sent(v, self.device)[None])[0]

    def project_with_newest(self, v: Vector) -> Matrix:
        newest = self._buffer[self.segments()[-1].stop - 1]
        return self._times(torch.stack([_sent(v, self.device), newest.double()]))

    def combine(self, weights: Vector, factor: float, v: Vector) -> Vector:
        return self._combinations(weights[None], factor, v)[0]

    def combine_several(self, weights: Matrix, v: Vector) -> list[Vector]:
        return list(self._combinations(weights, 1.0, v))

    def matrix(self) -> Tensor:
        first, *rest = (self._buffer[segment] for segment in self.segments())
        return torch.cat([first, *rest]) if rest else first

    def _times(self, vectors: Tensor) -> Matrix:
        products = vectors.new_zeros((len(vectors), len(self)))
        for rows, columns, block in self._tensor_blocks():
            products[:, rows].addmm_(vectors[:, columns], block.T)
        return on_host(products)

    def _combinations(self, weights: Matrix, factor: float, v: Vector) -> Matrix:
        on_device = _sent(np.ascontiguousarray(weights), self.device)
        totals = on_device.new_zeros((len(weights), self.n))
        totals[0].add_(_sent(v, self.device), alpha=factor)
        for rows, columns, block in self._tensor_blocks():
            totals[:, columns].addmm_(on_device[:, rows], block)
        return on_host(totals)

    def _tensor_blocks(self) -> Iterator[tuple[slice, slice, Tensor]]:
        """Which rows, which columns, and their entries in float64."""
        width, done = _BLOCK_ENTRIES // max(len(self), 1), 0
        for segment in self.segments():
            strip = self._buffer[segment]
            for left in range(0, self.n, width):
                columns = slice(left, left + width)
                yield slice(done, done + len(strip)), columns, strip[:, columns].double()
            done += len(strip)

    def _allocate(self, count: int) -> Tensor:
        dtype = torch.float32 if self.dtype == np.float32 else torch.float64
        return torch.empty((count, self.n), dtype=dtype, device=self.device)

    def _write(self, slot: int, v: Vector, factor: float) -> None:
        self._buffer[slot] = factor * _sent(v, self.device)

    def _load(self, slots: slice, matrix: Any) -> None:
        self._buffer[slots].copy_(torch.as_tensor(matrix))

    def _transform(self, weights: Matrix) -> None:
        on_device = _sent(np.ascontiguousarray(weights), self.device)
        for _, columns, block in self._tensor_blocks():
            self._buffer[: len(weights), columns] = on_device @ block


class DeviceDense(Dense):
    """H = scale · base + leftᵀ right, with the thin factors folded into the base now and then.

    The base is a vector, for a diagonal, until the first fold makes it a whole square.
    """

    kind = "device-2"

    def __init__(self, base: Tensor, staleness: Staleness | None) -> None:
        self.staleness = staleness
        self._start_from(base)

    def _start_from(self, base: Tensor) -> None:
        self._base, self._scale = base, 1.0
        self._left = self._right = base.new_empty((0, len(base)))

    @property
    def device(self) -> torch.device:
        return self._base.device

    def direction(self, g: Vector) -> Vector:
        v = _sent(g, self.device)
        from_base = self._base * v if self._base.ndim == 1 else self._base.mv(v)
        return on_host(-(self._scale * from_base + self._left.T.mv(self._right.mv(v))))

    def plus(self, factor: float, s: Vector, t: Vector, weights: Weights) -> Self:
        if len(self._right) >= _ROWS_PER_FOLD or not 1 / _SCALE_RANGE < self._scale < _SCALE_RANGE:
            with uninterrupted():  # H keeps its value, but not in the middle of a fold.
                self._start_from(self._folded(self._base))
        ss, st, tt = weights
        rows = _sent(np.stack([s, t, ss * s + st * t, st * s + tt * t]), self.device)
        new = self._twin()
        new._scale *= factor
        new._left = torch.cat([factor * self._left, rows[2:]])
        new._right = torch.cat([self._right, rows[:2]])
        return new

    def _folded(self, base: Tensor) -> Tensor:
        """H as a square, which overwrites `base` if that is one."""
        square = base.diag() if base.ndim == 1 else base
        return square.addmm_(self._left.T, self._right, beta=self._scale)

    def restarted(self, diagonal: Vector) -> Self:
        return type(self)(_sent(diagonal.copy(), self.device), Staleness.of_diagonal(diagonal))

    def arrays(self) -> Arrays:
        tensors = {"base": self._base, "left": self._left, "right": self._right}
        return {"scale": self._scale, **tensors, **staleness_arrays(self.staleness)}

    @classmethod
    def from_arrays(cls, arrays: Arrays, device: torch.device | None = None) -> Self:
        base, left, right = (
            torch.as_tensor(arrays[name]).to(device, copy=True)
            for name in ("base", "left", "right")
        )
        small = {name: on_host(arrays[name]) for name in arrays if name.startswith("test")}
        store = cls(base, restore_staleness(Archive(small, "The saved curvature")))
        store._scale, store._left, store._right = float(arrays["scale"]), left, right
        return store

    def todense(self) -> Matrix:
        return on_host(self._folded(self._base.clone()))


def on_host(value: Any) -> Any:
    """A tensor as an array, and anything else as it is."""
    return value.cpu().numpy() if isinstance(value, Tensor) else value


def _sent(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(array).to(device).double()
