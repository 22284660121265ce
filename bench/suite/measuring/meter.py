"""The objective as a solver sees it: counted, timed and cut off by the suite, not by the solver."""

from functools import lru_cache
from math import inf, isfinite
from time import perf_counter
from typing import Any

import numpy as np
from numba.core.event import TimingListener
from scipy.optimize import Bounds, NonlinearConstraint

from bench.suite.measuring.cases import Case, Evaluation
from qnopt.driver.stopping import Tolerances
from qnopt.linalg.arrays import Vector


class StopRun(BaseException):
    """Ends a run from inside the solver's call, past any `except Exception` of the solver's.

    Its arguments are the outcome and a message.
    """


class Meter:
    def __init__(self, case: Case, budget: int, timeout: float = inf) -> None:
        self.case, self.budget, self.timeout = case, budget, timeout
        self.evaluations = self.iterations = 0
        self.x, self.f, self.g = case.x0, inf, case.x0  # At the lowest feasible point so far.
        # One row of (evaluations, iterations, seconds, loss) for each new lowest point.
        self.trace: list[tuple[int, int, float, float]] = []
        self.compiler = TimingListener()
        self._previous = self.x, self.f
        self._began = perf_counter()

    @property
    def compile_seconds(self) -> float:
        return self.compiler.duration if self.compiler.done else 0.0

    @property
    def seconds(self) -> float:
        """The clock stands still while Numba compiles, as it may first need a kernel mid-run."""
        return perf_counter() - self._began - self.compile_seconds

    def __call__(self, x: Vector) -> tuple[float, Vector]:
        return self._evaluate(x)[:2]

    def arguments(self) -> dict[str, Any]:
        """The case as keywords of SciPy's `minimize`. Calls in a row at one point count once."""
        case = self.case
        latest = lru_cache(maxsize=1)(lambda key: self._evaluate(np.frombuffer(key)))

        def at(x: Vector) -> Evaluation:
            return latest(np.asarray(x, dtype=float).tobytes())

        arguments: dict[str, Any] = {
            "fun": lambda x: at(x).f,
            "x0": case.x0.copy(),
            "jac": lambda x: at(x).g.copy(),
        }
        if case.box is not None:
            arguments["bounds"] = Bounds(case.box.lower, case.box.upper)
        if case.constraints is not None:
            _, lower, upper = case.constraints
            arguments["constraints"] = NonlinearConstraint(
                lambda x: at(x).c.copy(), lower, upper, jac=lambda x: at(x).jacobian.copy()
            )
        return arguments

    def iterated(self, tolerances: Tolerances | None = None) -> None:
        """Count an iteration. A peer's stopping rule is applied here, to the lowest point."""
        self.iterations += 1
        if tolerances is None:
            return
        (x, f), self._previous = self._previous, (self.x, self.f)
        box = self.case.box
        gradient = self.g if box is None else np.where(box.free(self.x, self.g), self.g, 0)
        if stop := tolerances.at_point(gradient) or tolerances.after_step(f, self.f, x, self.x):
            raise StopRun("stopped", stop.message)

    def _evaluate(self, x: Vector) -> Evaluation:
        if self.evaluations >= self.budget:
            raise StopRun("budget", f"Spent the budget of {self.budget} evaluations.")
        if self.seconds > self.timeout:
            raise StopRun("timeout", f"Still running after {self.timeout:g} s.")
        evaluation = self.case.evaluate(x)
        self.evaluations += 1
        f, is_start = evaluation.f, self.evaluations == 1
        if f < self.f and isfinite(f) and self.case.is_feasible(x, evaluation):
            iteration = 0 if is_start else self.iterations + 1  # The one in progress.
            self.trace.append((self.evaluations, iteration, round(self.seconds, 7), f))
            self.x, self.f, self.g = np.array(x), f, evaluation.g.copy()
            if is_start:
                self._previous = self.x, f
        return evaluation
