"""The network's inputs for conditions that disagree at the first time."""

import numpy as np
import pytest
from scipy.special import erfc

import problems
from problems import Dirichlet, Equation, Initial, Neumann, Periodic
from problems.network import corners
from problems.network.corners import JUMP, KINK

SMALL = {"layers": 2, "width": 10, "points": 400}


def rod(start, *conditions, residual=lambda u_t, u_xx: u_t - 0.1 * u_xx, **more):
    conditions = [Initial(u=start), *conditions]
    return Equation(
        domain={"x": (0, 2), "t": (0, 1)}, residual=residual, conditions=conditions, **more
    )


@pytest.mark.parametrize(
    ("equation", "expected"),
    [
        (rod(lambda x: np.sin(np.pi * x), Dirichlet("x", u=0)), []),
        (rod(lambda x: np.sin(5 * np.pi * x), Periodic("x")), []),
        (rod(lambda x: 300 + np.cos(np.pi * x), Neumann("x", u_x=0)), []),
        (rod(lambda x: 300 + x, Dirichlet("x", u=300)), [(1, JUMP)]),
        (rod(1, Neumann("x", "lower", u_x=lambda u: 2 * u)), [(0, KINK)]),
        (rod(lambda x: 1e-9 * x * (2 - x), Periodic("x")), [(None, KINK)]),
        (rod(lambda x: x, Periodic("x")), [(None, JUMP)]),
        (rod(1, Dirichlet("x", u=0), residual=lambda u_t, u_xx: 1j * u_t + u_xx), []),
        (rod(1, Dirichlet("x", u=0), residual=lambda u_tt, u_t, u_xx: u_tt + u_t - u_xx), []),
        (rod(lambda x: x, Periodic("x"), residual=lambda u_t, u_x: u_t + u_x), []),
    ],
)
def test_only_a_diffusing_disagreement_is_a_corner(equation, expected):
    found = corners.find(equation)
    assert [(corner.end, corner.order) for corner in found] == expected
    assert all(corner.rate == pytest.approx(0.05) for corner in found)


@pytest.mark.parametrize("start", [lambda x: x, lambda x: x * (2 - x)])
def test_a_seam_stays_exactly_periodic_after_the_first_time(start):
    problem = problems.get(rod(start, Periodic("x")), **SMALL)
    left, right = problem.evaluate(problem.x0, [[0, 0.01], [2, 0.01]], "u", "u_x", "u_xx")
    assert left == pytest.approx(right, rel=1e-9, abs=1e-12)


def test_a_wall_that_is_suddenly_heated():
    def exact(x, t):
        width = np.sqrt(0.4 * t + 1e-30)
        return 290 + 50 * (erfc(x / width) - erfc((4 - x) / width))

    walls = Dirichlet("x", "lower", u=340), Dirichlet("x", "upper", u=290)
    problem = problems.get(rod(290, *walls, exact=exact), **SMALL)
    result = problems.train(problem, iterations=800)
    assert result.success
    assert problem.errors(result.x)["u"] < 1e-5


def test_weights_are_refused_for_another_diffusivity(tmp_path):
    problem = problems.get(rod(1, Dirichlet("x", u=0)), **SMALL)
    problems.save_weights(tmp_path / "w.npz", problem, problem.x0)
    assert problems.load_weights(tmp_path / "w.npz", problem.equation)[0].network == problem.network
    other = rod(1, Dirichlet("x", u=0), residual=lambda u_t, u_xx: u_t - u_xx)
    with pytest.raises(ValueError, match="diffusivities"):
        problems.load_weights(tmp_path / "w.npz", other)
