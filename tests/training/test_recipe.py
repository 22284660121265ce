from dataclasses import replace

import autograd.numpy as anp
import numpy as np
import pytest

import problems
import qnopt
from problems.training import drawing
from qnopt.adam import Adam


def test_the_default_recipe_solves_the_rogue_wave_on_few_points():
    problem = problems.get("nls", points=1000)
    result = problems.train(problem, iterations=1500)
    assert result.success
    assert max(problem.errors(result.x, coarse=True).values()) < 3e-3
    assert result.evaluations <= 1.1 * result.iterations


def test_a_small_loss_on_fixed_points_is_no_success_when_the_solution_is_wrong():
    problem = problems.get("nls", points=300)
    result = problems.train(problem, iterations=1500, redraw=0)
    assert result.loss < 1e-5
    assert problem.errors(result.x, coarse=True)["modulus"] > 0.1
    assert (result.success, result.reason) == (False, "overfitted")
    assert "fresh points" in result.message


@pytest.mark.parametrize("name", ["cbs", "kp"])
def test_the_fourth_order_equations_are_solved(name):
    problem = problems.get(name)
    result = problems.train(problem, iterations=800)
    assert result.success
    assert problem.errors(result.x, coarse=True)["u"] < 1e-5


@pytest.mark.parametrize("iterations", [0, 10])
def test_a_short_run_is_no_success(heat, iterations):
    result = problems.train(heat, iterations=iterations)
    assert (result.success, result.reason, result.iterations) == (False, "unconverged", iterations)


def test_a_small_residual_is_no_success_while_the_conditions_are_unmet():
    clash = problems.Equation(
        domain={"x": (0, 1)},
        residual=lambda u_x: 1e3 * u_x,
        conditions=[problems.Dirichlet("x", u=lambda x: x)],
    )
    result = problems.train(problems.get(clash, layers=1, width=4, points=64), iterations=300)
    assert not result.success
    assert result.fresh_loss_parts["dirichlet x"] > 0.1


def test_noise_in_measurements_is_no_failure(heat):
    rng = np.random.default_rng(0)
    x, t = rng.random((2, 400))
    readings = problems.Data(x=x, t=t, u=heat.equation.exact(x, t) + rng.normal(0, 0.01, 400))
    inverse = replace(
        heat.equation,
        residual=lambda u_t, u_xx, k: u_t - k * u_xx,
        unknowns={"k": 0.3},
        conditions=[*heat.equation.conditions, readings],
    )
    problem = problems.get(inverse)
    result = problems.train(problem, iterations=600)
    assert result.success
    assert problem.unknowns(result.x)["k"] == pytest.approx(0.1, rel=0.02)


def test_the_exact_solution_changes_nothing(heat):
    known = problems.train(heat)
    for exact in None, lambda x, t: 7 + x:
        other = problems.train(problems.get(replace(heat.equation, exact=exact)))
        assert np.array_equal(other.x, known.x)
        assert (other.success, other.message) == (known.success, known.message)


@pytest.mark.parametrize("method", qnopt.METHODS)
def test_on_fixed_points_it_is_adam_and_then_minimize(heat, method):
    adam, x = Adam(0.01), heat.x0
    for _ in range(7):
        x = adam.step(x, heat.value_and_grad(x)[1])
    options = {"maxiter": 30, "maxcor": 5}
    plain = qnopt.minimize(heat.value_and_grad, x, jac=True, method=method, options=options)
    result = problems.train(
        heat, method=method, adam=7, adam_rate=0.01, iterations=30, memory=5, redraw=0
    )
    assert np.array_equal(result.x, plain.x)
    assert (result.adam_steps, result.iterations, result.evaluations) == (7, 30, 7 + plain.nfev)


def test_curvature_survives_a_redraw(heat):
    def minimize(problem, x, **options):
        return qnopt.minimize(problem.value_and_grad, x, jac=True, options=options)

    first = minimize(heat, heat.x0, maxiter=50)
    redrawn = drawing.for_round(heat, 1, drawing.interior(heat, first.x, 1, 200, 0.5)[0])
    second = minimize(redrawn, first.x, maxiter=10, state=first.state)
    np.testing.assert_allclose(problems.train(heat, iterations=60).x, second.x, atol=1e-7)


@pytest.mark.parametrize("focus", [0, 0.5, 1])
def test_points_gather_where_the_residual_is_large(focus):
    bump = problems.Equation(
        domain={"x": (0, 1)}, residual=lambda x, u_x: u_x - 1e6 * anp.exp(-1e2 * (x - 0.7) ** 2)
    )
    problem = problems.get(bump, layers=1, width=4, points=1000)
    points, _ = drawing.interior(problem, problem.x0, 1, 1000, focus)
    assert len(np.unique(points)) == 1000
    share = np.mean(np.abs(points - 0.7) < 0.2)
    assert share == pytest.approx(focus + (1 - focus) * 0.4, abs=0.03)


@pytest.mark.parametrize(("doubling", "count"), [(0, 200), (100, 400), (1, 3200)])
def test_points_can_grow_in_number(heat, tmp_path, doubling, count):
    problems.train(heat, checkpoint=tmp_path / "run.npz", iterations=101, doubling=doubling)
    with np.load(tmp_path / "run.npz") as saved:
        assert len(saved["interior"]) == count


def test_a_budget_of_evaluations_ends_the_run(heat):
    result = problems.train(heat, evaluations=100)
    assert 100 <= result.evaluations < 110
    assert "100 evaluations" in result.message


def test_a_run_ends_early_when_the_optimizer_can_do_no_more():
    constant = problems.Equation(domain={"x": (0, 1)}, residual=lambda u: u - 1)
    result = problems.train(problems.get(constant, layers=1, width=1, points=64))
    assert result.success
    assert result.iterations < 1000


def test_a_residual_that_is_nan_between_the_first_points_is_named():
    gap = problems.Equation(domain={"x": (0, 1)}, residual=lambda x, u_x: u_x - anp.sqrt(x - 0.002))
    problem = problems.get(gap, layers=1, width=4, points=16)
    with pytest.raises(ValueError, match="'residual' is NaN"):
        problems.train(problem, redraw=1)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"adam": 50, "adam_rate": 1e200}, "lower adam_rate"),
        ({"iteration": 5}, "no training setting 'iteration'"),
        ({"iterations": -1}, "iterations must be a whole number"),
        ({"adam": 2.5}, "adam must be a whole number"),
        ({"focus": 2}, "at most 1"),
        ({"adam_rate": np.nan}, "adam_rate must be"),
        ({"method": "newton"}, "Unknown method"),
        ({"line_search": "armijo"}, "line_search"),
    ],
)
def test_bad_settings_are_named(heat, settings, words):
    with pytest.raises(ValueError, match=words):
        problems.train(heat, **settings)


def test_settings_as_people_write_them(heat):
    loose = problems.train(heat, iterations=2e1, adam=np.int32(3), method="BFGS", redraw=None)
    assert np.array_equal(loose.x, problems.train(heat, iterations=20, adam=3, method="bfgs").x)
