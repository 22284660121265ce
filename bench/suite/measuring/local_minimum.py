"""Telling a run that converged to another minimum from one that stopped short.

A solver's own report is no evidence, so the suite goes on from the run's lowest point.
"""

import warnings
from contextlib import suppress
from dataclasses import replace

from bench.suite.measuring.cases import Case
from bench.suite.measuring.meter import Meter, StopRun
from bench.suite.measuring.peers import PEERS
from qnopt import minimize
from qnopt.linalg.arrays import Vector

# Confirming a minimum takes a few tens of evaluations. A run that needs more was not near one.
MOST_EVALUATIONS = 200
_SECOND_OPINION_EVALUATIONS = 20


def local_minimum(case: Case, x: Vector, budget: int, timeout: float) -> float | None:
    """The loss at the minimum that descent from `x` soon reaches, or None if it reaches none."""
    meter = Meter(replace(case, x0=x), min(budget, MOST_EVALUATIONS), timeout)
    with warnings.catch_warnings(action="ignore"):
        try:
            if not minimize(**meter.arguments()).success:
                return None
        except (StopRun, Exception):  # The objective may raise where the run never went.
            return None
        # qnopt is among those judged, so a peer also gets to go on from where it ended.
        again = Meter(replace(case, x0=meter.x), _SECOND_OPINION_EVALUATIONS, timeout)
        peer = PEERS["scipy-l-bfgs-b" if case.constraints is None else "scipy-slsqp"]
        with suppress(StopRun, Exception):
            peer.solve(again, again.iterated, {})
    return min(meter.f, again.f)
