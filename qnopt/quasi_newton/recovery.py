"""What the solver does when its own step leads nowhere, or has nothing left to gain."""

from math import inf

from qnopt.driver.stopping import Reason, Stop
from qnopt.linalg.arrays import Matrix
from qnopt.objective.box import Box
from qnopt.objective.counted import Objective
from qnopt.objective.neighbourhood import Neighbourhood
from qnopt.objective.noise import AGREEMENT
from qnopt.objective.point import Point
from qnopt.objective.scales import MOST_DENSE, NEWTON_REGION
from qnopt.quasi_newton import fitted_hessian
from qnopt.quasi_newton.first_matrix import squared
from qnopt.quasi_newton.state import LastStep, State
from qnopt.quasi_newton.transitions import Transitions
from qnopt.stationarity import diagnosis
from qnopt.stationarity.check import StationarityCheck
from qnopt.stationarity.model import MOST_DIRECTIONS, Model, Pairs

# Newton's method crosses Rosenbrock's valley in about 25 steps. Creeping along a kink has no end.
MOST_RECOVERIES = 100
_RECOVERIES_PER_RESTART = 5  # H learns from the check's probes, unless it keeps needing them.
# A fitted metric saves the check under one probe up to 20 variables, and five at 40.
_FEWEST_FITTED = 20


class Recovery:
    """One call of the stationarity check. Afterwards, `model` is the one that it measured."""

    def __init__(self, objective: Objective, box: Box | None, transitions: Transitions) -> None:
        self._objective, self._box, self._transitions = objective, box, transitions
        self.model: Model | None = None
        self.guess: Matrix | None = None  # At the inverse Hessian, before the check.

    def __call__(self, state: State, gain: float, search_failed: bool) -> tuple[State, Stop | None]:
        objective, scales = self._objective, state.scales
        around = Neighbourhood(objective, state.point, state.gradient, self._box, scales)
        self.guess = self._inverse_hessian(state)
        check = StationarityCheck(around, self.guess)
        is_near_the_end = 0 <= gain <= NEWTON_REGION * scales.loss_scale(state.point.f)
        if objective.approximate and not (scales.is_central or is_near_the_end):
            check.measure_noise(search_failed)
            refined = self._with_noise(state, check)
            return self._restarted(refined, check, ()) if search_failed else refined, None

        point, stop = check.run(search_failed)
        self.model = check.model
        if point is None:
            is_stalled = stop and stop.reason == Reason.STALLED and objective.approximate
            if is_stalled and check.measured_noise > AGREEMENT * scales.noise:
                # The differences were too fine for this noise, so their gradient was mostly error.
                return self._restarted(self._with_noise(state, check), check, ()), None
            return state, stop
        pairs = check.model.pairs()
        if stop:
            state = self._stepped(state, point, check, pairs, is_last=True)
            return state, diagnosis.converged(point.f, state.gradient_norm)
        if state.counts.recovery_steps >= MOST_RECOVERIES:
            return state, diagnosis.stalled(around, f"after {MOST_RECOVERIES} recoveries")
        state = self._stepped(state, point, check, pairs, is_last=False)
        if objective.approximate:
            state = self._refine_differences(state, point)
        if (
            search_failed
            or not gain > 0
            or state.counts.recovery_steps % _RECOVERIES_PER_RESTART == 0
        ):
            state = self._restarted(state, check, pairs)
        return self._transitions.taught(state, pairs), None

    def _inverse_hessian(self, state: State) -> Matrix | None:
        n = len(state.point.x)
        if n > MOST_DENSE or state.is_initial:
            return None
        matrix = state.inverse_hessian.todense()
        if n < _FEWEST_FITTED or (self._objective.approximate and n <= MOST_DIRECTIONS):
            return matrix  # The check needs all its probes, whatever its metric.
        return fitted_hessian.fitted_inverse(state.pairs, matrix)

    def _stepped(
        self, state: State, point: Point, check: StationarityCheck, pairs: Pairs, is_last: bool
    ) -> State:
        counts, scales = state.counts, state.scales
        decrease = max(state.point.f - point.f, 0.0)
        state = state._replace(
            scales=scales._replace(decrease=scales.decrease + decrease, noise=check.measured_noise),
            pairs=fitted_hessian.with_pairs(state.pairs, pairs),
            last_step=LastStep(1.0, inf, is_last),
            counts=counts._replace(nit=counts.nit + 1, recovery_steps=counts.recovery_steps + 1),
        )
        return self._transitions.moved(state, point)

    def _with_noise(self, state: State, check: StationarityCheck) -> State:
        scales = state.scales._replace(noise=check.measured_noise)
        return self._refine_differences(state._replace(scales=scales), state.point)

    def _refine_differences(self, state: State, point: Point) -> State:
        """Central differences, with steps that suit the lengths and the noise here."""
        refined, scales = self._objective.measured(point.x, state.scales._replace(is_central=True))
        state = state._replace(scales=scales, last_step=state.last_step._replace(decrease=inf))
        return self._transitions.moved(state, refined if refined.finite else point)

    def _restarted(self, state: State, check: StationarityCheck, pairs: Pairs) -> State:
        """With H replaced by the squares of the variables' lengths."""
        lengths = state.scales.lengths
        lengths = check.model.lengths() if lengths is None else lengths
        state = state._replace(
            inverse_hessian=state.inverse_hessian.restarted(squared(lengths)),
            is_initial=False,
            pairs=pairs,
            counts=state.counts._replace(restarts=state.counts.restarts + 1),
        )
        return self._transitions.moved(state, state.point)
