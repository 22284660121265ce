"""A problem and a seed make a case, which every solver meets in the same form."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

import problems
from bench.suite.measuring import cutest
from bench.suite.measuring.problem import Problem
from bench.suite.user_code.pickling import Pickled
from problems import classic
from qnopt.interfaces.bounds import make_box
from qnopt.interfaces.functions import as_start
from qnopt.linalg.arrays import Vector
from qnopt.objective.box import Box

SCATTER = 0.1  # The standard deviation of a seeded start, relative to each variable's size.
# A violation of this relative size can lower the loss by about as much. It is a hundredth of the
# suite's default tolerance, so that no solver gains by it.
FEASIBILITY = 1e-9


class Limits(IntEnum):
    """What restricts the variables. A solver that takes one kind takes those before it."""

    NONE = 0
    BOUNDS = 1
    CONSTRAINTS = 2


class Constraints(NamedTuple):
    value_and_jacobian: Callable[[Vector], tuple[Any, Any]]
    lower: Vector
    upper: Vector


class Evaluation(NamedTuple):
    f: float
    g: Vector
    c: Any = None  # The constraints' values and Jacobian, where there are any.
    jacobian: Any = None


@dataclass(frozen=True)
class Case:
    value_and_grad: Callable[[Vector], tuple[Any, Any]]
    x0: Vector
    box: Box | None = None
    constraints: Constraints | None = None
    goal: float | None = None  # The loss that success is measured against, if known beforehand.
    floor: float | None = None  # The loss that accuracy is measured against, likewise.
    error: Callable[[Vector], float] | None = None

    @property
    def limits(self) -> Limits:
        if self.constraints is not None:
            return Limits.CONSTRAINTS
        return Limits.NONE if self.box is None else Limits.BOUNDS

    def evaluate(self, x: Vector) -> Evaluation:
        value, gradient = _pair(self.value_and_grad, x, "objective", "gradient")
        f, g = np.asarray(value, dtype=float).item(), np.array(gradient, dtype=float).ravel()
        if len(g) != len(x):
            raise ValueError(f"The gradient has {len(g)} entries for {len(x)} variables.")
        if self.constraints is None:
            return Evaluation(f, g)
        values, jacobian = _pair(self.constraints.value_and_jacobian, x, "constraints", "Jacobian")
        c = np.array(values, dtype=float).ravel()
        jacobian = np.array(jacobian.toarray() if issparse(jacobian) else jacobian, float, ndmin=2)
        if jacobian.shape != (len(c), len(x)):
            raise ValueError(f"The Jacobian's shape is {jacobian.shape}, not {len(c), len(x)}.")
        return Evaluation(f, g, c, jacobian)

    def is_feasible(self, x: Vector, evaluation: Evaluation) -> bool:
        """Each limit is met to within `FEASIBILITY` of the size of its terms, or of 1."""
        if self.box is not None and not _within(x, self.box, np.abs(x)):
            return False
        return self.constraints is None or _within(
            evaluation.c, self.constraints, np.abs(evaluation.jacobian) @ np.abs(x)
        )


def _pair(function: Callable[[Vector], Any], x: Vector, what: str, derivative: str) -> Any:
    returned = function(np.array(x, dtype=float))
    if not (isinstance(returned, tuple | list) and len(returned) == 2):
        raise TypeError(f"The {what} must return a pair: the value and the {derivative}.")
    return returned


def _within(values: Vector, limits: Box | Constraints, sizes: Vector) -> bool:
    violations = np.maximum(limits.lower - values, values - limits.upper)
    return bool((violations / np.maximum(sizes, 1) <= FEASIBILITY).all())


@dataclass(frozen=True)
class ProblemSpec:
    """How a worker builds a problem."""

    name: str
    kind: str  # "classic", "pde", "cutest" or "own".
    key: str = ""  # Its name among its kind.
    options: dict[str, Any] = field(default_factory=dict)
    pickled: Pickled | None = None  # A user's own `Problem` or `Equation`.
    limits: Limits = Limits.NONE

    def case(self, seed: int) -> Case:
        if self.kind == "pde":
            equation = self.pickled.load() if self.pickled else self.key
            pde = problems.get(equation, seed=seed, **self.options)

            def error(x: Vector) -> float:
                return max(pde.errors(x, coarse=True).values(), default=np.nan)

            return Case(pde.value_and_grad, pde.x0, floor=0.0, error=error)
        return case_of(self._problem(), seed)

    def _problem(self) -> Problem:
        if self.pickled:
            return self.pickled.load()
        if self.kind == "cutest":
            return cutest.load(self.key)
        known = classic.get(self.key)
        goal = known.local_minimum or known.minimum
        return Problem(self.name, known.value_and_grad, known.x0, goal)


def case_of(problem: Problem, seed: int) -> Case:
    x0 = as_start(problem.x0(seed) if callable(problem.x0) else problem.x0)
    if seed and not callable(problem.x0):
        x0 = scattered(x0, SCATTER, seed)
    box = make_box(problem.bounds, len(x0))
    x0 = x0 if box is None else box.clip(x0)
    constraints = None if problem.constraints is None else _constraints(problem.constraints)
    minimum = None if problem.minimum is None else float(problem.minimum)
    return Case(problem.value_and_grad, x0, box, constraints, minimum, minimum, problem.error)


def scattered(x: Vector, spread: float, seed: int) -> Vector:
    """With Gaussian noise of `spread` times each variable's size, which is 1 for a zero."""
    sizes = np.where(x == 0, 1.0, np.abs(x))
    return x + spread * sizes * np.random.default_rng(seed).normal(size=len(x))


def _constraints(given: Any) -> Constraints:
    if not (isinstance(given, tuple | list) and len(given) == 3 and callable(given[0])):
        raise TypeError("`constraints` must be (function, lower, upper).")
    lower, upper = (np.asarray(side, dtype=float) for side in given[1:])
    if not (lower <= upper).all():
        raise ValueError("The constraints need lower ≤ upper, with an infinity for an open side.")
    return Constraints(given[0], lower, upper)
