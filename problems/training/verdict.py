"""Whether a trained network solves its equation, judged without the exact solution."""

import math
from typing import NamedTuple

import numpy as np

from problems.arrays import Array
from problems.problem import Problem
from problems.training import drawing

MOST_GAP = 100  # Between mean squares, so the residual itself may be ten times larger.
ROUNDING = 1e-24  # A share of a mean square's scale below which a gap says nothing.
SCALE_POINTS, NUDGE = 4096, 1e-6


class Verdict(NamedTuple):
    reason: str
    message: str
    training: dict[str, float]
    fresh: dict[str, float]


def judge(problem: Problem, trained_on: Problem, x: Array, tolerance: float) -> Verdict:
    """The residual, and the conditions together, must each be small on points not trained on."""
    judging = drawing.for_judging(problem)
    training, fresh = trained_on.loss_parts(x), judging.loss_parts(x)
    if not math.isfinite(sum(fresh.values())):
        return Verdict("not-finite", "The loss on fresh points is not finite.", training, fresh)

    first, points = judging.loss_parts(problem.x0), judging.points["residual"][:SCALE_POINTS]
    # Measurements are left out: they cannot be redrawn, and their noise cannot be fitted.
    conditions = [term.name for term in problem.terms if term.kind not in ("interior", "data")]
    for title, names, size in (
        ("residual", ["residual"], _size_of_terms(problem, x, points)),
        ("misfit of the conditions", conditions, np.mean(problem.predict(x, points) ** 2)),
    ):
        known, new, start = (
            sum(map(parts.__getitem__, names)) for parts in (training, fresh, first)
        )
        scale, finding = max(start, size), f"The mean squared {title} is {new:.2g} on fresh points"
        if new > max(MOST_GAP * known, ROUNDING * scale):
            message = (
                f"{finding} but {known:.2g} on the training points, so the network may be wrong "
                "between them. Use more points, or redraw them more often."
            )
            return Verdict("overfitted", message, training, fresh)
        if new > tolerance * scale:
            message = (
                f"{finding}, more than the tolerance {tolerance:g} times its scale {scale:.2g}. "
                "Use more iterations or a larger network."
            )
            return Verdict("unconverged", message, training, fresh)
    message = (
        f"The mean squared residual is {fresh['residual']:.2g} on fresh points "
        f"and {training['residual']:.2g} on the training points."
    )
    return Verdict("solved", message, training, fresh)


def _size_of_terms(problem: Problem, x: Array, points: Array) -> float:
    """The mean square of the terms that should cancel: Σ (d ∂r/∂d)² over the derivatives d."""
    term = problem.terms[0]
    values = dict(problem.model.values(x, points, term.needs))
    residual, size = np.array(term.misfits(values)), 0.0
    for name in filter(problem.equation.names.derivative, term.needs):
        nudged = np.array(term.misfits(values | {name: (1 + NUDGE) * values[name]}))
        size += np.sum(np.abs((nudged - residual) / NUDGE) ** 2) / len(points)
    return size
