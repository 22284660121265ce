"""A training run, a step at a time: Adam, then a quasi-Newton method, in rounds of new points."""

import math
from dataclasses import dataclass
from functools import partial

from problems.problem import Problem
from problems.training import drawing
from problems.training.recipe import Recipe
from qnopt.adam import Adam
from qnopt.linesearch.searches import Search
from qnopt.objective.counted import Objective
from qnopt.quasi_newton.solver import QuasiNewtonSolver, Settings
from qnopt.quasi_newton.state import State
from qnopt.quasi_newton.stores import first_store

STOPS_TO_END = 3  # An optimizer that can do no more on one set of points may on the next.


@dataclass
class Position:
    """Where a run stands, besides its vectors."""

    round: int = 0
    round_began: int = 0  # At this step.
    stops: int = 0  # Successive rounds that the optimizer ended by itself.
    halt: str = ""  # Why it ended this one, if it has.
    loss: float = math.nan
    fresh_residual: float = math.nan  # When the points were last drawn.
    seconds: float = 0.0


class Trainer:
    """Call `step` until `ending` gives a reason. Nothing here reads the exact solution."""

    def __init__(self, problem: Problem, recipe: Recipe) -> None:
        self.problem = self.current = problem
        self.recipe, self.x = recipe, problem.x0
        self.position, self.adam = Position(), Adam(recipe.adam_rate)
        self.objective = Objective(lambda x: self.current.value_and_grad(x))
        store = partial(first_store, recipe.method, len(self.x), recipe.memory)
        settings = Settings(recipe.method, store, Search(recipe.line_search))
        self._engine = QuasiNewtonSolver(self.objective, settings)
        self.state: State | None = None  # Until the quasi-Newton method starts.

    @property
    def iterations(self) -> int:
        return self.state.nit if self.state else 0

    @property
    def steps(self) -> int:
        return self.adam.steps + self.iterations

    def ending(self) -> str:
        """Why the run is over, or nothing while it is not."""
        recipe, position = self.recipe, self.position
        if position.stops >= (STOPS_TO_END if recipe.redraw else 1):
            return f"The optimizer stopped after {self.iterations:,} iterations. {position.halt}"
        if self.steps >= recipe.adam + recipe.iterations:
            return f"The budget of {recipe.iterations:,} iterations is spent."
        if recipe.evaluations and self.objective.budget.nfev >= recipe.evaluations:
            return f"The budget of {recipe.evaluations:,} evaluations is spent."
        return ""

    def step(self) -> None:
        position = self.position
        if position.halt or 0 < self.recipe.redraw <= self.steps - position.round_began:
            self._redraw()
        if self.adam.steps < self.recipe.adam:
            point = self.objective(self.x)
            if not point.finite:
                raise ValueError(
                    f"the loss is not finite at Adam's step {self.steps:,}: lower adam_rate"
                )
            self.x, position.loss = self.adam.step(self.x, point.g), point.f
            return
        stop = (self.state is None and self._engine.start(self.x)) or self._engine.step()
        self.state = self._engine.state
        self.x, position.loss = self.state.point.x, self.state.point.f
        if stop:
            position.halt, position.stops = stop.message, position.stops + 1

    def take_up(self, state: State) -> None:
        """Go on from a saved state of the optimizer."""
        self.state = state
        self._engine.resume(state)

    def _redraw(self) -> None:
        position = self.position
        position.stops *= bool(position.halt)
        position.round, position.round_began, position.halt = position.round + 1, self.steps, ""
        count = self.recipe.points(self.problem.settings["points"], self.steps)
        inside, position.fresh_residual = drawing.interior(
            self.problem, self.x, position.round, count, self.recipe.focus
        )
        self.current = drawing.for_round(self.problem, position.round, inside)
        self.objective.cache.clear()
        if self.state and self._engine.carry_over(self.state, self.x):
            raise ValueError(
                f"the loss or its gradient is not finite on the points drawn at step {self.steps:,}"
                ": the residual and the conditions must be defined on the whole domain"
            )
