"""A round: the steps that share one set of points and one balance of the terms."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from problems.arrays import Array
from problems.problem import Problem
from problems.training import balance, drawing, marching
from problems.training.drawing import Sample, Weights
from problems.training.recipe import Recipe

DIVERGED = 10  # Misfits this many times those of the best parameters, on the same fresh points.
MOST_GAP = 2  # Beyond it, half of the loss that is left is where the optimizer cannot see it.
# In k steps an optimizer fits about k directions, so early rounds need only some of the points.
FIRST_POINTS, POINTS_PER_STEP = 1000, 2
FIRST_BALANCING = 100  # Before this step the network's derivatives say less than the guesses do.


@dataclass(frozen=True)
class Round:
    problem: Problem
    number: int
    began: int  # At this step.
    horizon: float
    weights: Weights
    training: Sample
    checking: Sample  # Picked in the same way, and never trained on.
    fresh_residual: float = math.nan  # The residual's term of the loss on the candidates.

    @cached_property
    def loss(self) -> Problem:
        return self.training.loss(self.problem, self.weights)

    def is_overfitted(self, x: Array, training_loss: float) -> bool:
        """Whether the loss is clearly larger on points that the optimizer has not seen."""
        fresh = self._checking_loss.loss_parts(x)
        # Measurements are the same in both, and would hide the difference.
        names = [term.name for term in self.problem.terms if term.kind != "data"]
        shared = sum(value for name, value in fresh.items() if name not in names)
        trained = max(training_loss - shared, np.finfo(float).eps * training_loss)
        return not sum(fresh[name] for name in names) < MOST_GAP * trained

    @cached_property
    def _checking_loss(self) -> Problem:
        return self.checking.loss(self.problem, self.weights)


def first_round(problem: Problem, recipe: Recipe, x: Array) -> Round:
    own = drawing.evenly_weighted(problem.points)
    weights = balance.plain(problem)
    if recipe.balance:
        weights = balance.weights(problem, x, is_trained=False)
    if recipe.redraw == 0:
        return Round(problem, 0, 0, 1.0, weights, own, own)
    # The horizon moves only at a draw, so a fixed clock would hold it back.
    may_march = recipe.march and recipe.balance and recipe.redraw is None
    horizon = marching.FIRST_HORIZON if may_march and marching.applies(problem) else 1.0
    rng = drawing.stream(problem, 0)
    box = marching.box(problem, horizon)
    growth = _growth(problem, recipe, FIRST_POINTS, 0)
    pool = drawing.candidates(problem, box, growth, rng)
    squares = _checked_squares(problem, x, pool, weights)
    training, checking = (
        drawing.pick(problem, box, pool, squares, growth, recipe.focus, rng) for _ in range(2)
    )
    return Round(problem, 0, 0, horizon, weights, training, checking)


def next_round(
    last: Round, recipe: Recipe, step: int, x: Array, best: Array, earlier: Sequence[Array]
) -> tuple[Round, Array, Array]:
    """The round that follows, the parameters that it starts from, and the best so far.

    It starts from x, unless that has diverged: then from `best` or one of the `earlier`.
    """
    problem, number, weights = last.problem, last.number + 1, last.weights
    if recipe.redraw == 0:
        weights = _rebalanced(last, recipe, step, x)
        return Round(problem, number, step, 1.0, weights, last.training, last.checking), x, x

    count = len(last.training.points["residual"])
    if last.is_overfitted(x, sum(last.loss.loss_parts(x).values())):
        count *= 2
    rng, growth = drawing.stream(problem, number), _growth(problem, recipe, count, step)
    pool = drawing.candidates(problem, marching.box(problem, last.horizon), growth, rng)
    squares = _checked_squares(problem, x, pool, weights)
    misfit, least = (
        pool.mean_misfit(squares),
        pool.mean_misfit(drawing.squares(problem, best, pool, weights)),
    )
    if misfit <= least:
        best = x
    elif not misfit < DIVERGED * least:
        x = best = least_misfit(problem, [best, *earlier], pool, weights)

    loss = pool.mean_square(squares)
    weights, horizon = _rebalanced(last, recipe, step, x), last.horizon
    if marching.is_due(horizon, loss, step):
        reach = marching.box(problem, marching.MOST_GROWTH * horizon)
        ahead = drawing.candidates(problem, reach, growth / drawing.CANDIDATES_PER_POINT, rng)
        squares = drawing.squares(problem, x, ahead, weights)
        horizon = marching.advanced(problem, horizon, step, ahead, squares)
        pool = drawing.candidates(problem, marching.box(problem, horizon), growth, rng)
        squares = _checked_squares(problem, x, pool, weights)
    # After a divergence the squares are still those of the diverged network, so that the new
    # points cover the places where it went wrong.
    box = marching.box(problem, horizon)
    training, checking = (
        drawing.pick(problem, box, pool, squares, growth, recipe.focus, rng) for _ in range(2)
    )
    fresh = pool.mean_square({"residual": squares["residual"]})
    return Round(problem, number, step, horizon, weights, training, checking, fresh), x, best


def least_misfit(
    problem: Problem, among: Sequence[Array], sample: Sample, weights: Weights
) -> Array:
    return min(
        among, key=lambda x: sample.mean_misfit(drawing.squares(problem, x, sample, weights))
    )


def _growth(problem: Problem, recipe: Recipe, least: int, step: int) -> float:
    """The interior points to draw, as a multiple of the problem's own."""
    if recipe.redraw:
        return recipe.growth(step)
    needed = max(least, POINTS_PER_STEP * step) / len(problem.points["residual"])
    return min(needed, recipe.growth(step))


def _rebalanced(last: Round, recipe: Recipe, step: int, x: Array) -> Weights:
    if not recipe.balance or step < FIRST_BALANCING:
        return last.weights
    return balance.moved_towards(last.weights, balance.weights(last.problem, x, last.horizon))


def _checked_squares(
    problem: Problem, x: Array, pool: Sample, weights: Weights
) -> Mapping[str, Array]:
    """Where a misfit is not finite, the fault may be the equation's. Then say so."""
    squares = drawing.squares(problem, x, pool, weights)
    for term in problem.terms:
        if not np.isfinite(squares[term.name]).all():
            problem.check(term, pool.points[term.name])
    return squares
