"""One call of `step`: the engine, driven under torch's limits from where the last call ended."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import inf, isclose, sqrt
from time import perf_counter

import numpy as np

from qnopt.driver.stopping import Reason, Stop
from qnopt.linalg.arrays import Vector
from qnopt.linalg.vectors import dot
from qnopt.linesearch.searches import Search
from qnopt.objective.box import Box
from qnopt.objective.counted import BudgetSpent, Objective, Point
from qnopt.quasi_newton.methods import Method
from qnopt.quasi_newton.solver import Engine, Settings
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

    The engine is deterministic, so it asks for the same points again and then goes further.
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
            point = self._evaluate(x, ceiling)
            call = self._worker.counters["func_evals"]
            self.precision = max(self.precision, self._worker.precision)
            if log is not None:
                log[at:] = [(point, call)]
        self._position += 1
        self.calls[point.f] = call
        return point


class Stepper:
    def __init__(
        self,
        progress: Progress,
        objective: ClosureObjective,
        box: Box | None,
        method: Method,
        options: StepOptions,
    ) -> None:
        self._progress, self._objective, self._options = progress, objective, options
        self._tolerances = TorchTolerances(
            options.tolerance_grad or None, change=options.tolerance_change or None
        )
        search = Search(options.line_search_fn)
        self._settings = Settings(method, search, self._tolerances, longest_first_trial=options.lr)
        self._engine = Engine(objective, self._settings, box)
        self._began = perf_counter()

    def begin(self, x: Vector, first_store: Callable[[], InverseHessian]) -> Stop | None:
        """Evaluate today's objective at x, so that no pair spans two calls."""
        engine, progress, old = self._engine, self._progress, self._progress.state
        curvature = first_store() if old is None else old.curvature
        self._objective.limit(self._options.max_eval or inf)
        point = self._objective(x)
        stop = engine.start(point, curvature) if old is None else engine.resume(point, old)
        if not point.finite:
            return stop
        progress.state = engine.state
        if old is None or _differ(old, engine.state):
            progress.state = engine.state = engine.state._replace(restarts=0)
            if progress.unfinished:
                progress.caution = max(0.1 * progress.caution, 1e-30)
            progress.verdict, progress.unfinished = None, []
        return stop or progress.verdict

    def iterate(self, accepted: Callable[[State], Stop | None]) -> Stop:
        """Only the caller's own `max_eval` can keep a step from its first iteration."""
        options, engine, done = self._options, self._engine, 0
        max_eval = options.max_eval or max(options.max_iter * 1.25, options.max_iter + 1)
        max_time = inf if options.max_time is None else options.max_time
        while done + 1 <= options.max_iter and options.lr:
            nit = engine.state.nit
            stop = self._slope_test() or (self._iteration() if done else self._first_iteration())
            if engine.state.nit > nit:
                done += 1
                stop = accepted(engine.state) or stop
            if stop and stop.reason is Reason.MAXFUN:
                return Stop(stop.reason, f"{_LIMIT}max_eval = {max_eval // 1:g}.")
            if stop and stop.reason is Reason.MAXTIME:
                return Stop(stop.reason, f"{_LIMIT}max_time = {max_time:g} s.")
            if stop:
                return stop
            self._objective.limit(max_eval, self._began + max_time - perf_counter())
        return Stop(Reason.MAXITER, _LIMIT + (f"max_iter = {done}." if options.lr else "lr = 0."))

    def _slope_test(self) -> Stop | None:
        if self._tolerances.change is None:
            return None
        state = self._engine.state
        return self._tolerances.too_small("slope", -dot(state.gradient, state.direction))

    def _first_iteration(self) -> Stop | None:
        """The one that `max_eval` would starve, step after step, were its evaluations not kept."""
        progress, settings, max_eval = self._progress, self._settings, self._options.max_eval
        if max_eval is None:
            return self._iteration()
        # A search that runs out of trials keeps its lowest point; one that is cut short cannot.
        allowed = max_eval - 1 + len(progress.unfinished)
        trials = int(min(settings.search.max_trials, max(allowed, 1)))
        self._engine.settings = replace(
            settings,
            search=replace(settings.search, max_trials=trials),
            longest_first_trial=settings.longest_first_trial * progress.caution,
        )
        self._objective.record(progress.unfinished)
        stop = self._iteration()
        self._objective.record(None)
        self._engine.settings = settings
        return stop

    def _iteration(self) -> Stop | None:
        engine, progress = self._engine, self._progress
        progress.unshare()
        assert progress.state
        before = engine.state = progress.state
        try:
            stop = engine.step()
        finally:
            if engine.state is not before:
                progress.state, progress.unfinished, progress.caution = engine.state, [], 1.0
        if stop and stop.reason in _VERDICTS:
            try:
                stop = self._unrepeatable() or stop
            except BudgetSpent as spent:
                return spent.stop
            progress.verdict, progress.unfinished = stop, []
        return stop

    def _unrepeatable(self) -> Stop | None:
        """The audit's verdict means nothing if the closure is random."""
        point, objective = self._engine.state.point, self._objective
        if isclose(objective.value(point.x), point.f, rel_tol=sqrt(objective.precision)):
            return None
        return Stop(Reason.STALLED, UNREPEATABLE)


def _differ(old: State, new: State) -> bool:
    """Whether the weights, the objective or the bounds have changed between two steps."""
    return old.point.f != new.point.f or not (
        np.array_equal(old.point.x, new.point.x) and np.array_equal(old.gradient, new.gradient)
    )
