"""The quadratic program with many variables and few rows, solved roughly by products with H.

As in L-BFGS-B, a step with a diagonal matrix (the Cauchy step) chooses the active bounds, H gives
the step in the other variables, and that step is projected back. All three keep to the rows.
"""

import numpy as np
from scipy.optimize import brentq

from qnopt.linalg.arrays import Matrix, Vector
from qnopt.linalg.vectors import dot
from qnopt.quasi_newton.stores import InverseHessian
from qnopt.sqp.subproblem import Solution, Subproblem, least_distance

_RIDGE = 1e-12  # Of each row's squared length. It keeps dependent rows apart from rounding.
_ROW_TOLERANCE = 1e-14  # Of the terms of a row.
_MOST_NEWTON_STEPS = 50
_RELEASE = 2  # In root-mean-square slopes. On portfolios, 2 needed fewer iterations than 1 or 3.
_SHARES = 1.0, 0.5, 0.1, 0.01  # Of the way from the Cauchy step to that of H.
_LEAST_DESCENT = 0.1  # Of a projected step, as a share of the Cauchy step's.


def solve_by_projection(
    program: Subproblem, H: InverseHessian, D: Vector, guess: Vector
) -> Solution | None:
    """The diagonal D stands for H in the Cauchy step, and `guess` is one at the multipliers.

    A variable leaves its bound only for a slope that stands out among the free ones'. Otherwise
    thousands come and go at each iteration, and H never learns any one face.
    """
    g, J, _, _, below, above, _ = program
    squares = (g - guess @ J) ** 2 * D
    is_resting = (below == 0) | (above == 0)
    if not is_resting.all():
        held = is_resting & (squares < _RELEASE**2 * squares.mean(where=~is_resting))
        face = program._replace(below=np.where(held, 0, below), above=np.where(held, 0, above))
        if held.any() and (solution := _solve(face, H, D, guess)):
            return solution
    return _solve(program, H, D, guess)


def _solve(program: Subproblem, H: InverseHessian, D: Vector, guess: Vector) -> Solution | None:
    g, J, lower, upper, below, above, softness = program
    if (projected := _project(program, -D * g, D, guess)) is None:
        return None
    cauchy, multipliers = projected
    free = (below < cauchy) & (cauchy < above)
    fallback = Solution(cauchy, multipliers, cauchy / D * free, free)

    # Without the part of g that the rows balance, the products lose no digits to it.
    rows, residual = J * free, (g - multipliers @ J) * free
    d = np.where(free, H.direction(residual), cauchy)
    H_rows = np.array([H.direction(-row) * free for row in rows]).reshape(J.shape)
    solved = _multipliers(program, rows @ H_rows.T, J @ d, multipliers, (J * J) @ D)
    if solved is None:
        return fallback
    d += (solved - multipliers) @ H_rows
    Bd = (solved @ J - g) * free
    if ((below <= d) & (d <= above)).all():
        return Solution(d, solved, Bd, free)

    # The projection keeps what the step did to the rows, and the active variables.
    inside = program._replace(below=np.where(free, below, d), above=np.where(free, above, d))
    descent = g - multipliers @ J
    for share in _SHARES:
        target = cauchy + share * (d - cauchy)
        values = J @ target
        held = inside._replace(lower=values, upper=values, softness=None)
        projected = _project(held, target, D, np.zeros(len(J)))
        if projected and descent @ projected[0] <= _LEAST_DESCENT * (descent @ cauchy):
            return Solution(projected[0], solved, share * Bd, free)
    return fallback


def _project(
    program: Subproblem, centre: Vector, D: Vector, multipliers: Vector
) -> tuple[Vector, Vector] | None:
    """The feasible d nearest to `centre` in the norm of D⁻¹, and its multipliers.

    Given λ, d is centre + DJᵀλ clipped to the bounds. This is Newton's method on λ.
    """
    _, J, lower, upper, below, above, softness = program
    soft = np.zeros(len(J)) if softness is None else softness
    slopes, unclipped = np.abs(J), centre + D * (multipliers @ J)
    lengths = np.einsum("ij,ij,j->i", J, J, D)
    for _ in range(_MOST_NEWTON_STEPS):
        d = np.clip(unclipped, below, above)
        Jd, free = J @ d, d == unclipped
        values = Jd + soft * multipliers
        targets = _limits(program, multipliers, np.clip(values, lower, upper))
        if (
            np.abs(values - targets) <= _ROW_TOLERANCE * (slopes @ np.abs(d) + np.abs(values))
        ).all():
            return d, multipliers
        moving = J.compress(free, axis=1)
        solved = _multipliers(program, moving * D[free] @ moving.T, Jd, multipliers, lengths)
        if solved is None:
            return None
        change = solved - multipliers
        limits = _limits(program, solved, targets)
        gain = float((limits - values) @ change + (limits - targets) @ multipliers)
        if not gain > 0:
            return d, multipliers
        force = change @ J
        share = _dual_step(program, unclipped, d, force, D, gain, float(soft @ change**2))
        multipliers, unclipped = multipliers + share * change, unclipped + share * D * force
    return None


def _dual_step(
    program: Subproblem,
    unclipped: Vector,
    d: Vector,
    force: Vector,
    D: Vector,
    gain: float,
    softness: float,
) -> float:
    """The share of Newton's step at which the dual function's slope falls from `gain` to 0."""
    move = D * force

    def slope(share: float) -> float:
        moved = np.clip(unclipped + share * move, program.below, program.above)
        return gain - dot(force, moved - d) - share * softness

    return (
        1.0 if slope(1.0) > -gain / 10 else brentq(slope, 0, 1, xtol=1e-30, rtol=1e-3, disp=False)
    )


def _limits(program: Subproblem, multipliers: Vector, inactive: Vector) -> Vector:
    lower, upper = program.lower, program.upper
    return np.where(multipliers > 0, lower, np.where(multipliers < 0, upper, inactive))


def _multipliers(
    program: Subproblem, G: Matrix, Jd: Vector, old: Vector, lengths: Vector
) -> Vector | None:
    """The λ at which the rows hold, if their values are Jd + G(λ − old)."""
    if not len(old):
        return old
    if not (np.isfinite(G).all() and G.diagonal().min() >= 0):
        return None
    soft = np.zeros(len(old)) if program.softness is None else program.softness
    ridge = _RIDGE * np.where(G.diagonal() > 0, G.diagonal(), lengths)
    sizes = np.sqrt(G.diagonal() + ridge + soft)
    sizes[sizes == 0] = 1.0
    values, vectors = np.linalg.eigh((G + np.diag(ridge + soft)) / np.outer(sizes, sizes))
    root = sizes[:, None] * vectors * np.sqrt(np.maximum(values, _RIDGE / 2))
    start = Jd + soft * old - root @ (old @ root)
    solved = least_distance(np.zeros(len(old)), root, program.lower - start, program.upper - start)
    return solved and solved[1]
