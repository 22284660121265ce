"""A suite's runs, judged and ranked."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from math import inf, nan
from typing import NamedTuple

import numpy as np

from bench.suite.records import Record
from bench.suite.reporting.scores import differences, margin
from bench.suite.reporting.verdicts import COSTS, JudgedRun, Verdict, judge

_SAME_SCORE = 1e-9  # Logarithms of equal costs differ by rounding after the fit.


class Standing(NamedTuple):
    """One line of the ranking. docs/benchmarks.md defines the columns."""

    solver: str
    solved: int
    score: float
    evaluations: float
    interval: tuple[float, float]  # Of `evaluations`.
    iterations: float
    seconds: float
    final_evaluations: float
    final_iterations: float
    digits: float
    error: float
    failures: int
    compile_seconds: float
    score_interval: tuple[float, float]
    ranks: tuple[int, int]  # The best and the worst place that the evidence allows.
    verdicts: Counter[Verdict]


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
        self.runs: list[JudgedRun] = []
        for index, case in enumerate(cases):
            rivals = records[index * len(solvers) : (index + 1) * len(solvers)]
            lowest = min((r.loss for r in rivals if r.loss is not None), default=nan)
            for solver, record in zip(solvers, rivals, strict=True):
                self.runs.append(judge(*case, solver, record, lowest, tolerance))
        self._costs = np.reshape([run.cost for run in self.runs], (len(cases), len(solvers), -1))

        # One problem's seeds are alike, so they are one sample. With one problem, each seed is.
        self.sampled = "problems" if len(self.problems) > 1 else "seeds"
        names, seeds = zip(*cases, strict=True)
        self._groups = np.array(names if self.sampled == "problems" else seeds)
        charged = self._charged_logs()
        self._differences = differences(charged)
        self._margins = margin(differences, charged, self._groups)
        # Against a solver that has a score. NaN, for one that has none, is sorted last.
        scores = self._differences[:, np.argmin(np.isnan(self._differences.diagonal()))]
        self._order = np.argsort(np.round(scores / _SAME_SCORE), kind="stable")
        self.baseline = baseline or solvers[self._order[0]]

    def costs(self, cost: str) -> np.ndarray:
        """One of the `COSTS`, with a row for each case and a column for each solver."""
        return self._costs[:, :, COSTS.index(cost)]

    def performance_ratios(self, cost: str) -> np.ndarray:
        """Each cost over the least for that case (Dolan and Moré, Math. Program. 91, 2002)."""
        costs = self.costs(cost)
        least = np.fmin.reduce(costs, axis=1, keepdims=True)
        return costs / np.where(least < inf, least, 1)

    @cached_property
    def ranking(self) -> list[Standing]:
        best, worst = np.transpose([self._ranks(column) for column in self._order])
        # An erratic solver has wide intervals. That must not place it ahead of a better score.
        best, worst = np.maximum.accumulate(best), np.minimum.accumulate(worst[::-1])[::-1]
        ranks = zip(best.tolist(), worst.tolist(), strict=True)
        return list(map(self._standing, self._order, ranks))

    def _charged_logs(self) -> np.ndarray:
        """What each case adds to the scores.

        A miss is charged, or a solver that solves only the easy cases would win. Which minimum a
        descent method finds is largely chance, so a run that ended in another does not count.
        """
        evaluations = self.costs("evaluations")
        elsewhere = [run.verdict == Verdict.OTHER_MINIMUM for run in self.runs]
        logs = np.log(np.minimum(evaluations, 2 * self.budget))
        logs[np.reshape(elsewhere, logs.shape)] = nan
        logs[(evaluations == inf).all(axis=1)] = nan
        return logs

    def _ranks(self, column: int) -> tuple[int, int]:
        """It is behind those that are clearly better, and ahead of those that are clearly worse."""
        over_others = self._differences[column]
        if np.isnan(over_others[column]):
            return 1 + int(np.isfinite(self._differences.diagonal()).sum()), len(self.solvers)
        margins = np.nan_to_num(self._margins[column]) + _SAME_SCORE
        better = np.count_nonzero(over_others > margins)
        worse = np.count_nonzero((over_others < -margins) | np.isnan(over_others))
        return int(1 + better), int(len(self.solvers) - worse)

    def _standing(self, column: int, ranks: tuple[int, int]) -> Standing:
        runs = self.runs[column :: len(self.solvers)]
        records = [run.record for run in runs]
        own, base = self._costs[:, column], self._costs[:, self.solvers.index(self.baseline)]
        both = (own[:, 0] < inf) & (base[:, 0] < inf)
        ratios = own[both] / base[both]
        evaluations = _geometric_mean(ratios[:, 0])
        spread = margin(np.mean, np.log(ratios[:, :1]), self._groups[both]) if both.any() else nan
        leader = self._order[0]
        score = float(np.exp(self._differences[column, leader]))
        ended = [record for record in records if record.outcome != "error"]
        errors = [record.error for record in records if record.error is not None]
        return Standing(
            solver=self.solvers[column],
            solved=sum(run.solved for run in runs),
            score=score,
            evaluations=evaluations,
            interval=_interval(evaluations, float(spread)),
            iterations=_geometric_mean(ratios[:, 1]),
            seconds=_geometric_mean(ratios[:, 2]),
            final_evaluations=_geometric_mean(r.evaluations for r in ended if r.evaluations),
            final_iterations=_geometric_mean(r.iterations for r in ended if r.iterations),
            digits=float(np.mean([run.digits for run in runs])),
            error=float(np.median(errors)) if errors else nan,
            failures=sum(record.failed for record in records),
            compile_seconds=sum(record.compile_seconds for record in records),
            score_interval=_interval(score, self._margins[column, leader]),
            ranks=ranks,
            verdicts=Counter(run.verdict for run in runs),
        )


def _geometric_mean(values: Iterable[float]) -> float:
    logarithms = np.log(list(values))
    return float(np.exp(logarithms.mean())) if len(logarithms) else nan


def _interval(ratio: float, log_margin: float) -> tuple[float, float]:
    return ratio * float(np.exp(-log_margin)), ratio * float(np.exp(log_margin))
