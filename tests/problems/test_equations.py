"""The shipped equations, and what a problem offers."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import autograd
import autograd.numpy as anp
import joblib
import numpy as np
import pytest
from scipy.integrate import quad, solve_ivp

import problems
from problems import accuracy
from problems.equations import allen_cahn
from problems.equations.burgers import VISCOSITY, cole_hopf
from problems.statement.names import components

SMALL = {"layers": 2, "width": 6, "points": 100, "initial_points": 20, "boundary_points": 40}


def shaken(problem):
    return problem.x0 + 0.1 * np.random.default_rng(0).normal(size=problem.x0.size)


def values_by_nested_autograd(equation, solution, points, needs):
    """The names' values when the fields are solution(*columns)."""
    values = dict(zip(equation.coordinates, points.T, strict=True))
    for name in set(needs) - set(values):
        field, order = equation.names.derivative(name)

        def function(*columns, field=field):
            return solution(*columns)[field]

        for axis in np.repeat(range(len(order)), order):
            function = autograd.elementwise_grad(function, int(axis))
        values[name] = function(*points.T)
    return values


@pytest.mark.parametrize("name", sorted(set(problems.NAMES) - {"allen-cahn", "breather"}))
def test_the_exact_solution_meets_the_equation_and_its_conditions(name):
    problem = problems.get(name, conditions="penalty", **SMALL)
    equation = problem.equation
    for term in equation.terms:
        values = values_by_nested_autograd(
            equation,
            lambda *c: components(equation.exact(*c)),
            problem.points[term.name],
            term.needs,
        )
        assert np.abs(term.misfits(values)).max() < 1e-11, term.name


@pytest.mark.parametrize("name", ["nls", "cbs", "kp", "burgers", "kdv", "wave", "kovasznay"])
def test_the_loss_and_gradient_equal_nested_autograd(name):
    problem = problems.get(name, conditions="penalty", **SMALL | {"layers": 1})

    def loss(x):
        def solution(*columns):
            hidden, bias, output, offset = problem.network.split(x)
            inputs = anp.array(problem.network.features(columns))
            return (
                anp.dot(output, anp.tanh(anp.dot(hidden, inputs) + bias[:, None])) + offset[:, None]
            )

        total = 0
        for term in problem.terms:
            points = problem.points[term.name]
            values = values_by_nested_autograd(problem.equation, solution, points, term.needs)
            total += sum(anp.mean(misfit**2) for misfit in term.misfits(values))
        return total

    x = shaken(problem)
    expected = np.hstack(autograd.value_and_grad(loss)(x))
    np.testing.assert_allclose(
        np.hstack(problem.value_and_grad(x)), expected, rtol=1e-11, atol=1e-13
    )


@pytest.mark.parametrize(
    "x, t", [(0.001, 0.5), (-0.004, 1.0), (0.02, 0.33), (0.7, 0.9), (0.3, 0.01)]
)
def test_cole_hopf_agrees_with_adaptive_quadrature(x, t):
    def weight(y):
        return np.exp(
            -np.cos(np.pi * y) / (2 * np.pi * VISCOSITY) - (x - y) ** 2 / (4 * VISCOSITY * t)
        )

    options = {
        "points": np.linspace(x - 1.9, x + 1.9, 39),
        "epsabs": 0,
        "epsrel": 1e-12,
        "limit": 200,
    }
    above = quad(lambda y: -np.sin(np.pi * y) * weight(y), x - 2, x + 2, **options)[0]
    assert cole_hopf(x, t) == pytest.approx(
        above / quad(weight, x - 2, x + 2, **options)[0], abs=1e-12
    )


@pytest.mark.parametrize("name", ["nls", "cbs", "kp", "burgers", "wave", "helmholtz", "kovasznay"])
def test_trial_solutions_hold_their_conditions_for_any_network(name):
    problem = problems.get(name, conditions="trial", **SMALL)
    faces = problems.get(name, conditions="penalty", **SMALL).points
    x = shaken(problem)
    assert list(problem.loss_parts(x)) == ["residual"]
    for term in problem.equation.terms[1:]:
        values = problem.model.values(x, faces[term.name], term.needs)
        assert np.abs(term.misfits(values)).max() < 1e-13, term.name
    inside = faces["residual"]
    assert (problem.predict(x, inside) != problem.predict(problem.x0, inside)).all()


def test_the_allen_cahn_reference_has_converged():
    equation = problems.load("allen-cahn")
    assert np.linalg.norm(allen_cahn.spectral(2048) - equation.exact) < 2e-8 * np.linalg.norm(
        equation.exact
    )
    # Away from the fronts diffusion hardly acts, and u follows u_t = 5u - 5u³.
    start, growth = equation.exact[384 + 64, 0], np.exp(10 * equation.axes[1])
    reaction = start * np.sqrt(growth / (1 + start**2 * (growth - 1)))
    np.testing.assert_allclose(equation.exact[384 + 64], reaction, atol=1e-3)


def test_the_breather_equals_the_periodic_spectral_solution():
    x, times = np.linspace(-15, 15, 512, endpoint=False), np.linspace(0, np.pi / 2, 9)
    k = 2 * np.pi * np.fft.fftfreq(512, 30 / 512)

    def rate(t, q):
        return 1j * (abs(q) ** 2 * q - np.fft.ifft(k**2 / 2 * np.fft.fft(q)))

    start = 2 / np.cosh(x) + 0j
    found = solve_ivp(rate, times[[0, -1]], start, "DOP853", times, rtol=1e-10, atol=1e-10).y
    exact = problems.load("breather").exact(x[:, None], times)
    assert np.linalg.norm(found - exact) < 1e-6 * np.linalg.norm(exact)


@pytest.mark.parametrize("conditions", ["penalty", "trial"])
def test_the_solution_inside_the_domain_does_not_enter_the_loss(conditions):
    equation = problems.load("cbs")

    def spoiled(x, y, t):
        return equation.exact(x, y, t) + (x**2 - 25) * (y**2 - 25) * t

    given = [problems.Initial(u=spoiled), *(problems.Dirichlet(c, u=spoiled) for c in "xy")]
    other = replace(equation, conditions=given, exact=None)
    first, second = (problems.get(e, conditions=conditions, **SMALL) for e in (equation, other))
    x = shaken(first)
    expected = np.hstack(first.value_and_grad(x))
    np.testing.assert_allclose(
        np.hstack(second.value_and_grad(x)), expected, rtol=1e-12, atol=1e-15
    )


def test_slopes_start_neutral_and_their_recovery_is_reported_apart():
    plain = problems.get("nls", **SMALL)
    problem = problems.get("nls", slopes=True, slope_weight=0.25, **SMALL)
    parts = problem.loss_parts(problem.x0)
    assert parts.pop("slope recovery") == pytest.approx(0.25 * np.exp(-0.1))
    assert parts == pytest.approx(plain.loss_parts(plain.x0))
    x = shaken(problem)
    assert sum(problem.loss_parts(x).values()) == pytest.approx(problem.value_and_grad(x)[0])


def test_points_are_a_latin_hypercube_of_the_sizes_asked_for():
    points = problems.get("nls", conditions="penalty", **SMALL).points
    assert {name: len(p) for name, p in points.items()} == {
        "residual": 100,
        "initial": 20,
        "dirichlet x": 40,
    }
    slabs = np.floor((points["residual"] + [np.pi, 1.5]) / [2 * np.pi, 3] * 100)
    np.testing.assert_array_equal(np.sort(slabs.T), [range(100)] * 2)
    assert set(points["initial"][:, 1]) == {-1.5}
    assert set(points["dirichlet x"][:, 0]) == {-np.pi, np.pi}


@pytest.mark.parametrize("conditions", ["penalty", "trial"])
def test_other_points_give_another_problem_and_compile_nothing(conditions, monkeypatch):
    problem = problems.get("nls", conditions=conditions, **SMALL)
    x = shaken(problem)
    before, points = problem.value_and_grad(x)[0], problem.sample(333, 5)
    sizes = problem.residual_size(x, points)
    monkeypatch.setattr("llvmlite.binding.create_mcjit_compiler", None)
    assert problem.with_points(points).loss_parts(x)["residual"] == pytest.approx(np.mean(sizes**2))
    fresh = problem.redrawn(0)
    assert all((fresh.points[name] != old).any() for name, old in problem.points.items())
    assert fresh.value_and_grad(x)[0] != before == problem.value_and_grad(x)[0]
    np.testing.assert_array_equal(problem.redrawn(0, points).points["residual"], points)


def test_settings_are_plain_data_that_rebuild_the_problem():
    problem = problems.get(
        "NLS", layers=np.int64(2), width=6.0, points=100, activation="Sine", seed=3
    )
    again = problems.get(**json.loads(json.dumps(problem.settings)))
    assert again.value_and_grad(again.x0)[0] == problem.value_and_grad(problem.x0)[0]
    assert (problems.get(**problem.settings | {"seed": 4}).x0 != problem.x0).any()


def test_streamed_errors_equal_the_plain_formula(monkeypatch):
    monkeypatch.setattr(accuracy, "CHUNK", 1000)
    problem = problems.get(replace(problems.load("nls"), grid=(150, 70)), **SMALL)
    axes = np.meshgrid(np.linspace(-np.pi, np.pi, 150), np.linspace(-1.5, 1.5, 70))
    points = np.column_stack([axis.ravel() for axis in axes])
    x, t = points.T
    exact = (1 - 4 * (1 + 2j * t) / (4 * (x**2 + t**2) + 1)) * np.exp(1j * t)
    found = problem.predict(problem.x0, points) @ [1, 1j]
    expected = {
        name: np.linalg.norm(part(found) - part(exact)) / np.linalg.norm(part(exact))
        for name, part in [("u", np.real), ("v", np.imag), ("modulus", abs)]
    }
    assert problem.errors(problem.x0) == pytest.approx(expected, rel=1e-12)
    assert problem.errors(problem.x0, coarse=True) == pytest.approx(expected, rel=0.05)


def test_threads_that_share_a_problem_get_identical_results():
    problem = problems.get("nls", layers=4, width=20, points=2000)
    with ThreadPoolExecutor(3) as pool:
        results = [np.hstack(r) for r in pool.map(problem.value_and_grad, [problem.x0] * 12)]
    assert all(np.array_equal(result, results[0]) for result in results)


def test_a_problem_goes_to_a_worker_process():
    problem = problems.get("nls", **SMALL).redrawn(1)
    [found] = joblib.Parallel(2)([joblib.delayed(problem.value_and_grad)(problem.x0)])
    np.testing.assert_array_equal(np.hstack(found), np.hstack(problem.value_and_grad(problem.x0)))


def test_input_as_people_give_it():
    problem = problems.get("nls", **SMALL)
    x = problem.x0.astype(np.float32).astype(float)
    frozen = x.copy()
    frozen.flags.writeable = False
    for same in [x.astype(np.float32), list(x), np.repeat(x, 2)[::2], frozen]:
        assert problem.value_and_grad(same)[0] == problem.value_and_grad(x)[0]
    expected = problem.predict(x, np.array([[1.0, 0.0]]))
    assert expected.shape == (1, 2)
    np.testing.assert_array_equal(problem.predict(x, [1, 0]), expected)
    assert problem.predict(x, np.empty((0, 2))).shape == (0, 2)
    assert np.isnan(problem.value_and_grad(x * np.nan)[0])
    with pytest.raises(ValueError, match="x has shape"):
        problem.value_and_grad(x[1:])
    with pytest.raises(ValueError, match="columns x, t"):
        problem.predict(x, np.zeros((5, 3)))


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"depth": 3}, "no setting 'depth'"),
        ({"layers": 0}, "layers must be a whole number"),
        ({"points": 2.5}, "points must be a whole number"),
        ({"slope_weight": np.nan}, "slope_weight must be"),
        ({"activation": "relu"}, "one of .'tanh', 'sine'"),
        ({"width": 10**6}, "too large"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        problems.get("nls", **settings)
