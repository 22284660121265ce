"""One line of the speed table, and the stopwatch behind it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from matplotlib.ticker import EngFormatter

HEADER = "| Work | Beside | qnopt | Peer | Ratio | Aim |\n|---|---|--:|--:|--:|---|"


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

    def markdown(self) -> str:
        aim = "" if self.target is None else _rounded(self.target)
        if self.target is not None and self.ratio < self.target:
            aim += " **missed**"
        amounts = _amount(self.ours, self.unit), _amount(self.theirs, self.unit)
        return f"| {' | '.join([self.work, self.peer, *amounts, _rounded(self.ratio), aim])} |"


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if 100 <= number < 1e6 else f"{number:.3g}"


def _amount(number: float, unit: str) -> str:
    if unit == "s" and number < 1:
        return EngFormatter(unit)(float(f"{number:.3g}"))
    return f"{_rounded(number)} {unit}".strip()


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


def best_times(work: Callable[[Any], object], rivals: Sequence[Any], rounds: int) -> list[float]:
    """The quickest `work(rival)` for each, after a round to warm up. They take turns, which evens
    out whatever else the machine is doing."""
    times = [[seconds(partial(work, rival)) for rival in rivals] for _ in range(1 + rounds)]
    return [min(column) for column in zip(*times[1:], strict=True)]
