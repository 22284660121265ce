"""An optimizer's trainable parameters, seen as one float64 vector on the host."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import accumulate, groupby
from math import inf
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor
from torch.nn.parameter import is_lazy

from qnopt.linalg.arrays import EPS, Vector
from qnopt.objective.box import Box
from qnopt.objective.rounding import rounded_inwards, with_lost_digits

LARGE = 10_000  # Copying this many numbers takes as long as making a view of them.


class FlatParameters:
    """Frozen parameters, and lazy ones with no shape yet, are left out.

    A complex number is two variables.
    """

    def __init__(self, groups: Sequence[dict[str, Any]]) -> None:
        self._groups = groups
        positions = {p: i for i, p in enumerate(p for group in groups for p in group["params"])}
        self.params = [p for p in positions if p.requires_grad and not is_lazy(p) and size_of(p)]
        self._sizes = list(map(size_of, self.params))
        self._blocks = list(_blocks(self.params, self._sizes))
        self.layout = [[positions[p], n] for p, n in zip(self.params, self._sizes, strict=True)]
        self.size = sum(self._sizes)
        self.precision = max((torch.finfo(b.dtype).eps for b, _ in self._blocks), default=0.0)
        self.is_narrow = all(block.dtype != torch.float64 for block, _ in self._blocks)
        self._written: Vector | None = None

    def read(self) -> Vector:
        x = self._written = np.empty(self.size)
        for block, span in self._blocks:
            block.gather(map(_stored, block.params), torch.from_numpy(x[span]))
        return x

    def refine(self, x: Vector, finer: Vector) -> None:
        """Where x is `finer` rounded to its parameter's type, give it the lost digits back."""
        if self.precision > EPS:
            rounded = finer.copy()
            for block, span in self._blocks:
                part = torch.from_numpy(rounded[span])
                part.copy_(part.to(block.dtype))
            x[:] = with_lost_digits(x, finer, rounded)

    def write(self, x: Vector) -> None:
        if x is self._written:
            return
        self._written = None
        for block, span in self._blocks:
            block.scatter(torch.from_numpy(x[span]))
        torch.clear_autocast_cache()  # It holds casts of the old weights.
        self._written = x

    def gradient(self, dtype: DTypeLike = np.float64) -> Vector:
        g = np.empty(self.size, dtype)
        for block, span in self._blocks:
            block.gather(map(_gradient, block.params), torch.from_numpy(g[span]))
        return g

    def box(self) -> Box | None:
        """The groups' bounds, each moved inwards to a number that its parameter can hold."""
        bounds = {p: g["bounds"] for g in self._groups if g["bounds"] for p in g["params"]}
        if not bounds:
            return None
        lower, upper = np.full(self.size, -inf), np.full(self.size, inf)
        for p, end, size in zip(self.params, np.cumsum(self._sizes), self._sizes, strict=True):
            if p in bounds:
                low, high = _limit(bounds[p][0], p, -inf), _limit(bounds[p][1], p, inf)
                low_inside = rounded_inwards(low, low.to(p.dtype), inf, torch).double()
                high_inside = rounded_inwards(high, high.to(p.dtype), -inf, torch).double()
                no_room = (low <= high) & (low_inside > high_inside)
                nearest = low.to(p.dtype).double()
                lower[end - size : end] = torch.where(no_room, nearest, low_inside).numpy()
                upper[end - size : end] = torch.where(no_room, nearest, high_inside).numpy()
        return Box(lower, upper)


class _Neighbours:
    """Neighbouring parameters of one device and type, which travel through one buffer.

    Types are converted on the host, since Apple's MPS has no float64, and transfers wait, since
    their source is a temporary.
    """

    def __init__(self, params: list[Tensor], sizes: list[int]) -> None:
        self.params, self.dtype = params, params[0].dtype.to_real()
        self._buffer = torch.empty(sum(sizes), dtype=self.dtype, device=params[0].device)
        self._targets = list(map(_stored, params))
        self._views = list(map(_shaped, self._buffer.split(sizes), self._targets))

    def scatter(self, part: Tensor) -> None:
        self._buffer.copy_(part if self._buffer.is_cpu else part.to(self.dtype))
        for target, view in zip(self._targets, self._views, strict=True):
            target.copy_(view)

    def gather(self, tensors: Iterable[Tensor], part: Tensor) -> None:
        for view, tensor in zip(self._views, tensors, strict=True):
            view.copy_(tensor)
        part.copy_(self._buffer.cpu())


class _Large:
    """A parameter on the host that is worth copying without a buffer."""

    def __init__(self, param: Tensor) -> None:
        self.params, self.dtype, self._target = [param], param.dtype, _stored(param)

    def scatter(self, part: Tensor) -> None:
        self._target.copy_(part.view_as(self._target))

    def gather(self, tensors: Iterable[Tensor], part: Tensor) -> None:
        (tensor,) = tensors
        part.view_as(self._target).copy_(tensor)


def _blocks(params: list[Tensor], sizes: list[int]) -> Iterator[tuple[_Neighbours | _Large, slice]]:
    """The parameters in blocks, each with its place in the vector."""

    def kind(i: int) -> Hashable:
        p = params[i]
        is_large = sizes[i] >= LARGE and p.is_cpu and not p.is_complex()
        return i if is_large else (p.device, p.dtype)

    offsets = [0, *accumulate(sizes)]
    for key, members in groupby(range(len(params)), kind):
        first, *others = members
        end = first + 1 + len(others)
        is_large = key == first
        block = (
            _Large(params[first]) if is_large else _Neighbours(params[first:end], sizes[first:end])
        )
        yield block, slice(offsets[first], offsets[end])


def size_of(p: Tensor) -> int:
    """The number of variables in a parameter. Those of a sparse one are its stored entries."""
    if p.is_sparse and not p.is_coalesced():
        with torch.no_grad():
            p.copy_(p.coalesce())
    return _stored(p).numel() * (2 if p.is_complex() else 1)


def _stored(tensor: Tensor) -> Tensor:
    return tensor if tensor.layout is torch.strided else tensor.detach().values()


def _shaped(piece: Tensor, like: Tensor) -> Tensor:
    return (torch.view_as_complex(piece.view(-1, 2)) if like.is_complex() else piece).view_as(like)


def _gradient(p: Tensor) -> Tensor:
    grad = p.grad
    if grad is None:
        return torch.zeros_like(_stored(p))
    if grad.layout is not torch.strided:
        grad = grad.to_dense()
    return grad if p.layout is torch.strided else _stored(grad.sparse_mask(p.detach()))


def _limit(side: Any, p: Tensor, open_end: float) -> Tensor:
    if p.is_complex() or p.layout is not torch.strided:
        raise ValueError("Bounds need real, dense parameters. Put the others in another group.")
    side = side.cpu() if isinstance(side, Tensor) else side
    limit = torch.as_tensor(open_end if side is None else side, dtype=torch.float64, device="cpu")
    try:
        return limit.broadcast_to(p.shape).flatten()
    except RuntimeError:
        shapes = f"{tuple(limit.shape)} does not fit a parameter of shape {tuple(p.shape)}"
        raise ValueError(f"A bound of shape {shapes}.") from None
