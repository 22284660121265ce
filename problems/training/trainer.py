"""The trainer as a `Solver`: Adam, then a quasi-Newton method, in rounds of new points."""

from functools import partial
from typing import Any

from problems.arrays import Array
from problems.network.units import no_units
from problems.problem import Problem
from problems.training import marching, rounds
from problems.training.recipe import Recipe
from problems.training.state import TrainingState
from qnopt.adam import AdamSolver, AdamState
from qnopt.driver.budget import Budget
from qnopt.driver.stopping import Reason, Stop
from qnopt.interrupts import uninterrupted
from qnopt.linesearch.searches import Search
from qnopt.objective.counted import Objective
from qnopt.quasi_newton.solver import QuasiNewtonSolver, Settings
from qnopt.quasi_newton.stores import first_store

STEPS_PER_CHECK = 20  # A check costs a third of an evaluation.
STOPS_TO_END = 3  # An optimizer that can do no more on one set of points may on the next.


class Trainer:
    """A `qnopt.driver.solver.Solver`. Nothing here reads the exact solution."""

    state: TrainingState

    def __init__(self, problem: Problem, recipe: Recipe) -> None:
        self.problem, self.recipe = problem, recipe
        self.units = problem.units if recipe.balance else no_units(problem.x0)
        self.budget = Budget(recipe.evaluations or float("inf"))
        self._objective = Objective(self._value_and_grad, self.budget)
        self._adam = AdamSolver(self._objective, recipe.adam_rate)
        store = partial(first_store, recipe.method, len(problem.x0), recipe.memory)
        store()  # A matrix that is too large for the memory is refused before any work.
        settings = Settings(recipe.method, store, Search(recipe.line_search))
        self._quasi_newton = QuasiNewtonSolver(self._objective, settings)

    def start(self, x: Array) -> Stop | None:
        """Begin at the optimizer's variables x, usually `units.start`."""
        parameters = self.units.parameters(x)
        self._use(rounds.first_round(self.problem, self.recipe, parameters))
        solver = self._adam if self.recipe.adam else self._quasi_newton
        stop = solver.start(x)
        state = TrainingState(solver.state, self.units, self._round, parameters)
        return self._commit(state, solver, stop)

    def resume(self, state: TrainingState) -> Stop | None:
        self.state, self.units = state, state.units
        self._use(state.round)
        self.budget.nfev = self.budget.njev = state.evaluations
        self._solver(state).resume(state.optimizer)
        return self._ending()

    def step(self) -> Stop | None:
        with uninterrupted():  # A step may commit several states, of which only the last is whole.
            if self._needs_new_round() and (stop := self._begin_round()):
                return stop
            state = self.state
            if isinstance(state.optimizer, AdamState) and state.nit == self.recipe.adam:
                self._objective.cache.clear()  # A resumed run counts the same evaluations.
                stop = self._quasi_newton.start(state.optimizer.point.x)
                return self._commit(
                    state._replace(earlier_steps=state.nit), self._quasi_newton, stop
                )
            solver = self._solver(state)
            stop = solver.step()
            if stop and solver is self._adam:
                raise ValueError(f"{stop.message} Choose a lower adam_rate")
            return self._commit(state.with_snapshot(), solver, stop)

    def _needs_new_round(self) -> bool:
        state, recipe = self.state, self.recipe
        step, current = state.nit, state.round
        if state.halt:
            return True
        if recipe.redraw:
            return step - current.began >= recipe.redraw
        if step == current.began or step % STEPS_PER_CHECK:
            return False
        # The balance and the focus are out of date once the run has doubled in length.
        is_outdated = step >= max(2 * current.began, rounds.FIRST_BALANCING)
        if recipe.redraw == 0:
            return is_outdated and recipe.balance
        loss = state.optimizer.point.f
        if is_outdated or marching.is_due(current.horizon, loss, step):
            return True
        return current.is_overfitted(state.x, loss)

    def _begin_round(self) -> Stop | None:
        state, x = self.state, self.state.x
        following, chosen, best = rounds.next_round(
            state.round, self.recipe, state.nit, x, state.best, state.snapshots
        )
        self._use(following)
        solver, has_diverged = self._solver(state), chosen is not x
        z = self.units.variables(chosen) if has_diverged else state.optimizer.point.x
        if has_diverged and state.has_diverged and solver is self._quasi_newton:
            # Twice in a row: the curvature itself leads there.
            state, stop = state._replace(earlier_steps=state.nit), solver.start(z)
        else:
            stop = solver.carry_over(state.optimizer, z)
        stops = state.stops if state.halt and following.horizon == state.round.horizon else 0
        state = state._replace(
            round=following, best=best, has_diverged=has_diverged, stops=stops, halt=""
        )
        return self._commit(state, solver, stop)

    def _commit(self, state: TrainingState, solver: Any, stop: Stop | None) -> Stop | None:
        state = state._replace(optimizer=solver.state, evaluations=self.budget.nfev)
        if stop:
            state = state._replace(halt=stop.message, stops=state.stops + 1)
        self.state = state
        return self._ending()

    def _ending(self) -> Stop | None:
        state = self.state
        if state.stops < (1 if self.recipe.redraw == 0 else STOPS_TO_END):
            return None
        return Stop(
            Reason.STALLED, f"The optimizer stopped after {state.nit:,} steps. {state.halt}"
        )

    def _solver(self, state: TrainingState) -> Any:
        return self._adam if isinstance(state.optimizer, AdamState) else self._quasi_newton

    def _use(self, current: rounds.Round) -> None:
        self._round = current
        self._objective.cache.clear()

    def _value_and_grad(self, z: Array) -> tuple[float, Array]:
        value, gradient = self._round.loss.value_and_grad(self.units.parameters(z))
        return value, gradient * self.units.unit
