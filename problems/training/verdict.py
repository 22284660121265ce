"""Which parameters a run returns, and how wrong they are, judged without the exact solution."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from problems import scales
from problems.arrays import Array
from problems.problem import Problem
from problems.training import balance, drawing, rounds
from problems.training.state import TrainingState

OVERFITTED = 100  # A ratio of mean squares, so the misfits themselves are ten times larger.
PROBES = 4096  # Points at which solutions are compared.
NEAR = 10  # Networks whose misfits differ by more than this many times ours err in other ways.
LINES, PANELS = 16, 512  # For each coordinate, lines along it and Gauss panels on each.
THINNEST_PANEL = 1e-6  # At the faces, where the judging points are about this far apart.
# A floor for a run that has stopped moving: misfits of 1% of their terms mean an error of 0.1%.
LEAST_AMPLIFICATION = 0.1
LEAST_SIZE = 0.01  # As a share of its spread, so that a field that is zero has a relative error.
# A large offset makes any relative error small. So the error must also be within this many
# tolerances of the field's variation.
VARIATION_ALLOWANCE = 30


class Verdict(NamedTuple):
    x: Array
    reason: str
    message: str
    estimated_errors: dict[str, float]
    training: dict[str, float]
    fresh: dict[str, float]


def judge(state: TrainingState, tolerance: float, keep_last: bool) -> Verdict:
    problem, x = state.round.problem, state.x
    judging = drawing.for_judging(problem)
    inside = problem.sample(PROBES, 0)
    if not keep_last:
        weights = balance.weights(problem, state.best)
        x = rounds.least_misfit(problem, [x, state.best, *state.snapshots], judging, weights)
    training = state.round.training.loss(problem).loss_parts(x)
    fresh = judging.loss(problem).loss_parts(x)
    if not math.isfinite(sum(fresh.values())):
        message = "The loss on fresh points is not finite. Check where the residual is defined."
        unknown = dict.fromkeys(problem.equation.fields, math.inf)
        return Verdict(x, "not-finite", message, unknown, training, fresh)

    others = [other for other in (*state.snapshots, state.x) if not np.array_equal(other, x)]
    fields = problem.predict(x, inside).T
    least = LEAST_SIZE * scales.measure(problem.equation).spreads
    sizes = np.maximum(np.sqrt(scales.mean_square(fields)), least)
    variations = np.maximum(fields.std(axis=1), least)
    errors = _absolute_errors(problem, x, others, judging, inside, variations)
    errors = np.maximum(errors, _hidden_jumps(problem, x))
    estimated = dict(zip(problem.equation.fields, (errors / sizes).tolist(), strict=True))

    worst, of_variation = max(estimated.values()), (errors / variations).max()
    finding = f"The relative error is estimated at {worst:.1e}"
    if worst <= tolerance and of_variation <= VARIATION_ALLOWANCE * tolerance:
        return Verdict(x, "solved", f"{finding}.", estimated, training, fresh)
    if worst <= tolerance:
        finding += f", but that is {of_variation:.1e} of the solution's variation."
    else:
        finding += f", above the tolerance of {tolerance:g}."
    reason, advice = _diagnosis(state, training, fresh)
    return Verdict(x, reason, f"{finding} {advice}", estimated, training, fresh)


def _absolute_errors(
    problem: Problem,
    x: Array,
    others: Sequence[Array],
    judging: drawing.Sample,
    inside: Array,
    variations: Array,
) -> Array:
    """For each field, the misfits' norm times the equation's amplification of misfits.

    The error e and the misfits r are related by the linearised equation L e = r. So are the
    differences Δu and Δr between two networks, and each earlier network gives a sample ‖Δu‖/‖Δr‖
    of ‖L⁻¹‖ in a direction like that of the error. The upper quartile of the near ones is taken.
    """
    weights = balance.weights(problem, x)

    def misfits(parameters: Array) -> dict[str, np.ndarray]:
        return {
            t.name: problem.misfits(parameters, t, judging.points[t.name]) for t in problem.terms
        }

    def size(rows: Mapping[str, np.ndarray]) -> float:
        return judging.mean_misfit(
            {name: drawing.sum_of_squares(r, weights[name]) for name, r in rows.items()}
        )

    own, fields, samples = misfits(x), problem.predict(x, inside), []
    for other in others:
        change = size({name: rows - own[name] for name, rows in misfits(other).items()})
        if 0 < change < math.inf:
            moved = np.sqrt(scales.mean_square((problem.predict(other, inside) - fields).T))
            samples.append((change, moved / change))
    amplification = variations
    if samples:
        reach = max(NEAR * size(own), min(change for change, _ in samples))
        near = [ratio for change, ratio in samples if change <= reach]
        amplification = np.quantile(near, 0.75, axis=0)
    # What is left of the measurements' misfit is their noise, which no solution could remove.
    left = size({term.name: own[term.name] for term in problem.terms if term.kind != "data"})
    return np.maximum(amplification, LEAST_AMPLIFICATION * variations) * left


def _hidden_jumps(problem: Problem, x: Array) -> Array:
    """For each field, the size of the jumps that no point's derivative shows.

    A network can step across a layer too thin for any points to find. Along a line through the box,
    its change then differs from the integral of its slope by the size of that step. A line close to
    a singular corner differs too, so the upper quartile is taken.
    """
    equation, starts = problem.equation, problem.sample(LINES, 1)
    near_faces = np.geomspace(THINNEST_PANEL, 1 / PANELS, 12)
    edges = np.unique([*np.linspace(0, 1, PANELS + 1), *near_faces, *(1 - near_faces)])
    nodes, weights = np.polynomial.legendre.leggauss(8)
    halves = np.diff(edges)[:, None] / 2
    shares = np.concatenate([[0], (edges[:-1, None] + halves * (nodes + 1)).ravel(), [1]])
    jumps = []
    for axis, (low, high) in enumerate(equation.bounds):
        points = np.repeat(starts[:, None], len(shares), axis=1)
        points[..., axis] = low + (high - low) * shares
        names = (f"{field}_{equation.coordinates[axis]}" for field in equation.fields)
        slopes = problem.evaluate(x, np.concatenate(points[:, 1:-1]), *names)
        means = (halves * weights).ravel() @ slopes.reshape(LINES, len(shares) - 2, -1)
        change = problem.predict(x, points[:, -1]) - problem.predict(x, points[:, 0])
        jumps.append(np.quantile(np.abs(change - (high - low) * means), 0.75, axis=0))
    return np.max(jumps, axis=0)


def _diagnosis(
    state: TrainingState, training: dict[str, float], fresh: dict[str, float]
) -> tuple[str, str]:
    if (horizon := state.round.horizon) < 1:
        advice = f"Training has reached only {horizon:.0%} of the time span: use more iterations."
        return "unconverged", advice
    for name, known in training.items():
        if fresh[name] > OVERFITTED * known > 0:
            return "overfitted", (
                f"The loss of {name!r} is {fresh[name]:.2g} on fresh points but {known:.2g} on the "
                "training points. Use more points, and let them be redrawn."
            )
    return "unconverged", (
        "Use more iterations. If the loss has stopped falling, use a larger network, and check "
        "that the conditions agree and determine one solution."
    )
