"""Whether a run solved its case, at what cost, and if it did not, why."""

from enum import StrEnum
from math import inf, log10, nan
from typing import Any, NamedTuple

import numpy as np

from bench.suite.measuring.cases import FEASIBILITY
from bench.suite.records import Record

COSTS = "evaluations", "iterations", "seconds"  # The first columns of a trace; the loss is last.
MOST_DIGITS = 16
_LEAST_COST = 1, 1, 1e-6  # A start that already passes has no cost to divide by.
_ROUNDING = 1e-13  # A loss this near a minimum, relatively, is that minimum.


class Verdict(StrEnum):
    SOLVED = "solved"
    OTHER_MINIMUM = "other minimum"
    STOPPED_SHORT = "stopped short"
    INFEASIBLE = "infeasible"
    OUT_OF_BUDGET = "out of budget"
    OUT_OF_TIME = "out of time"
    ERROR = "error"


_BY_OUTCOME = {
    "stopped": Verdict.STOPPED_SHORT,
    "budget": Verdict.OUT_OF_BUDGET,
    "timeout": Verdict.OUT_OF_TIME,
    "error": Verdict.ERROR,
}


class JudgedRun(NamedTuple):
    """A record, judged beside the other solvers' records of the same case."""

    problem: str
    seed: int
    solver: str
    record: Record
    goal: float  # The loss that it had to approach: the known minimum, or the lowest found.
    verdict: Verdict
    cost: tuple[float, ...]  # The `COSTS` of first passing the test; infinite if it never did.
    gaps: np.ndarray  # For each row of the trace, the share of the starting gap that was left.

    @property
    def solved(self) -> bool:
        return self.verdict == Verdict.SOLVED

    @property
    def digits(self) -> float:
        return abs(log10(self.gaps[-1])) if len(self.gaps) else 0.0


def judge(
    problem: str, seed: int, solver: str, record: Record, lowest: float, tolerance: float
) -> JudgedRun:
    """Moré and Wild's test: f − goal ≤ tolerance · (f₀ − goal)."""
    goal, floor = (lowest if known is None else known for known in (record.goal, record.floor))
    trace = np.reshape(record.trace, (-1, len(COSTS) + 1))
    passed = np.flatnonzero(_gaps(trace[:, -1], goal, record) <= tolerance)
    if len(passed) and record.outcome != "error":
        evaluations, iterations, seconds = np.maximum(trace[passed[0], :-1], _LEAST_COST).tolist()
        verdict = Verdict.SOLVED
        cost = evaluations, nan if record.iterations is None else iterations, seconds
    else:
        verdict, cost = _why_unsolved(record, goal, tolerance), (inf, inf, inf)
    gaps = np.clip(_gaps(trace[:, -1], floor, record), 10.0**-MOST_DIGITS, 1)
    return JudgedRun(problem, seed, solver, record, goal, verdict, cost, gaps)


def _why_unsolved(record: Record, goal: float, tolerance: float) -> Verdict:
    """A run ended in another minimum if it passes the test against that one, which fails it."""
    local = record.local_minimum
    if local is not None and _gaps(record.loss, local, record) <= tolerance:
        if _gaps(local, goal, record) > tolerance:
            return Verdict.OTHER_MINIMUM
    elif record.outcome == "stopped" and record.constraints and not record.trace:
        return Verdict.INFEASIBLE
    return _BY_OUTCOME[record.outcome]


def _gaps(losses: Any, minimum: float, record: Record) -> np.ndarray:
    """The share of the starting gap that each loss leaves."""
    whole = nan if record.start is None else record.start - minimum
    if record.constraints:  # An infeasible start can have any loss, even the minimum's.
        whole = max(abs(whole), abs(minimum))
        if record.start == 0 and whole < FEASIBILITY:  # Both are 0, which gives no unit.
            whole = 1
    left = np.subtract(losses, minimum)
    with np.errstate(over="ignore"):
        return np.where(left > _ROUNDING * abs(minimum), left / max(whole, 1e-300), 0.0)
