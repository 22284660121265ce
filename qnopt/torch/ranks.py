"""One run shared by the processes of a `torch.distributed` group.

Only the first rank runs the solver. The others carry out its orders, so they cannot decide
differently, whatever their clocks or their rounding.
"""

from collections.abc import Callable
from typing import Any
from zlib import crc32

import torch
import torch.distributed as dist

from qnopt.linalg.arrays import Vector


class Alone:
    """A single process, for which every collective is trivial."""

    leads = True

    def require_equal(self, x: Vector) -> None:
        """Refuse weights that differ between ranks."""

    def mean(self, f: float, g: Vector) -> tuple[float, Vector]:
        return f, g

    def any(self, flag: bool) -> bool:
        return flag

    def everywhere(self, replica: Any, task: str, x: Vector, *details: Any) -> Any:
        """Call `replica.task(x, *details)` on every rank, and return the leader's result."""
        return getattr(replica, task)(x, *details)

    def follow(self, replica: Any, finished: Callable[[], bool]) -> None:
        """Carry out the leader's calls of `everywhere`."""


class Ranks(Alone):
    def __init__(self, group: Any, device: torch.device) -> None:
        self._group, self._size = group, dist.get_world_size(group)
        self._leader = dist.get_global_rank(group, 0)
        self.leads = dist.get_rank() == self._leader
        self._device = device if dist.get_backend(group) != "gloo" else torch.device("cpu")
        self._x: Vector | None = None  # The latest that was sent, which need not travel again.

    def _gathered(self, *numbers: float) -> list[tuple[float, ...]]:
        """Each number's value on every rank."""
        mine = torch.tensor(numbers, dtype=torch.float64, device=self._device)
        everyone = [torch.empty_like(mine) for _ in range(self._size)]
        dist.all_gather(everyone, mine, self._group)
        return list(zip(*torch.stack(everyone).tolist(), strict=True))

    def require_equal(self, x: Vector) -> None:
        (checksums,) = self._gathered(crc32(x.data))
        if len(set(checksums)) > 1:
            raise ValueError(
                "The ranks hold different weights. Wrap the model in DistributedDataParallel, or "
                "pass distributed=False if each rank trains a model of its own."
            )

    def mean(self, f: float, g: Vector) -> tuple[float, Vector]:
        losses, checksums = self._gathered(f, crc32(g.data))
        if len(set(checksums)) > 1:  # DistributedDataParallel has not averaged all of it.
            total = torch.from_numpy(g).to(self._device)
            dist.all_reduce(total, group=self._group)
            g = total.cpu().numpy() / self._size
        return sum(losses) / self._size, g

    def any(self, flag: bool) -> bool:
        return any(self._gathered(flag)[0])

    def everywhere(self, replica: Any, task: str, x: Vector, *details: Any) -> Any:
        return self._obey(replica, [(task, None if x is self._x else x, details)])

    def follow(self, replica: Any, finished: Callable[[], bool]) -> None:
        while not finished():
            self._obey(replica, [None])

    def _obey(self, replica: Any, order: list[Any]) -> Any:
        dist.broadcast_object_list(order, self._leader, self._group, self._device)
        task, x, details = order[0]
        self._x = self._x if x is None else x
        return getattr(replica, task)(self._x, *details)


def find_ranks(distributed: Any, device: torch.device) -> Alone:
    """`distributed` is a process group, True for the default one if there is one, or False."""
    if not distributed or not (dist.is_available() and dist.is_initialized()):
        return Alone()
    group = dist.group.WORLD if distributed is True else distributed
    return Ranks(group, device) if dist.get_world_size(group) > 1 else Alone()
