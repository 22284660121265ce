"""An optimizer's trainable parameters, seen as one float64 vector on the host."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from math import inf
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.parameter import is_lazy

from qnopt.linalg.arrays import EPS, Vector
from qnopt.objective.box import Box
from qnopt.objective.rounding import rounded_inwards, with_lost_digits


class FlatParameters:
    """Frozen parameters, and lazy ones with no shape yet, are left out.

    A complex number is two variables.
    """

    def __init__(self, groups: Sequence[dict[str, Any]]) -> None:
        self._groups = groups
        positions = {p: i for i, p in enumerate(p for group in groups for p in group["params"])}
        self.params = [p for p in positions if p.requires_grad and not is_lazy(p) and size_of(p)]
        self._blocks = [
            _Block(list(run)) for _, run in groupby(self.params, lambda p: (p.device, p.dtype))
        ]
        self._sizes = [size for block in self._blocks for size in block.sizes]
        self.layout = [[positions[p], n] for p, n in zip(self.params, self._sizes, strict=True)]
        self.size = sum(self._sizes)
        self.precision = max((torch.finfo(block.dtype).eps for block in self._blocks), default=0.0)
        self._written: Vector | None = None

    def read(self) -> Vector:
        x = self._written = np.empty(self.size)
        for block, part in self._parts(x):
            block.gather(map(_numbers, block.params), part)
        return x

    def refine(self, x: Vector, finer: Vector) -> None:
        """Where x is `finer` rounded to its parameter's type, give it the lost digits back."""
        if self.precision > EPS:
            rounded = finer.copy()
            for block, part in self._parts(rounded):
                part.copy_(part.to(block.dtype))
            x[:] = with_lost_digits(x, finer, rounded)

    def write(self, x: Vector) -> None:
        if x is self._written:
            return
        self._written = None
        for block, part in self._parts(x):
            block.scatter(part)
        torch.clear_autocast_cache()  # It holds casts of the old weights.
        self._written = x

    def gradient(self) -> Vector:
        g = np.empty(self.size)
        for block, part in self._parts(g):
            block.gather(map(_gradient, block.params), part)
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

    def _parts(self, vector: Vector) -> Iterator[tuple["_Block", Tensor]]:
        parts = torch.from_numpy(vector).split([sum(block.sizes) for block in self._blocks])
        return zip(self._blocks, parts, strict=True)


class _Block:
    """Neighbouring parameters of one device and type, which travel in one transfer.

    Types are converted on the host, since Apple's MPS has no float64, and transfers wait, since
    their source is a temporary.
    """

    def __init__(self, params: list[Tensor]) -> None:
        self.params = params
        self.sizes = [size_of(p) for p in params]
        self.device, self.dtype = params[0].device, params[0].dtype.to_real()

    def scatter(self, part: Tensor) -> None:
        if self.device.type != "cpu":
            part = part.to(self.dtype).to(self.device)
        for p, piece in zip(self.params, part.split(self.sizes), strict=True):
            target = p if p.layout is torch.strided else p.detach().values()
            if p.is_complex():
                piece = torch.complex(piece[0::2], piece[1::2])
            target.copy_(piece.view_as(target))

    def gather(self, tensors: Iterable[Tensor], part: Tensor) -> None:
        pieces = [tensor.flatten() for tensor in tensors]
        if len(pieces) == 1:
            part.copy_(pieces[0].cpu())
        elif self.device.type == "cpu":
            torch.cat(pieces, out=part)
        else:
            part.copy_(torch.cat(pieces).cpu())


def size_of(p: Tensor) -> int:
    """The number of variables in a parameter. Those of a sparse one are its stored entries."""
    if p.is_sparse and not p.is_coalesced():
        with torch.no_grad():
            p.copy_(p.coalesce())
    return p.numel() if p.layout is torch.strided and not p.is_complex() else _numbers(p).numel()


def _numbers(tensor: Tensor) -> Tensor:
    if tensor.layout is not torch.strided:
        tensor = tensor.detach().values()
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def _gradient(p: Tensor) -> Tensor:
    grad = p.grad
    if grad is None:
        return torch.zeros_like(_numbers(p))
    if grad.layout is not torch.strided:
        grad = grad.to_dense()
    return _numbers(grad if p.layout is torch.strided else grad.sparse_mask(p.detach()))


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
