"""Points that gather where the misfits are large, with weights that keep their means unbiased."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from problems import sampling
from problems.arrays import Array
from problems.problem import Problem
from problems.sampling import Bounds
from problems.settings import MOST_POINTS
from problems.training.balance import Weights

CANDIDATES_PER_POINT = 5
LEAST_JUDGING_POINTS = 2**16
_CANDIDATES, _JUDGING = 1, 3  # Streams of random numbers. Version 1 drew its faces from stream 2.

Points = Mapping[str, Array]  # For each term.


class Sample(NamedTuple):
    points: Points
    importance: Mapping[str, Array]  # Each point's weight in its term's mean. They average to 1.

    def loss(self, problem: Problem, weights: Weights | None = None) -> Problem:
        """The problem on these points, with each misfit's square multiplied by its weight."""
        factors = {
            name: np.sqrt(np.outer(weights[name] if weights else 1, importance))
            for name, importance in self.importance.items()
        }
        return problem.weighted(self.points, factors)


def evenly_weighted(points: Points) -> Sample:
    return Sample(points, {name: np.ones(len(here)) for name, here in points.items()})


def stream(problem: Problem, number: int) -> np.random.Generator:
    """The random numbers of a round, which a resumed run can make again."""
    return np.random.default_rng([problem.settings["seed"], _CANDIDATES, number])


def candidates(problem: Problem, bounds: Bounds, growth: float, rng: np.random.Generator) -> Points:
    """Even points in a box and on its faces, several for each that the problem has."""
    factor = min(CANDIDATES_PER_POINT * growth, MOST_POINTS / len(problem.points["residual"]))
    return {
        term.name: sampling.even(term, bounds, round(factor * len(problem.points[term.name])), rng)
        for term in problem.terms
    }


def for_judging(problem: Problem) -> Points:
    """Points that no round uses, and enough of them to find a thin ridge in the residual."""
    rng = np.random.default_rng([problem.settings["seed"], _JUDGING, 0])
    growth = max(1, LEAST_JUDGING_POINTS / len(problem.points["residual"])) / CANDIDATES_PER_POINT
    return candidates(problem, problem.equation.bounds, growth, rng)


def squares(problem: Problem, x: Array, points: Points, weights: Weights) -> dict[str, Array]:
    """For each term, its weighted sum of squared misfits at each point."""
    found = {}
    for term in problem.terms:
        misfits = np.abs(problem.misfits(x, term, points[term.name]))
        with np.errstate(over="ignore"):
            found[term.name] = term.weight * (weights[term.name][:, None] * misfits**2).sum(axis=0)
    return found


def pick(
    problem: Problem,
    pool: Points,
    pool_squares: Mapping[str, Array],
    growth: float,
    focus: float,
    rng: np.random.Generator,
) -> Sample:
    """A share `focus` of each term's points follows its misfit's size, and the rest are even.

    Wu et al. (2023) pick so too. Here each point also counts in inverse proportion to its chance.
    """
    points, importance = {}, {}
    for term in problem.terms:
        # Points on opposite faces are neighbours, and stay together.
        group = len(term.faces) or 1
        sizes = np.sqrt(pool_squares[term.name].reshape(-1, group).sum(axis=1))
        count = round(growth * len(problem.points[term.name]) / group)
        if term.points is not None or count >= len(sizes):
            chosen, chances = np.arange(len(sizes)), np.ones(len(sizes))
        else:
            chosen, chances = _systematic(_chances(sizes, count, focus), rng)
        points[term.name] = pool[term.name][(group * chosen[:, None] + np.arange(group)).ravel()]
        importance[term.name] = np.repeat(1 / chances / np.mean(1 / chances), group)
    return Sample(points, importance)


def _chances(sizes: Array, count: int, focus: float) -> Array:
    """They add up to about `count`, and none exceeds 1. A misfit that is not finite has none."""
    is_finite = np.isfinite(sizes)
    sizes = np.where(is_finite, sizes, 0)
    shares = (1 - focus) * is_finite / is_finite.sum()
    chances = shares + focus * (sizes / sizes.sum() if sizes.any() else is_finite / is_finite.sum())
    for _ in range(8):  # What a certain point cannot take goes to the others.
        chances = np.minimum(1, chances * count / chances.sum())
    return chances


def _systematic(chances: Array, rng: np.random.Generator) -> tuple[np.ndarray, Array]:
    """One pick from each unit of the running sum, which keeps the lattice's evenness."""
    running = np.cumsum(chances)
    chosen = np.searchsorted(running, np.arange(rng.random(), running[-1]), side="right")
    return chosen, chances[chosen]
