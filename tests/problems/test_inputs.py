"""Complex fields, masked readings, and references on a grid."""

from dataclasses import replace

import autograd.numpy as anp
import numpy as np
import pytest

import problems
import qnopt
from problems import Data, Dirichlet, Equation, Initial, figures

pytestmark = pytest.mark.filterwarnings("error")
SMALL = {"layers": 2, "width": 8, "points": 200, "initial_points": 40, "boundary_points": 40}


def decay(x, t):
    return anp.sin(np.pi * x) * anp.exp(-t)


HEAT = Equation(
    domain={"x": (0, 1), "t": (0, 2)},
    residual=lambda u_t, u_xx: u_t - u_xx / np.pi**2,
    conditions=[Initial(u=decay), Dirichlet("x", u=0)],
)


def shaken(problem):
    return problem.x0 + 0.1 * np.random.default_rng(0).normal(size=problem.x0.size)


@pytest.mark.parametrize("conditions", ["mixed", "trial"])
def test_a_complex_field_equals_a_pair_of_real_ones(conditions):
    def rogue_wave(x, t):
        return (1 - 4 * (1 + 2j * t) / (4 * (x**2 + t**2) + 1)) * anp.exp(1j * t)

    def residual(x, t, q, q_t, q_xx):
        potential = (4 * (x**2 - t**2) - 1) / (x**2 + t**2 + 0.25) ** 2 - 2
        return 1j * q_t + q_xx / 2 - (potential + abs(q) ** 2) * q

    pair = problems.get("nls", conditions=conditions, **SMALL)
    equation = Equation(
        domain=pair.equation.domain,
        fields="q",
        residual=residual,
        conditions=[Initial(q=rogue_wave), Dirichlet("x", q=rogue_wave)],
        exact=rogue_wave,
        grid=(30, 20),
    )
    single, x = problems.get(equation, conditions=conditions, **SMALL), shaken(pair)
    np.testing.assert_allclose(
        np.hstack(single.value_and_grad(x)), np.hstack(pair.value_and_grad(x)), rtol=1e-9
    )
    points = np.stack(np.meshgrid(*equation.axes), axis=-1).reshape(-1, 2)
    found, exact = pair.predict(x, points) @ [1, 1j], rogue_wave(*points.T)
    np.testing.assert_allclose(single.predict(x, points)[:, 0], found, atol=1e-12)
    error = np.linalg.norm(found - exact) / np.linalg.norm(exact)
    assert single.errors(x) == pytest.approx({"q": error})
    assert [axes.get_ylabel() for axes in figures.slices(single, x).axes[:9:3]] == [
        "Re q",
        "Im q",
        "|q|",
    ]


@pytest.mark.parametrize(
    ("residual", "start", "exact"),
    [
        (lambda u, u_t: u_t - 1j * u, 1, lambda t: np.exp(1j * t)),
        (lambda u, u_t: u_t + u, 1 + 2j, lambda t: (1 + 2j) * np.exp(-t)),
    ],
)
def test_a_complex_residual_or_condition_makes_the_field_complex(residual, start, exact):
    equation = Equation(
        domain={"t": (0, 2)}, residual=residual, conditions=Initial(u=start), exact=exact
    )
    problem = problems.get(equation, **SMALL)
    x = qnopt.minimize(problem.value_and_grad, problem.x0, jac=True, options={"maxiter": 300}).x
    assert problem.errors(x)["u"] < 1e-5


def test_masked_readings_are_left_out():
    x, u = np.array([0.1, 0.2, 0.3, 0.4]), np.array([1, 2, 3, 4])
    masked = Data(
        x=np.ma.masked_invalid([0.1, 0.2, 0.3, np.nan]),
        t=1,
        u=np.ma.masked_equal([1, -999, 3, 4], -999),
        u_x=np.ma.array([5, 6, 1e20, 8], mask=[0, 0, 1, 0]),
    )
    problem = problems.get(replace(HEAT, conditions=masked), **SMALL)
    values, slopes = problem.evaluate(problem.x0, np.c_[x, [1] * 4], "u", "u_x").T
    squares = np.sum((values - u)[[0, 2]] ** 2) + np.sum((slopes[:2] - [5, 6]) ** 2)
    assert problem.loss_parts(problem.x0)["data"] == pytest.approx(squares / 3)


X, T = np.linspace(0, 1, 7), np.linspace(0, 2, 5)
TABLE = decay(X[:, None], T)


@pytest.mark.parametrize(
    "changes",
    [
        {"exact": decay, "grid": {"t": 5, "x": 7.0}},
        {"exact": TABLE},
        {"exact": TABLE.tolist(), "grid": (7, 5)},
        {"exact": TABLE.T, "grid": {"x": X[:, None], "t": T}},
        {"exact": {"u": TABLE.T + 0j}, "grid": {"t": T, "x": 7}},
        {"exact": (TABLE[::-1],), "grid": (X[::-1], T)},
    ],
)
def test_a_reference_gives_the_same_errors_in_any_form(changes):
    plain = problems.get(replace(HEAT, exact=decay, grid=(7, 5)), **SMALL)
    problem = problems.get(replace(HEAT, **changes), **SMALL)
    assert problem.errors(shaken(problem)) == pytest.approx(plain.errors(shaken(plain)), rel=1e-12)


def test_figures_of_a_tabulated_reference_show_no_interpolation():
    problem = problems.get(replace(HEAT, exact=TABLE), **SMALL)
    shown = np.asarray(figures.maps(problem, problem.x0).axes[0].images[0].get_array())
    np.testing.assert_allclose(np.unique(shown.round(12)), np.unique(TABLE.round(12)))
