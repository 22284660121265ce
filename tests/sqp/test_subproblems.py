"""The two solvers of the quadratic program, against its optimality conditions."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from qnopt.quasi_newton.stores.square import Square
from qnopt.sqp.projection import solve_by_projection
from qnopt.sqp.subproblem import Subproblem, solve_exactly

N = 30


def random_program(rng, is_soft):
    """Feasible, with an equality stated twice, a range and a one-sided row."""
    J, inside = rng.normal(size=(4, N)), rng.uniform(-0.5, 0.5, N)
    J[1] = 3 * J[0]
    limits = J @ inside - [0, 0, 0.1, 0.1], J @ inside + [0, 0, 0.1, np.inf]
    softness = rng.uniform(0.1, 1, 4) if is_soft else None
    return Subproblem(rng.normal(size=N), J, *limits, -np.ones(N), np.ones(N), softness)


@given(st.integers(0, 10**6), st.booleans())
def test_the_dense_solution_is_optimal(seed, is_soft):
    rng = np.random.default_rng(seed)
    program, root = random_program(rng, is_soft), rng.normal(size=(N, 2 * N))
    H = root @ root.T / N
    d, multipliers, Bd, _ = solve_exactly(program, Square(H.T))
    assert_allclose(H @ Bd, d, atol=1e-10)
    residual = program.g + Bd - multipliers @ program.J
    assert_allclose(np.clip(d - residual, -1, 1), d, atol=1e-10)
    values = program.J @ d + (program.softness * multipliers if is_soft else 0)
    assert_allclose(np.clip(values - multipliers, program.lower, program.upper), values, atol=1e-10)


@given(st.integers(0, 10**6), st.booleans())
def test_projection_is_exact_for_a_diagonal_matrix(seed, is_soft):
    rng = np.random.default_rng(seed)
    program, diagonal = random_program(rng, is_soft), 10 ** rng.uniform(-1, 1, N)
    H = Square(np.diag(diagonal).T)
    projected = solve_by_projection(program, H, diagonal, np.zeros(4))
    assert_allclose(projected.d, solve_exactly(program, H).d, atol=1e-8)
