"""Telling a run that converged to another minimum from one that stopped short.

A solver's own report is no evidence, so the suite goes on from the run's lowest point.
"""

import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np

from bench.suite.measuring.cases import Case, scattered
from bench.suite.measuring.meter import Meter, StopRun
from bench.suite.measuring.peers import PEERS
from qnopt import minimize
from qnopt.linalg.arrays import Vector

# Confirming a minimum takes a few tens of evaluations. A run that needs more was not near one.
MOST_EVALUATIONS = 200
_PEER_EVALUATIONS = 20
_NUDGE = 1e-2  # A tenth of what separates the seeds' starts.


def local_minimum(case: Case, x: Vector, budget: int, timeout: float) -> float | None:
    """The loss at the minimum that descent from `x` soon reaches, or None if it reaches none."""
    meter = Meter(replace(case, x0=x), min(budget, MOST_EVALUATIONS), timeout)
    with warnings.catch_warnings(action="ignore"):
        try:
            if not minimize(**meter.arguments()).success:
                return None
        except (StopRun, Exception):  # The objective may raise where the run never went.
            return None
        # qnopt is among those judged, so a peer goes on from where it ended. It also goes on from
        # nearby, since a saddle point holds any method that arrives exactly on it.
        starts = meter.x, _nudged(case, meter.x)
        return min(meter.f, *(_peer_from(case, start, timeout) for start in starts))


def _nudged(case: Case, x: Vector) -> Vector:
    """A variable on a bound is moved off it."""
    step = scattered(case.x0, _NUDGE, seed=0) - case.x0
    if case.box is None:
        return x + step
    return case.box.clip(np.where(case.box.clip(x + step) == x + step, x + step, x - step))


def _peer_from(case: Case, start: Vector, timeout: float) -> float:
    meter = Meter(replace(case, x0=start), _PEER_EVALUATIONS, timeout)
    peer = PEERS["scipy-l-bfgs-b" if case.constraints is None else "scipy-slsqp"]
    with suppress(StopRun, Exception):
        peer.solve(meter, meter.iterated, {})
    return meter.f
