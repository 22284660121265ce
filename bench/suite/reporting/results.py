"""Judging the records: the common test of success, the ranking and the profiles."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from math import inf, log10, nan
from typing import NamedTuple

import numpy as np

from bench.suite.records import Record

COSTS = "evaluations", "iterations", "seconds"  # The first columns of a trace; the loss is last.
MOST_DIGITS = 16
_LEAST_COST = 1, 1, 1e-6  # A start that already passes has no cost to divide by.
_ROUNDING = 1e-13  # A loss this near a minimum, relatively, is that minimum.


class Run(NamedTuple):
    """A record, judged beside the other solvers' records of the same case."""

    problem: str
    seed: int
    solver: str
    record: Record
    cost: tuple[float, ...]  # The `COSTS` of first passing the test; infinite if it never did.
    gaps: np.ndarray  # For each row of the trace, the share of the starting gap that was left.

    @property
    def solved(self) -> bool:
        return self.cost[0] < inf

    @property
    def digits(self) -> float:
        return abs(log10(self.gaps[-1])) if len(self.gaps) else 0.0


class Standing(NamedTuple):
    """One line of the ranking. docs/benchmarks.md defines the columns."""

    solver: str
    solved: int
    score: float
    evaluations: float
    interval: tuple[float, float]
    iterations: float
    seconds: float
    final_evaluations: float
    final_iterations: float
    digits: float
    error: float
    failures: int
    compile_seconds: float


class Results:
    def __init__(
        self,
        cases: list[tuple[str, int]],
        solvers: list[str],
        records: Sequence[Record],
        tolerance: float,
        baseline: str | None = None,
        reused: int = 0,
    ) -> None:
        """`records` holds every solver's for the first case, then for the second, and so on."""
        self.cases, self.solvers, self.tolerance, self.reused = cases, solvers, tolerance, reused
        self.problems = list(dict.fromkeys(problem for problem, _ in cases))
        self.budget: int = records[0].settings["budget"]
        self.runs: list[Run] = []
        for index, case in enumerate(cases):
            rivals = records[index * len(solvers) : (index + 1) * len(solvers)]
            lowest = min((r.loss for r in rivals if r.loss is not None), default=nan)
            for solver, record in zip(solvers, rivals, strict=True):
                self.runs.append(Run(*case, solver, record, *_judge(record, lowest, tolerance)))
        self._costs = np.reshape([run.cost for run in self.runs], (len(cases), len(solvers), -1))
        self.baseline = baseline or solvers[np.argmin(self._scores())]

    def costs(self, cost: str) -> np.ndarray:
        """One of the `COSTS`, with a row for each case and a column for each solver."""
        return self._costs[:, :, COSTS.index(cost)]

    def performance_ratios(self, cost: str) -> np.ndarray:
        """Each cost over the least for that case (Dolan and Moré, Math. Program. 91, 2002)."""
        costs = self.costs(cost)
        least = costs.min(axis=1, keepdims=True)
        return costs / np.where(least < inf, least, 1)

    @cached_property
    def ranking(self) -> list[Standing]:
        scores = self._scores()
        order = np.argsort(scores, kind="stable")
        return [self._standing(column, scores[column] / scores.min()) for column in order]

    def _scores(self) -> np.ndarray:
        """Charging for a miss keeps a solver that solves only the easy cases from winning."""
        evaluations = self.costs("evaluations")
        solvable = evaluations[(evaluations < inf).any(axis=1)]
        charged = np.minimum(solvable, 2 * self.budget)
        return np.exp(np.log(charged).sum(axis=0) / max(len(charged), 1))

    def _standing(self, column: int, score: float) -> Standing:
        runs = self.runs[column :: len(self.solvers)]
        records = [run.record for run in runs]
        own, base = self._costs[:, column], self._costs[:, self.solvers.index(self.baseline)]
        both = (own[:, 0] < inf) & (base[:, 0] < inf)
        ratios = own[both] / base[both]
        errors = [record.error for record in records if record.error is not None]
        return Standing(
            solver=self.solvers[column],
            solved=sum(run.solved for run in runs),
            score=float(score),
            evaluations=_geometric_mean(ratios[:, 0]),
            interval=_interval(ratios[:, 0], np.array([run.problem for run in runs])[both]),
            iterations=_geometric_mean(ratios[:, 1]),
            seconds=_geometric_mean(ratios[:, 2]),
            final_evaluations=_geometric_mean(r.evaluations for r in records if r.evaluations),
            final_iterations=_geometric_mean(r.iterations for r in records if r.iterations),
            digits=float(np.mean([run.digits for run in runs])),
            error=float(np.median(errors)) if errors else nan,
            failures=sum(record.failed for record in records),
            compile_seconds=sum(record.compile_seconds for record in records),
        )


def _judge(record: Record, lowest: float, tolerance: float) -> tuple[tuple[float, ...], np.ndarray]:
    """Moré and Wild's test: f − goal ≤ tolerance · (f₀ − goal)."""
    unsolved = (inf,) * len(COSTS)
    if not record.trace or record.start is None:
        return unsolved, np.empty(0)
    trace, start = np.array(record.trace), record.start
    goal, floor = (lowest if known is None else known for known in (record.goal, record.floor))
    passed = np.flatnonzero(_gaps(trace[:, -1], start, goal) <= tolerance)
    gaps = np.clip(_gaps(trace[:, -1], start, floor), 10.0**-MOST_DIGITS, 1)
    if record.outcome == "error" or not len(passed):
        return unsolved, gaps
    return tuple(np.maximum(trace[passed[0], :-1], _LEAST_COST).tolist()), gaps


def _gaps(losses: np.ndarray, start: float, minimum: float) -> np.ndarray:
    left = losses - minimum
    return np.where(left > _ROUNDING * abs(minimum), left / max(start - minimum, 1e-300), 0.0)


def _geometric_mean(values: Iterable[float]) -> float:
    logarithms = np.log(list(values))
    return float(np.exp(logarithms.mean())) if len(logarithms) else nan


def _interval(ratios: np.ndarray, problems: np.ndarray) -> tuple[float, float]:
    """A 95% bootstrap interval. It redraws whole problems, since one problem's seeds are alike."""
    names, groups = np.unique(problems, return_inverse=True)
    if len(names) < 5:
        return nan, nan
    totals, counts = np.bincount(groups, np.log(ratios)), np.bincount(groups)
    drawn = np.random.default_rng(0).integers(len(names), size=(2000, len(names)))
    means = totals[drawn].sum(axis=1) / counts[drawn].sum(axis=1)
    low, high = np.exp(np.quantile(means, [0.025, 0.975]))
    return float(low), float(high)
