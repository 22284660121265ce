"""The objective as a solver sees it: counted, timed and cut off by the suite, not by the solver."""

from math import inf, isfinite
from time import perf_counter

import numpy as np
from numba.core.event import TimingListener

from bench.suite.measuring.cases import Case
from qnopt.driver.stopping import Tolerances
from qnopt.linalg.arrays import Vector


class Halt(Exception):
    """Ends a run from inside the solver's call. Its arguments are the outcome and a message."""


class Meter:
    def __init__(self, case: Case, budget: int, timeout: float = inf) -> None:
        self.case, self.budget, self.timeout = case, budget, timeout
        self.evaluations = self.iterations = 0
        self.x, self.f, self.g = case.x0, inf, case.x0  # At the lowest point so far.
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
        if self.evaluations >= self.budget:
            raise Halt("budget", f"Spent the budget of {self.budget} evaluations.")
        if self.seconds > self.timeout:
            raise Halt("timeout", f"Still running after {self.timeout:g} s.")
        f, g = evaluate(self.case, x)
        self.evaluations += 1
        box = self.case.box
        if f < self.f and isfinite(f) and (box is None or np.array_equal(box.clip(x), x)):
            iteration = self.iterations + (self.evaluations > 1)
            self.trace.append((self.evaluations, iteration, round(self.seconds, 7), f))
            self.x, self.f, self.g = np.array(x), f, g.copy()
            if self.evaluations == 1:
                self._previous = self.x, f
        return f, g

    def iterated(self, tolerances: Tolerances | None = None) -> None:
        """Count an iteration. A peer's stopping rule is applied here, to the lowest point."""
        self.iterations += 1
        if tolerances is None:
            return
        (x, f), self._previous = self._previous, (self.x, self.f)
        box = self.case.box
        gradient = self.g if box is None else self.g * box.free(self.x, self.g)
        if stop := tolerances.at_point(gradient) or tolerances.after_step(f, self.f, x, self.x):
            raise Halt("stopped", stop.message)


def evaluate(case: Case, x: Vector) -> tuple[float, Vector]:
    returned = case.value_and_grad(np.array(x))
    if not (isinstance(returned, tuple | list) and len(returned) == 2):
        raise TypeError("The objective must return a pair: the value and the gradient.")
    f, g = np.asarray(returned[0], dtype=float).item(), np.array(returned[1], dtype=float).ravel()
    if len(g) != len(x):
        raise ValueError(f"The gradient has {len(g)} entries, but there are {len(x)} variables.")
    return f, g
