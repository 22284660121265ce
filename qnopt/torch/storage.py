"""Curvature in a device's memory. Only vectors travel, and the host waits once for each product."""

from typing import Self

import numpy as np
import torch
from torch import Tensor

from qnopt.interrupts import uninterrupted
from qnopt.linalg.arrays import Matrix, Vector
from qnopt.quasi_newton import stores
from qnopt.quasi_newton.methods import Method
from qnopt.quasi_newton.stores import Dense, InverseHessian
from qnopt.quasi_newton.stores.base import Arrays, Weights

_CPU = torch.device("cpu")
_ROWS_PER_FOLD = 64


class DeviceDense(Dense):
    """H = scale · base + leftᵀ right, with the thin factors folded into the base now and then.

    The base is a vector, for a diagonal, until the first fold makes it a whole square.
    """

    kind = "device"

    def __init__(self, base: Tensor) -> None:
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
        return _fetched(-(self._scale * from_base + self._left.T.mv(self._right.mv(v))))

    def plus(self, factor: float, s: Vector, t: Vector, weights: Weights) -> Self:
        if len(self._right) >= _ROWS_PER_FOLD or not 1e-100 < self._scale < 1e100:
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
        return type(self)(_sent(diagonal.copy(), self.device))

    def arrays(self) -> Arrays:
        tensors = {"base": self._base, "left": self._left, "right": self._right}
        return {"scale": self._scale, **{name: _fetched(t) for name, t in tensors.items()}}

    @classmethod
    def from_arrays(cls, arrays: Arrays, device: torch.device = _CPU) -> Self:
        base, left, right = (
            torch.tensor(arrays[name], device=device) for name in ("base", "left", "right")
        )
        store = cls(base)
        store._scale, store._left, store._right = float(arrays["scale"]), left, right
        return store

    def copy(self) -> Self:
        return self.from_arrays(self.arrays(), self.device)

    def todense(self) -> Matrix:
        return _fetched(self._folded(self._base.clone()))


def first_store(method: Method, n: int, memory: int, device: torch.device | None) -> InverseHessian:
    """The identity, on a device or (for None) in qnopt's own stores on the host."""
    if device is None or method.limited:
        return stores.first_store(method, n, memory)
    try:  # Refuse now, not at the first fold.
        torch.empty((n, n), dtype=torch.float64, device=device)
    except RuntimeError as error:
        raise MemoryError(
            f"Method {method.name!r} with {n:,} variables needs {8 * n * n / 1e9:,.1f} GB on "
            f"{device}, which refused it. Use method='l-bfgs' or storage='host'."
        ) from error
    return DeviceDense(torch.ones(n, dtype=torch.float64, device=device))


def placed(store: InverseHessian, device: torch.device | None) -> InverseHessian:
    """The same H on another device, or the store itself if it is already there."""
    if getattr(store, "device", None) == device:
        return store
    if not isinstance(store, Dense):
        return store
    if isinstance(store, DeviceDense):
        stays = device is None and store.device == _CPU
        return store if stays else DeviceDense.from_arrays(store.arrays(), device or _CPU)
    return DeviceDense(torch.tensor(store.todense(), device=device))


def restore_store(kind: str, arrays: Arrays) -> InverseHessian:
    if kind == DeviceDense.kind:
        return DeviceDense.from_arrays(arrays)
    return stores.restore_store(kind, arrays)


def _sent(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(array).to(device, non_blocking=True)


def _fetched(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().numpy()
