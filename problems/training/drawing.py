"""Points that gather where the misfits are large, with weights that keep their means unbiased."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from problems import sampling
from problems.arrays import Array
from problems.problem import Problem
from problems.sampling import Bounds
from problems.settings import MOST_POINTS
from problems.statement.conditions import Term

CANDIDATES_PER_POINT = 5
LEAST_JUDGING_POINTS = 2**16
# Following a misfit r cuts the variance of a random sample by ⟨r²⟩/⟨|r|⟩², which is π/2 for normal
# noise. Up to this ratio a whole lattice does better, because its errors of quadrature cancel.
CONCENTRATED = 3
_CANDIDATES, _JUDGING = 1, 3  # Streams of random numbers. Version 1 drew its faces from stream 2.

Points = Mapping[str, Array]  # For each term.
Weights = Mapping[str, Array]  # For each term, a factor for the square of each of its misfits.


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

    def mean_square(self, squares: Mapping[str, Array]) -> float:
        """The loss, from each term's squares at its points."""
        return float(
            sum(np.mean(self.importance[name] * values) for name, values in squares.items())
        )

    def mean_misfit(self, squares: Mapping[str, Array]) -> float:
        """The same for the misfits' sizes, with infinity in place of NaN.

        Errors follow this more closely than the loss, which one point near a kink can rule.
        """
        total = self.mean_square({name: np.sqrt(values) for name, values in squares.items()})
        return math.inf if math.isnan(total) else total


def evenly_weighted(points: Points) -> Sample:
    return Sample(points, {name: np.ones(len(here)) for name, here in points.items()})


def stream(problem: Problem, number: int) -> np.random.Generator:
    """The random numbers of a round, which a resumed run can make again."""
    return np.random.default_rng([problem.settings["seed"], _CANDIDATES, number])


def candidates(problem: Problem, bounds: Bounds, growth: float, rng: np.random.Generator) -> Sample:
    """Points all over a box and on its faces, several for each that the problem has."""
    points, volumes = {}, {}
    for term in problem.terms:
        count = min(CANDIDATES_PER_POINT * _count(problem, term, growth), MOST_POINTS)
        points[term.name], volumes[term.name] = _lattice(problem, term, bounds, count, rng)
    return Sample(points, volumes)


def for_judging(problem: Problem) -> Sample:
    """Points that no round uses, and enough of them to find a thin ridge in the residual."""
    rng = np.random.default_rng([problem.settings["seed"], _JUDGING, 0])
    growth = max(1, LEAST_JUDGING_POINTS / len(problem.points["residual"])) / CANDIDATES_PER_POINT
    return candidates(problem, problem.equation.bounds, growth, rng)


def squares(problem: Problem, x: Array, sample: Sample, weights: Weights) -> dict[str, Array]:
    """For each term, its weighted sum of squared misfits at each point."""
    return {
        term.name: sum_of_squares(
            problem.misfits(x, term, sample.points[term.name]), term.weight * weights[term.name]
        )
        for term in problem.terms
    }


def sum_of_squares(misfits: np.ndarray, weights: Array) -> Array:
    with np.errstate(over="ignore"):
        return (weights[:, None] * np.abs(misfits) ** 2).sum(axis=0)


def pick(
    problem: Problem,
    bounds: Bounds,
    pool: Sample,
    pool_squares: Mapping[str, Array],
    growth: float,
    focus: float,
    rng: np.random.Generator,
) -> Sample:
    """For each term a new lattice, or points of the pool if its misfit is concentrated.

    A share `focus` of those follows the misfit's size, as in Wu et al. (2023). Here each point also
    counts in inverse proportion to its chance.
    """
    points, importance = {}, {}
    for term in problem.terms:
        name, count = term.name, _count(problem, term, growth)
        # Points on opposite faces are neighbours, and stay together.
        group = len(term.faces) or 1
        sizes = np.sqrt(pool_squares[name].reshape(-1, group).sum(axis=1))
        volumes = pool.importance[name][::group]
        can_focus = problem.is_pointwise(term) and count < len(pool.points[name])
        if term.points is None and can_focus and _is_concentrated(sizes, volumes):
            chosen, chances = _systematic(_chances(sizes, volumes, count // group, focus), rng)
            points[name] = pool.points[name][(group * chosen[:, None] + np.arange(group)).ravel()]
            shares = volumes[chosen] / chances
            importance[name] = np.repeat(shares / shares.mean(), group)
        else:
            points[name], importance[name] = _lattice(problem, term, bounds, count, rng)
    return Sample(points, importance)


def _count(problem: Problem, term: Term, growth: float) -> int:
    """Points on faces are few, so that little would be saved by drawing fewer."""
    own = len(problem.points[term.name])
    return max(1, round((max(1, growth) if term.faces else growth) * own))


def _lattice(
    problem: Problem, term: Term, bounds: Bounds, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    crowding = sampling.MOST_CROWDING if problem.is_pointwise(term) else 1
    return sampling.lattice_for(term, bounds, count, rng, crowding)


def _is_concentrated(sizes: Array, volumes: Array) -> bool:
    """A misfit that is not finite somewhere is so too."""
    with np.errstate(all="ignore"):
        mean, mean_square = (np.average(sizes**power, weights=volumes) for power in (1, 2))
    return not mean_square <= CONCENTRATED * mean**2 < math.inf


def _chances(sizes: Array, volumes: Array, count: int, focus: float) -> Array:
    """They add up to about `count`, and none exceeds 1. A misfit that is not finite has none."""
    is_finite = np.isfinite(sizes)
    # The even share keeps some of the pool's crowding at the faces.
    even, sizes = is_finite * np.sqrt(volumes), np.where(is_finite, sizes, 0) * volumes
    focused = sizes if sizes.any() else even
    chances = (1 - focus) * even / even.sum() + focus * focused / focused.sum()
    for _ in range(8):  # What a certain point cannot take goes to the others.
        chances = np.minimum(1, chances * count / chances.sum())
    return chances


def _systematic(chances: Array, rng: np.random.Generator) -> tuple[np.ndarray, Array]:
    """One pick from each unit of the running sum, which keeps the lattice's evenness."""
    running = np.cumsum(chances)
    chosen = np.searchsorted(running, np.arange(rng.random(), running[-1]), side="right")
    return chosen, chances[chosen]
