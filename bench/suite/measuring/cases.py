"""A problem and a seed make a case, which every solver meets in the same form."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import problems
from bench.suite.measuring import cutest
from bench.suite.user_code.pickling import Parcel
from problems import classic
from qnopt.interfaces.bounds import make_box
from qnopt.interfaces.functions import as_start
from qnopt.linalg.arrays import Vector
from qnopt.objective.box import Box

SCATTER = 0.1  # The standard deviation of a seeded start, relative to each variable's size.


@dataclass(frozen=True)
class Problem:
    """A user's own objective. Without a `minimum`, the lowest that any solver finds serves."""

    name: str
    value_and_grad: Callable[[Vector], tuple[Any, Any]]
    x0: Any  # A vector, which seeds above 0 scatter, or a function from the seed to a vector.
    minimum: float | None = None
    bounds: Any = None
    error: Callable[[Vector], float] | None = None  # Another measure of the final point.


@dataclass(frozen=True)
class Case:
    value_and_grad: Callable[[Vector], tuple[Any, Any]]
    x0: Vector
    box: Box | None = None
    goal: float | None = None  # The loss that success is measured against, if known beforehand.
    floor: float | None = None  # The loss that accuracy is measured against, likewise.
    error: Callable[[Vector], float] | None = None


@dataclass(frozen=True)
class Source:
    """How a worker builds a problem."""

    name: str
    kind: str  # "classic", "pde", "cutest" or "own".
    key: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    parcel: Parcel | None = None
    bounded: bool = False

    def case(self, seed: int) -> Case:
        if self.kind == "pde":
            equation = self.parcel.open() if self.parcel else self.key
            pde = problems.get(equation, seed=seed, **self.options)

            def error(x: Vector) -> float:
                return max(pde.errors(x, coarse=True).values(), default=np.nan)

            return Case(pde.value_and_grad, pde.x0, floor=0.0, error=error)
        return case_of(self._problem(), seed)

    def _problem(self) -> Problem:
        if self.parcel:
            return self.parcel.open()
        if self.kind == "cutest":
            value_and_grad, x0, bounds = cutest.load(self.key)
            return Problem(self.name, value_and_grad, x0, bounds=bounds)
        known = classic.get(self.key)
        goal = known.local_minimum or known.minimum
        return Problem(self.name, known.value_and_grad, known.x0, goal)


def case_of(problem: Problem, seed: int) -> Case:
    x0 = as_start(problem.x0(seed) if callable(problem.x0) else problem.x0)
    if seed and not callable(problem.x0):
        sizes = np.where(x0 == 0, 1.0, np.abs(x0))
        x0 = x0 + SCATTER * sizes * np.random.default_rng(seed).normal(size=len(x0))
    box = make_box(problem.bounds, len(x0))
    minimum = None if problem.minimum is None else float(problem.minimum)
    x0 = x0 if box is None else box.clip(x0)
    return Case(problem.value_and_grad, x0, box, minimum, minimum, problem.error)
