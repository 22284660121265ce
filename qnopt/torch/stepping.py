"""One call of `step`: the solver, driven under torch's limits from where the last call ended."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import inf, isclose, sqrt

import numpy as np

from qnopt.driver.loop import Driver
from qnopt.driver.stopping import Reason, Stop
from qnopt.linalg.arrays import Vector
from qnopt.linalg.vectors import dot
from qnopt.linesearch.searches import Search
from qnopt.objective.box import Box
from qnopt.objective.counted import Objective
from qnopt.objective.point import Point
from qnopt.quasi_newton.methods import Method
from qnopt.quasi_newton.solver import QuasiNewtonSolver, Settings
from qnopt.quasi_newton.state import State
from qnopt.quasi_newton.stores import InverseHessian
from qnopt.torch.options import StepOptions, TorchTolerances
from qnopt.torch.progress import Evaluation, Progress
from qnopt.torch.worker import Worker

_VERDICTS = (
    Reason.STATIONARY,
    Reason.STALLED,
    Reason.WRONG_GRADIENT,
    Reason.UNBOUNDED,
    Reason.NOT_FINITE,
)
_LIMIT = "This step's limit was reached: "
UNREPEATABLE = (
    "The closure gives different losses at the same weights, so no search can settle. Turn off "
    "dropout, and draw new samples between calls of step, not inside the closure."
)


class ClosureObjective(Objective):
    """Numbers its evaluations, and can replay those of a search that a limit cut short.

    The solver is deterministic, so it asks for the same points again and then goes further.
    """

    def __init__(self, worker: Worker) -> None:
        super().__init__(partial(worker.ranks.everywhere, worker, "evaluate"))
        self._worker, self.x_precision = worker, worker.weights.precision
        self.calls: dict[float, int] = {}  # The latest call that gave each loss.
        self.record(None)

    def record(self, log: list[Evaluation] | None) -> None:
        self._log, self._position = log, 0

    def __call__(self, x: Vector, ceiling: float = inf) -> Point:
        log, at = self._log, self._position
        if log and at < len(log) and np.array_equal(log[at][0].x, x):
            point, call = log[at]
        else:
            point = self._evaluate(x)
            call = self._worker.counters["func_evals"]
            self.precision = max(self.precision, self._worker.precision)
            if log is not None:
                log[at:] = [(point, call)]
        self._position += 1
        self.calls[point.f] = call
        return point


def run_step(
    worker: Worker,
    progress: Progress,
    box: Box | None,
    method: Method,
    first_store: Callable[[], InverseHessian],
    options: StepOptions,
) -> Stop:
    """Only the caller's own `max_eval` can keep a step from its first iteration."""
    objective = ClosureObjective(worker)
    objective.budget.limit(options.max_eval or inf)
    max_eval = options.max_eval or max(options.max_iter * 1.25, options.max_iter + 1)
    max_time = inf if options.max_time is None else options.max_time
    max_iter = options.max_iter if options.lr else 0
    asked: list[Stop] = []

    def accepted(state: State) -> None:
        objective.budget.limit(max_eval, max_time)
        point = state.point
        details = point.f, state.gradient_norm, state.last_step.length, objective.calls[point.f]
        if stop := worker.ranks.everywhere(worker, "accept", point.x, *details):
            asked.append(stop)
            raise StopIteration

    solver = ClosureSolver(progress, objective, box, method, first_store, options)
    old = progress.state
    begun = (
        solver.start(worker.accepted) if old is None else solver.carry_over(old, worker.accepted)
    )
    stop = Driver(solver, [accepted]).run(solver.state.nit + max_iter, begun)
    limits = {
        Reason.MAXITER: f"max_iter = {max_iter // 1:g}." if options.lr else "lr = 0.",
        Reason.MAXFUN: f"max_eval = {max_eval // 1:g}.",
        Reason.MAXTIME: f"max_time = {max_time:g} s.",
    }
    if stop.reason in limits:
        return Stop(stop.reason, _LIMIT + limits[stop.reason])
    return asked[0] if asked else stop


class ClosureSolver:
    """The quasi-Newton solver, with what it must remember from one call of `step` to the next."""

    def __init__(
        self,
        progress: Progress,
        objective: ClosureObjective,
        box: Box | None,
        method: Method,
        first_store: Callable[[], InverseHessian],
        options: StepOptions,
    ) -> None:
        self._progress, self._objective, self._max_eval = progress, objective, options.max_eval
        self._tolerances = TorchTolerances(
            options.tolerance_grad or None, change=options.tolerance_change or None
        )
        search = Search(options.line_search_fn)
        settings = Settings(
            method, first_store, search, self._tolerances, longest_first_trial=options.lr
        )
        self._solver = QuasiNewtonSolver(objective, settings, box)

    @property
    def state(self) -> State:
        return self._solver.state

    def start(self, x: Vector) -> Stop | None:
        return self._begun(self._solver.start(x))

    def carry_over(self, state: State, x: Vector) -> Stop | None:
        return self._begun(self._solver.carry_over(state, x))

    def resume(self, state: State) -> Stop | None:
        return self._begun(self._solver.resume(state))

    def _begun(self, stop: Stop | None) -> Stop | None:
        progress, state = self._progress, self.state
        if not state.point.finite:
            return stop
        if progress.state is None or _differ(progress.state, state):
            self._solver.resume(state._replace(counts=state.counts._replace(restarts=0)))
            if progress.unfinished:
                progress.caution = max(0.1 * progress.caution, 1e-30)
            progress.verdict, progress.unfinished = None, []
        progress.state, self._first_nit = self.state, state.nit
        return stop or progress.verdict

    def step(self) -> Stop | None:
        progress = self._progress
        if stop := self._slope_test():
            return stop
        progress.unshare()
        before = progress.state
        assert before
        solver = self._solver
        if self._max_eval is not None and before.nit == self._first_nit:
            solver = self._replaying_solver(self._max_eval)
        if solver is not self._solver or before is not solver.state:
            solver.resume(before)
        try:
            stop = solver.step()
        finally:
            self._objective.record(None)
            if solver.state is not before:
                progress.state, progress.unfinished, progress.caution = solver.state, [], 1.0
                if solver is not self._solver:
                    self._solver.resume(solver.state)
        if stop and stop.reason in _VERDICTS:
            stop = self._unrepeatable() or stop
            progress.verdict, progress.unfinished = stop, []
        return stop

    def _slope_test(self) -> Stop | None:
        if self._tolerances.change is None:
            return None
        return self._tolerances.too_small("slope", -dot(self.state.gradient, self.state.direction))

    def _replaying_solver(self, max_eval: float) -> QuasiNewtonSolver:
        """For the iteration that `max_eval` would starve, were its evaluations not kept."""
        progress, settings = self._progress, self._solver.settings
        # A search that runs out of trials keeps its lowest point; one that is cut short cannot.
        allowed = max_eval - 1 + len(progress.unfinished)
        trials = int(min(settings.search.max_trials, max(allowed, 1)))
        settings = settings._replace(
            search=replace(settings.search, max_trials=trials),
            longest_first_trial=settings.longest_first_trial * progress.caution,
        )
        self._objective.record(progress.unfinished)
        return QuasiNewtonSolver(self._objective, settings, self._solver.box)

    def _unrepeatable(self) -> Stop | None:
        """The stationarity check's verdict means nothing if the closure is random."""
        point, objective = self.state.point, self._objective
        if isclose(objective.value(point.x), point.f, rel_tol=sqrt(objective.precision)):
            return None
        return Stop(Reason.STALLED, UNREPEATABLE)


def _differ(old: State, new: State) -> bool:
    """Whether the weights, the objective or the bounds have changed between two steps."""
    return old.point.f != new.point.f or not (
        np.array_equal(old.point.x, new.point.x) and np.array_equal(old.gradient, new.gradient)
    )
