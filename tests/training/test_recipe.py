from dataclasses import replace

import autograd.numpy as anp
import numpy as np
import pytest

import problems
import qnopt
from problems import Data, Dirichlet, Equation, Initial, Periodic, sampling
from problems.training import balance, drawing, marching, trainer, verdict

SMALL = {"layers": 2, "width": 12, "points": 400}


def test_the_default_recipe_solves_the_rogue_wave_on_few_points():
    problem = problems.get("nls", points=1000)
    result = problems.train(problem, iterations=2000)
    assert result.success
    assert max(problem.errors(result.x, coarse=True).values()) < 1e-3
    assert result.evaluations <= 1.1 * result.iterations


def test_a_small_loss_on_fixed_points_is_no_success_when_the_solution_is_wrong():
    problem = problems.get("nls", points=300)
    result = problems.train(problem, iterations=1500, redraw=0, balance=False)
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


def test_an_equation_that_contradicts_its_conditions_is_no_success():
    clash = problems.Equation(
        domain={"x": (0, 1)},
        residual=lambda u_x: 1e3 * u_x,
        conditions=[problems.Dirichlet("x", u=lambda x: x)],
    )
    result = problems.train(problems.get(clash, layers=1, width=4, points=64), iterations=300)
    assert not result.success
    assert result.estimated_errors["u"] > 0.01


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
    x, mean, square = heat.x0, 0, 0
    for step in range(1, 8):
        g = heat.value_and_grad(x)[1]
        mean, square = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g**2
        x = x - 0.01 * (mean / (1 - 0.9**step)) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
    options = {"maxiter": 30, "maxcor": 5, "line_search": "strong-wolfe"}
    plain = qnopt.minimize(heat.value_and_grad, x, jac=True, method=method, options=options)
    result = problems.train(
        heat,
        method=method,
        adam=7,
        adam_rate=0.01,
        iterations=30,
        memory=5,
        redraw=0,
        balance=False,
    )
    assert np.array_equal(result.x, plain.x)
    assert (result.adam_steps, result.iterations, result.evaluations) == (7, 30, 8 + plain.nfev)


def test_curvature_survives_a_redraw(heat):
    run = trainer.Trainer(heat, problems.training.recipe.read(heat, {"redraw": 50}))
    run.start(run.units.start)
    while run.state.nit < 50:
        run.step()
    before = run.state.optimizer.inverse_hessian.todense()
    run.step()
    assert run.state.round.number == 1
    after = run.state.optimizer.inverse_hessian.todense()
    factor = np.median(np.diag(after) / np.diag(before))  # The update rescales, and adds rank two.
    changes = np.linalg.svd(after - factor * before, compute_uv=False)
    assert changes[2] < 0.05 * np.linalg.norm(after, 2)


@pytest.mark.parametrize("focus", [0, 0.5, 0.9])
def test_points_gather_where_the_residual_is_large_and_keep_its_mean(focus):
    bump = Equation(
        domain={"x": (0, 1)}, residual=lambda x, u_x: u_x - 1e6 * anp.exp(-1e2 * (x - 0.7) ** 2)
    )
    problem, rng = problems.get(bump, layers=1, width=4, points=1000), np.random.default_rng(0)
    pool = drawing.candidates(problem, bump.bounds, 4, rng)
    squares = drawing.squares(problem, problem.x0, pool, balance.plain(problem))
    sample = drawing.pick(problem, bump.bounds, pool, squares, 1, focus, rng)
    points = sample.points["residual"]
    assert len(np.unique(points)) == 1000
    is_near = abs(pool.points["residual"][:, 0] - 0.7) < 0.2
    even = np.average(is_near, weights=np.sqrt(pool.importance["residual"]))
    assert np.mean(abs(points - 0.7) < 0.2) == pytest.approx(focus + (1 - focus) * even, abs=0.01)
    loss = sample.loss(problem).value_and_grad(problem.x0)[0]
    assert loss == pytest.approx(1e12 * np.sqrt(np.pi / 200), rel=0.02)


def test_the_lattice_crowds_towards_the_faces_and_still_integrates():
    points, volumes = sampling.lattice([(0, 1), (1, 3), (-1, 0)], 20_000, np.random.default_rng(0))
    x, y, z = points.T
    assert np.mean(volumes * np.exp(x) * y**2 * z) == pytest.approx(-(np.e - 1) * 13 / 6, rel=1e-3)
    assert np.mean(x < 1e-4) > 10 * 1e-4


def test_points_are_redrawn_more_often_when_they_are_few(heat_file):
    def draws(points):
        result = problems.train(problems.get(heat_file, points=points), march=False)
        return len(np.unique(result.history["fresh residual"]))

    assert draws(20) > 2 * draws(2000)


def test_points_start_few_and_reach_the_problems_own_number(heat_file, tmp_path):
    def count(iterations):
        problem = problems.get(heat_file, points=1500)
        problems.train(problem, iterations=iterations, checkpoint=tmp_path / "run.npz")
        with np.load(tmp_path / "run.npz") as saved:
            return len(saved["training.points.residual"])

    assert (count(20), count(1500)) == pytest.approx((1000, 1500), abs=1)


def test_an_even_misfit_gets_a_whole_lattice():
    wave = Equation(domain={"x": (0, 1)}, residual=lambda x, u_x: u_x - 1e6 * anp.sin(40 * x))
    problem, rng = problems.get(wave, layers=1, width=4, points=1000), np.random.default_rng(0)
    pool = drawing.candidates(problem, wave.bounds, 1, rng)
    squares = drawing.squares(problem, problem.x0, pool, balance.plain(problem))
    sample = drawing.pick(problem, wave.bounds, pool, squares, 1, 0.5, rng)
    loss = sample.loss(problem).value_and_grad(problem.x0)[0]
    assert loss == pytest.approx(1e12 * (0.5 - np.sin(80) / 160), rel=1e-4)


def test_a_step_that_no_point_sees_counts_as_error():
    level = Equation(domain={"x": (0, 1)}, residual=lambda u_x: u_x)
    problem = problems.get(level, layers=1, width=1, points=64)
    smooth, step = (np.array([slope, 0.3 * slope, 0.5, 0]) for slope in (30, 1e12))
    assert verdict._hidden_jumps(problem, smooth) == pytest.approx(0, abs=1e-12)
    assert verdict._hidden_jumps(problem, step) == pytest.approx(1)


def rod(length=1.0, duration=1.0, offset=0.0, size=1.0, factor=1.0):
    """One problem of heat with a source, in any units."""

    def exact(x, t):
        return offset + size * anp.sin(np.pi * x / length) * (1 + t / duration)

    def residual(x, t, u_t, u_xx):
        source = size * anp.sin(np.pi * x / length) * (2 + t / duration)
        return factor * (duration * u_t - (length / np.pi) ** 2 * u_xx - source)

    conditions = [Initial(u=exact), Dirichlet("x", u=offset)]
    domain = {"x": (0, length), "t": (0, duration)}
    equation = Equation(domain=domain, residual=residual, conditions=conditions, exact=exact)
    return problems.get(equation, **SMALL)


@pytest.mark.parametrize(
    "units",
    [
        {"length": 2e-3, "duration": 3600},
        {"offset": 300, "size": 5},
        {"size": 1e-12, "factor": 1e-9},
        {"size": 1e20, "factor": 4e6},
    ],
)
def test_training_does_not_depend_on_units(units):
    plain, other = (problems.train(p, iterations=20).history["loss"] for p in (rod(), rod(**units)))
    np.testing.assert_allclose(other, plain, rtol=1e-3)
    problem = rod(**units)
    result, points = problems.train(problem, iterations=600), problem.sample(500, 0)
    assert result.success
    miss = problem.predict(result.x, points) - problem.exact(points)
    assert np.abs(miss).max() < 1e-3 * units.get("size", 1)


def test_a_formula_need_only_be_defined_near_the_fields_values():
    draining = Equation(
        domain={"t": (0, 1)},
        residual=lambda u, u_t: u_t + 2 * anp.sqrt(u),
        conditions=Initial(u=400),
        exact=lambda t: (20 - t) ** 2,
    )
    problem = problems.get(draining, **SMALL)
    assert problem.errors(problems.train(problem, iterations=500).x)["u"] < 1e-6


def test_a_users_weight_still_counts():
    def value_at_one(weight):
        pulls = [Data(x=1, u=0), Data(x=1, u=1, weight=weight)]
        level = Equation(domain={"x": (0, 1)}, residual=lambda u_x: u_x, conditions=pulls)
        problem = problems.get(level, **SMALL)
        return problem.predict(problems.train(problem, iterations=100).x, [1]).item()

    assert (value_at_one(1), value_at_one(3)) == pytest.approx((0.5, 0.75), abs=1e-3)


def test_a_bump_that_laps_a_periodic_domain_is_followed():
    def bump(x, t):
        return np.exp(3 * np.cos(x + 50 * t))

    transport = Equation(
        domain={"t": (0, 1), "x": (0, 2 * np.pi)},
        residual=lambda u_t, u_x: u_t / 50 - u_x,
        conditions=[Initial(u=bump), Periodic("x")],
        exact=bump,
    )
    problem = problems.get(transport, **SMALL)
    assert problem.errors(problems.train(problem, iterations=800).x)["u"] < 1e-4


def test_only_initial_value_problems_march(heat):
    horizons = problems.train(heat).history["horizon"]
    assert horizons[0] == marching.FIRST_HORIZON and horizons[-1] == 1
    assert (np.diff(horizons) >= 0).all()
    assert problems.train(heat, iterations=0, redraw=200).history["horizon"][0] == 1
    for later in Data(x=0.5, t=0.9, u=0.4), Dirichlet("t", side="upper", u=0):
        equation = replace(heat.equation, conditions=[*heat.equation.conditions, later])
        assert problems.train(problems.get(equation), iterations=0).history["horizon"][0] == 1


@pytest.mark.parametrize("last_step", [301, 400])
def test_a_run_that_diverges_goes_back_and_returns_nothing_worse(heat, monkeypatch, last_step):
    before, step = heat.errors(problems.train(heat, iterations=300).x)["u"], trainer.Trainer.step

    def step_with_a_jump(self):
        stop, state = step(self), self.state
        if state.nit == 301:
            self._quasi_newton.carry_over(state.optimizer, 30 * state.optimizer.point.x)
            self.state = state._replace(optimizer=self._quasi_newton.state)
        return stop

    monkeypatch.setattr(trainer.Trainer, "step", step_with_a_jump)
    result = problems.train(heat, iterations=last_step)
    assert heat.errors(result.x)["u"] < 3 * before
    assert (result.history["error u"][-1] < 3 * before) == (last_step == 400)


@pytest.mark.parametrize("iterations", [40, 150, 400, 1500])
@pytest.mark.parametrize("name", ["helmholtz", "kovasznay", "kdv"])
def test_the_estimate_and_the_verdict_follow_the_true_error(name, iterations):
    problem = problems.get(name, layers=2, width=16, points=500)
    result = problems.train(problem, iterations=iterations)
    error, estimate = max(problem.errors(result.x).values()), max(result.estimated_errors.values())
    assert min(error, 1) / 10 < min(estimate, 1) < 10 * error
    assert result.success == (estimate <= 1e-3)
    assert ("budget" in result.message) != result.success


@pytest.mark.parametrize(("doubling", "count"), [(0, 200), (100, 400), (1, 3200)])
def test_points_can_grow_in_number(heat, tmp_path, doubling, count):
    problems.train(
        heat, checkpoint=tmp_path / "run.npz", iterations=101, redraw=50, doubling=doubling
    )
    with np.load(tmp_path / "run.npz") as saved:
        assert len(saved["training.points.residual"]) == count


def test_a_budget_of_evaluations_ends_the_run(heat):
    result = problems.train(heat, evaluations=100)
    assert result.evaluations == 100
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
