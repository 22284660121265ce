"""What the solver does when its own step leads nowhere."""

from math import inf

import numpy as np

from qnopt.driver.stopping import Reason, Stop
from qnopt.linalg.vectors import dot
from qnopt.linesearch.line import Line
from qnopt.linesearch.searches import Search
from qnopt.objective.box import Box
from qnopt.objective.counted import Objective
from qnopt.objective.differences import Differences
from qnopt.quasi_newton.state import State
from qnopt.quasi_newton.transitions import Transitions
from qnopt.stationarity.check import Audit, unbounded
from qnopt.stationarity.probes import Probes

MAX_RESTARTS = 20
RECOVERIES_PER_RESTART = 5  # H learns from the check's steps, unless it keeps needing them.


class Recovery:
    def __init__(
        self, objective: Objective, box: Box | None, transitions: Transitions, max_trials: int
    ) -> None:
        self._objective, self._box, self._transitions = objective, box, transitions
        self._search = Search(max_trials=max_trials)

    def __call__(self, state: State, failed: Line | None) -> State | Stop:
        """The stationarity check's verdict, or a state with a better gradient or a lower point."""
        outcome = self._check(state, failed)
        if isinstance(outcome, Stop) and outcome.reason in (Reason.STALLED, Reason.WRONG_GRADIENT):
            return state if self._objective.include_x_rounding() else outcome
        return outcome

    def _check(self, state: State, failed: Line | None) -> State | Stop:
        objective, transitions, scales = self._objective, self._transitions, state.scales
        if failed and failed.fell_to_infinity:
            return unbounded(state.point)
        probes = Probes(objective, state.point, self._box, scales)
        if failed or objective.approximate or state.stagnation.iterations:
            probes.measure_noise()
        similar_noise = scales.noise / 30 <= probes.noise <= 30 * scales.noise
        if isinstance(objective, Differences) and (
            scales.steps is None or (state.last_step.decrease < inf and not similar_noise)
        ):
            point = objective.refine_differences(state.point, probes.noise)
            if point is not None and point.finite:
                state = state._replace(
                    scales=scales._replace(steps=objective.steps, noise=probes.noise),
                    last_step=state.last_step._replace(decrease=inf),
                )
                return transitions.moved(state, point)

        audit = Audit(probes)
        outcome = audit.verdict(self._search)
        if isinstance(outcome, Stop):
            return outcome
        line, trial = outcome
        counts = state.counts._replace(recovery_steps=state.counts.recovery_steps + 1)
        state = state._replace(counts=counts, scales=scales._replace(noise=0.0))
        is_broken = failed or dot(state.gradient, state.direction) >= 0
        if not is_broken and counts.recovery_steps % RECOVERIES_PER_RESTART:
            return transitions.advanced(state, line, trial, is_newton=False)
        if counts.restarts < MAX_RESTARTS:
            diagonal = np.maximum(probes.sizes, np.abs(trial.point.x)) ** 2
            return transitions.restarted(state, trial, diagonal)
        return audit.dead_end(line, f"after {counts.restarts} restarts")
