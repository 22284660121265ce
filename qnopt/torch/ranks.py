"""One run shared by the processes of a `torch.distributed` group.

Only the first rank runs the solver. The others carry out its orders, so they cannot decide
differently, whatever their clocks or their rounding.
"""

from collections.abc import Sequence
from enum import Enum
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import torch
import torch.distributed as dist

from qnopt.linalg.arrays import Vector


class Alone:
    """A single process, for which every collective is trivial."""

    leads, size, group = True, 1, None

    def are_equal(self, x: Vector) -> bool:
        return True

    def mean(self, f: float, g: Vector) -> tuple[float, Vector]:
        return f, g

    def any(self, flag: bool) -> bool:
        return flag

    def everywhere(self, target: Any, task: str, x: Vector | None, *details: Any) -> Any:
        """Call `target.task(x, *details)` on every rank, and return the leader's result."""
        return getattr(target, task)(x, *details)


class _Delivery(Enum):
    NOTHING = 0
    WHOLE = 1
    AS_BEFORE = 2  # The vector that was last sent whole.
    IN_PARTS = 3


class _Order(NamedTuple):
    target: str  # The name of its class.
    task: str
    details: tuple[Any, ...]
    delivery: _Delivery
    length: int  # Of the vector that follows.


class Ranks(Alone):
    def __init__(self, group: Any, device: torch.device) -> None:
        self.group, self.size = group, dist.get_world_size(group)
        self._leader = dist.get_global_rank(group, 0)
        self.leads = dist.get_rank() == self._leader
        self._device = device if dist.get_backend(group) != "gloo" else torch.device("cpu")
        self._latest: Vector | None = None

    def are_equal(self, x: Vector) -> bool:
        return len(set(*self._on_each_rank(crc32(x.data)))) == 1

    def mean(self, f: float, g: Vector) -> tuple[float, Vector]:
        losses, checksums = self._on_each_rank(f, crc32(g.data))
        if len(set(checksums)) > 1:  # DistributedDataParallel has not averaged all of it.
            total = self._sent(g)
            dist.all_reduce(total, group=self.group)
            g = total.cpu().numpy() / self.size
        return sum(losses) / self.size, g

    def any(self, flag: bool) -> bool:
        return any(*self._on_each_rank(flag))

    def _on_each_rank(self, *numbers: float) -> list[tuple[float, ...]]:
        mine = torch.tensor(numbers, dtype=torch.float64, device=self._device)
        everyone = [torch.empty_like(mine) for _ in range(self.size)]
        dist.all_gather(everyone, mine, self.group)
        return list(zip(*torch.stack(everyone).tolist(), strict=True))

    def part_length(self, n: int) -> int:
        """Parts are equal, so the last is padded with zeros."""
        return -(-n // self.size)

    def scattered(self, v: Vector | None, n: int) -> Vector:
        """This rank's part of the leader's vector."""
        length, parts = self.part_length(n), None
        if v is not None:
            padded = np.zeros((self.size, length))
            padded.reshape(-1)[:n] = v
            parts = list(self._sent(padded))
        part = torch.empty(length, dtype=torch.float64, device=self._device)
        dist.scatter(part, parts, self._leader, self.group)
        return part.cpu().numpy()

    def gathered(self, part: np.ndarray) -> np.ndarray:
        """Every rank's array along a new first axis. The followers get an empty one."""
        mine = self._sent(np.ascontiguousarray(part))
        parts = mine.new_empty((self.size if self.leads else 0, *mine.shape))
        dist.gather(mine, list(parts) or None, self._leader, self.group)
        return parts.cpu().numpy()

    def everywhere(self, target: Any, task: str, x: Vector | None, *details: Any) -> Any:
        delivery = _Delivery.AS_BEFORE if x is self._latest else _Delivery.WHOLE
        return self._order(target, task, x, details, delivery)

    def in_parts(self, target: Any, task: str, v: Vector | None, *details: Any) -> Any:
        """Like `everywhere`, but each rank gets only its part of v."""
        return self._order(target, task, v, details, _Delivery.IN_PARTS)

    def follow(self, targets: Sequence[Any], until: str) -> None:
        """Carry out the leader's orders, up to and including the task `until`."""
        by_name, task = {type(target).__name__: target for target in targets}, None
        while task != until:
            order = self._announced(None)
            if order.target not in by_name:
                raise RuntimeError(
                    "This rank called state_dict while the first rank called step. With a "
                    "sharded basis, every rank must make the same calls."
                )
            self._obey(by_name[order.target], order, None)
            task = order.task

    def _order(
        self, target: Any, task: str, v: Vector | None, details: Any, delivery: _Delivery
    ) -> Any:
        delivery, length = (_Delivery.NOTHING, 0) if v is None else (delivery, len(v))
        order = _Order(type(target).__name__, task, details, delivery, length)
        self._announced(order)
        return self._obey(target, order, v)

    def _announced(self, order: _Order | None) -> _Order:
        holder: list[Any] = [order]
        dist.broadcast_object_list(holder, self._leader, self.group, self._device)
        return holder[0]

    def _obey(self, target: Any, order: _Order, v: Vector | None) -> Any:
        if order.delivery is _Delivery.IN_PARTS:
            v = self.scattered(v, order.length)
        elif order.delivery is _Delivery.AS_BEFORE:
            v = self._latest
        elif order.delivery is _Delivery.WHOLE:
            tensor = self._sent(np.empty(order.length) if v is None else v)
            dist.broadcast(tensor, self._leader, self.group)
            v = self._latest = tensor.cpu().numpy() if v is None else v
        return getattr(target, order.task)(v, *order.details)

    def _sent(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self._device)


def find_ranks(distributed: Any, device: torch.device) -> Alone:
    """`distributed` is a process group, True for the default one if there is one, or False."""
    if not distributed or not (dist.is_available() and dist.is_initialized()):
        return Alone()
    group = dist.group.WORLD if distributed is True else distributed
    return Ranks(group, device) if dist.get_world_size(group) > 1 else Alone()
