"""One call of `step` on the leading rank: the solver, driven from where the last call ended."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from math import inf

from qnopt.driver.budget import BudgetSpent
from qnopt.driver.loop import Driver
from qnopt.driver.stopping import Reason, Stop
from qnopt.linesearch.searches import Search
from qnopt.objective.box import Box
from qnopt.quasi_newton.methods import Method
from qnopt.quasi_newton.solver import QuasiNewtonSolver, Settings
from qnopt.quasi_newton.state import LastStep, State
from qnopt.quasi_newton.stores import InverseHessian
from qnopt.torch.carryover import Carryover, CutShort
from qnopt.torch.objective import ClosureObjective
from qnopt.torch.options import StepOptions, TorchTolerances
from qnopt.torch.replica import Replica

RANDOM_CLOSURE = (
    "The closure gives different losses at the same weights, so no search can settle. Turn off "
    "dropout, and draw new samples between calls of step, not inside the closure."
)
# Another step on the same objective would only come to the same conclusion.
_VERDICTS = (
    Reason.STATIONARY,
    Reason.STALLED,
    Reason.WRONG_GRADIENT,
    Reason.UNBOUNDED,
    Reason.NOT_FINITE,
)


class ClosureSolver(QuasiNewtonSolver):
    """Adds torch's test of the slope, which comes before the line search."""

    def step(self) -> Stop | None:
        tolerances, state = self.settings.tolerances, self.state
        assert isinstance(tolerances, TorchTolerances)
        return tolerances.before_step(state.gradient, state.direction) or super().step()


class Descent:
    """Only the caller's own `max_eval` can keep a step from its first iteration."""

    def __init__(
        self,
        replica: Replica,
        carryover: Carryover,
        box: Box | None,
        method: Method,
        first_store: Callable[[], InverseHessian],
        options: StepOptions,
    ) -> None:
        self._replica, self._carryover, self._box, self._options = replica, carryover, box, options
        self._objective = ClosureObjective(replica, method, box)
        self._settings = Settings(
            method,
            first_store,
            Search(options.line_search_fn or method.line_search(replica.parameters.size)),
            options.tolerances,
            longest_first_trial=options.lr,
            may_probe_start=options.max_eval is None and options.iterations >= 1,
        )
        self._max_eval = options.evaluations
        self._callback_stop: Stop | None = None

    def run(self) -> Stop:
        carryover, options = self._carryover, self._options
        self._objective.budget.limit(options.max_eval or inf)
        solver = ClosureSolver(self._objective, self._settings, self._box)
        stop = self._begin(solver)
        if stop and not solver.state.point.finite:
            return stop
        self._repeat_first_call(solver.state)
        last = solver.state.nit + options.iterations
        if carryover.verdict and not self._verdict_holds():
            carryover.note_new_objective()
            carryover.state = self._state._replace(last_step=LastStep())
            solver.resume(self._state)
        stop = stop or carryover.verdict
        if stop is None and options.max_eval is not None and options.iterations >= 1:
            stop = self._first_iteration()
            stop = solver.resume(self._state) if stop.reason is Reason.MAXITER else stop
        stop = self._reworded(stop or self._drive(solver, last))
        if self._objective.is_random:
            is_judgement = stop.success or stop.reason in _VERDICTS
            return Stop(Reason.STALLED if is_judgement else stop.reason, RANDOM_CLOSURE)
        return stop

    @property
    def _state(self) -> State:
        assert self._carryover.state
        return self._carryover.state

    def _begin(self, solver: ClosureSolver) -> Stop | None:
        """Evaluate at the model's weights, and note whether the last step's findings still hold."""
        carryover, x = self._carryover, self._replica.accepted
        old = carryover.state
        stop = solver.start(x) if old is None else solver.carry_over(old, x)
        if solver.state.point.finite:
            if old is None or solver.state.point is not old.point:
                carryover.note_new_objective()
            carryover.state = solver.state
        return stop

    def _repeat_first_call(self, start: State) -> None:
        """To name a random closure at once."""
        options = self._options
        has_room = (options.max_eval or inf) >= 2 and options.iterations >= 1
        if self._replica.counters["n_iter"] or not has_room:
            return
        if options.max_eval is None:
            self._max_eval += 1
        self._objective.test_start(start.point)

    def _first_iteration(self) -> Stop:
        """With its evaluations kept from step to step, so that `max_eval` cannot starve it."""
        carryover, settings = self._carryover, self._settings
        # A search that runs out of trials keeps its lowest point; one that is cut short cannot.
        allowed = max(self._max_eval - self._objective.budget.nfev + len(carryover.cut_short), 1)
        trials = int(min(settings.search.max_trials, allowed))
        settings = settings._replace(
            search=replace(settings.search, max_trials=trials),
            longest_first_trial=settings.longest_first_trial * carryover.caution,
        )
        solver = ClosureSolver(self._objective, settings, self._box)
        solver.resume(self._state)
        self._objective.replay = carryover.cut_short
        return self._drive(solver, solver.state.nit + 1)

    def _drive(self, solver: ClosureSolver, last: float) -> Stop:
        carryover = self._carryover
        try:
            stop = Driver(solver, [lambda _: self._accept(solver)]).run(last)
        finally:
            carryover.state = solver.state
            self._objective.end_replay(keep=True)
        return self._callback_stop or (self._confirmed(stop) if stop.reason in _VERDICTS else stop)

    def _confirmed(self, verdict: Stop) -> Stop:
        """The stationarity check's verdict means nothing if the closure is random."""
        carryover = self._carryover
        try:
            self._objective.test_end(self._state.point)
        except BudgetSpent as spent:  # The next step comes to the verdict again, at no cost.
            return spent.stop
        carryover.verdict, carryover.slope_beside, carryover.cut_short = verdict, None, CutShort()
        self._verdict_holds()
        return verdict

    def _verdict_holds(self) -> bool:
        """Whether the loss is unchanged beside the point too. The first call takes the reading."""
        carryover, before = self._carryover, self._carryover.slope_beside
        with suppress(BudgetSpent):
            carryover.slope_beside = self._objective.slope_beside_zeros(self._state.point)
        return before in (None, carryover.slope_beside)

    def _accept(self, solver: ClosureSolver) -> None:
        """After each iteration: apply the limits that waited for one, and call back."""
        state, objective, replica = solver.state, self._objective, self._replica
        self._carryover.note_iteration(state)
        objective.end_replay(keep=False)
        objective.budget.limit(self._max_eval, self._options.seconds)
        point = state.point
        details = point.f, state.gradient_norm, state.last_step.length, objective.calls[point.f]
        replica.ranks.everywhere(replica, "accept", point.x, *details)
        self._callback_stop = replica.ranks.everywhere(replica, "poll", None)
        if self._callback_stop:
            raise StopIteration
        self._carryover.unshare()  # The callback may have kept a `state_dict`.
        if self._state is not state:
            solver.resume(self._state)

    def _reworded(self, stop: Stop) -> Stop:
        """A limit in torch's words."""
        options = self._options
        limits = {
            Reason.MAXITER: f"max_iter = {options.max_iter // 1:g}." if options.lr else "lr = 0.",
            Reason.MAXFUN: f"max_eval = {options.evaluations // 1:g}.",
            Reason.MAXTIME: f"max_time = {options.seconds:g} s.",
        }
        if stop.reason in limits:
            return Stop(stop.reason, f"This step's limit was reached: {limits[stop.reason]}")
        return stop
