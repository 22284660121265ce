"""The points of each round, which follow from the seed, the round's number and the residual."""

import numpy as np

from problems.arrays import Array
from problems.problem import Problem
from problems.settings import MOST_POINTS

CANDIDATES_PER_POINT = 5
LEAST_JUDGING_POINTS = 2**16
_CANDIDATES, _CONDITIONS, _JUDGING = range(1, 4)


def interior(
    problem: Problem, x: Array, number: int, count: int, focus: float
) -> tuple[Array, float]:
    """A round's interior points, and the mean squared residual on points not yet trained on.

    A share `focus` is picked with a probability proportional to the residual (Wu et al., 2023).
    The rest are a Latin hypercube, so no part of the domain goes unwatched.
    """
    rng = _stream(problem, _CANDIDATES, number)
    candidates = problem.sample(min(CANDIDATES_PER_POINT * count, MOST_POINTS), rng)
    with np.errstate(all="ignore"):
        sizes = problem.residual_size(x, candidates)
        # The first arrivals at these rates are a weighted sample without replacement.
        arrivals = rng.exponential(size=len(sizes)) / sizes
    picked = candidates[np.argsort(arrivals)[: int(focus * count)]]
    points = np.concatenate([problem.sample(count - len(picked), rng), picked])
    return points, float(np.mean(np.square(sizes)))


def for_round(problem: Problem, number: int, inside: Array) -> Problem:
    """Round 0 has the problem's own points. Later ones have new points on the faces too."""
    return problem.redrawn(_stream(problem, _CONDITIONS, number), inside) if number else problem


def for_judging(problem: Problem) -> Problem:
    """Points that no round uses, and enough of them to find a thin ridge in the residual."""
    rng = _stream(problem, _JUDGING, 0)
    count = max(LEAST_JUDGING_POINTS, problem.settings["points"])
    return problem.redrawn(rng, problem.sample(count, rng))


def _stream(problem: Problem, purpose: int, number: int) -> np.random.Generator:
    return np.random.default_rng([problem.settings["seed"], purpose, number])
