"""One line of the speed table, and the stopwatch behind it."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """A cost of ours beside a peer's. Less is better, so a ratio above 1 is a win."""

    work: str
    peer: str
    ours: float
    theirs: float
    unit: str  # "s" is shown with a fitting prefix.
    target: float | None = None  # The least ratio that qnopt aims for.

    @property
    def ratio(self) -> float:
        if self.ours == self.theirs:
            return 1.0
        return self.theirs / self.ours if self.ours else float("inf")


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def best_time(work: Callable[[], object], budget: float = 0.5, least: int = 3) -> float:
    """The quickest of as many calls as fit in `budget` seconds, after one to warm up."""
    work()
    times: list[float] = []
    while len(times) < least or sum(times) < budget:
        times.append(seconds(work))
    return min(times)
