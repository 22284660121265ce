"""A user's own equation."""

import runpy
from dataclasses import replace
from pathlib import Path

import autograd
import autograd.numpy as np
import numpy
import pytest
import scipy.special

import problems
import qnopt
from problems import Data, Dirichlet, Equation, Initial, Neumann, Periodic
from problems.loss import SlowLossWarning

pytestmark = pytest.mark.filterwarnings("error::problems.loss.SlowLossWarning")
EXAMPLES = Path(__file__).parents[2] / "examples"
SMALL = {"layers": 2, "width": 8, "points": 200, "initial_points": 40, "boundary_points": 40}


def heat(settings=(), **changes):
    equation = {
        "domain": {"x": (0, 1), "t": (0, 1)},
        "residual": lambda u_t, u_xx: u_t - 0.1 * u_xx,
        "conditions": [Initial(u=lambda x: np.sin(np.pi * x)), Dirichlet("x", u=0)],
    }
    return problems.get(Equation(**equation | changes), **SMALL | dict(settings))


def solved(problem, iterations=600):
    options = {"maxiter": iterations}
    return qnopt.minimize(problem.value_and_grad, problem.x0, jac=True, options=options).x


SOLVABLE = {
    "an ordinary equation with a Robin end": Equation(
        domain={"r": (0, 2)},
        residual=lambda u, u_rr: u_rr - u,
        conditions=[Dirichlet("r", side="lower", u=1), Neumann("r", "upper", u_r=lambda u: -u)],
        exact=lambda r: np.exp(-r),
    ),
    "a periodic wave with a starting speed": Equation(
        domain={"t": (0, 1), "x": (0, 2 * np.pi)},
        residual=lambda u_tt, u_xx: u_tt - u_xx,
        conditions=[Initial(u=lambda x: np.sin(x), u_t=lambda x: -np.cos(x)), Periodic("x")],
        exact=lambda x, t: np.sin(x - t),
    ),
    "insulated ends": Equation(
        domain={"x": (0, np.pi), "t": (0, 1)},
        residual=lambda u_t, u_xx: u_t - u_xx,
        conditions=[Initial(u=lambda x: np.cos(x)), Neumann("x", u_x=0)],
        exact=lambda x, t: np.exp(-t) * np.cos(x),
    ),
    "a clamped beam": Equation(
        domain={"x": (0, 3)},
        fields="w",
        residual=lambda w_xxxx, w: w_xxxx - w,
        conditions=[Dirichlet("x", w=lambda x: np.sin(x)), Neumann("x", w_x=lambda x: np.cos(x))],
        exact=lambda x: np.sin(x),
    ),
    "a system": Equation(
        domain={"t": (0, 3)},
        fields=["pos", "vel"],
        residual=lambda pos, vel, pos_t, vel_t: np.array([pos_t - vel, vel_t + pos]),
        conditions=Initial(pos=1, vel=0),
        exact=lambda t: (np.cos(t), -np.sin(t)),
    ),
    "four coordinates": Equation(
        domain={"x1": (0, 1), "x2": (0, 1), "x3": (0, 1), "t": (0, 1)},
        residual=lambda u_t, u_x1x1, u_x2_x2, u_x3x3: 3 * u_t - u_x1x1 - u_x2_x2 - u_x3x3,
        conditions=[
            Initial(u=(decay := lambda x1, x2, x3, t: np.exp(-t) * np.sin(x1 + x2 + x3))),
            *(Dirichlet(name, u=decay) for name in ["x1", "x2", "x3"]),
        ],
        exact=decay,
        grid=(6, 6, 6, 6),
    ),
}


@pytest.mark.parametrize("conditions", ["penalty", "trial"])
@pytest.mark.parametrize("case", SOLVABLE)
def test_equations_of_every_kind_are_solved(case, conditions):
    problem = problems.get(SOLVABLE[case], conditions=conditions, **SMALL)
    assert max(problem.errors(solved(problem)).values()) < 1e-3


def test_a_sine_network_solves_too():
    problem = problems.get(SOLVABLE["insulated ends"], activation="sine", **SMALL)
    assert problem.errors(solved(problem))["u"] < 1e-4


def test_a_trial_solution_keeps_as_penalties_what_it_cannot_hold():
    def parts(case):
        problem = problems.get(SOLVABLE[case], conditions="trial", **SMALL)
        return list(problem.loss_parts(problem.x0))

    assert parts("insulated ends") == ["residual", "neumann x"]
    assert parts("an ordinary equation with a Robin end") == ["residual", "neumann r upper"]
    assert parts("a clamped beam") == parts("a periodic wave with a starting speed") == ["residual"]


@pytest.mark.parametrize("conditions", [None, "trial"])
def test_a_periodic_solution_repeats_with_all_its_derivatives(conditions):
    equation = SOLVABLE["a periodic wave with a starting speed"]
    problem = problems.get(equation, conditions=conditions, **SMALL)
    assert "periodic x" not in problem.points
    ends = [[0.4, 0], [0.4, 2 * np.pi]]
    left, right = problem.evaluate(problem.x0, ends, "u", "u_x", "u_xxx")
    assert left == pytest.approx(right, abs=1e-13)


def test_any_numpy_code_on_the_coordinates_stays_on_the_fast_path():
    def residual(x, t, u, u_t, scale=2.0):
        source = scipy.special.j0(x) + np.interp(t, [0, 1], [1, 3])
        source[x > 0.5] = 0
        return u_t + scale * np.sin(u) - source

    problem = heat(residual=residual)
    sizes = problem.residual_size(problem.x0, problem.points["residual"])
    assert problem.loss_parts(problem.x0)["residual"] == pytest.approx(np.mean(sizes**2))


@pytest.mark.parametrize(
    "residual",
    [
        lambda u, u_t, k: u_t - k * np.mean(u),
        lambda u, u_t, k: u_t - k * np.mean(np.array(u)),
        lambda u, u_t, k: u_t + np.real(np.sin((1 + 1j) * k * u)),
    ],
)
def test_what_cannot_be_traced_goes_through_autograd_with_a_warning(residual):
    with pytest.warns(SlowLossWarning, match="'residual' runs through autograd"):
        problem = heat(residual=residual, unknowns={"k": 0.5})
    value, gradient = problem.value_and_grad(problem.x0)
    step = 1e-6 * np.random.default_rng(0).normal(size=len(gradient))
    ahead, behind = (problem.value_and_grad(problem.x0 + s)[0] for s in (step, -step))
    assert gradient @ step == pytest.approx((ahead - behind) / 2, rel=1e-7)
    assert sum(problem.loss_parts(problem.x0).values()) == pytest.approx(value)


def test_a_complex_residual_is_compiled_and_equals_its_real_form():
    def residual(x, t, u, v, u_t, v_t, u_xx, v_xx):
        potential = (4 * (x**2 - t**2) - 1) / (x**2 + t**2 + 0.25) ** 2 - 2
        q, phase = u + 1j * v, np.exp(1j * u * x)
        q_t = np.conj(u_t - 1j * v_t) * phase**2 / phase / phase
        return 1j * q_t + (u_xx + 1j * v_xx) / 2 - (potential + abs(q) ** 2) * q

    real = problems.get("nls", **SMALL)
    problem = problems.get(replace(real.equation, residual=residual), **SMALL)
    expected = np.hstack(real.value_and_grad(real.x0))
    assert np.hstack(problem.value_and_grad(real.x0)) == pytest.approx(expected, abs=1e-12)


def test_a_loss_written_on_the_primitive_equals_the_fused_one():
    problem = heat({"conditions": "trial", "slopes": True, "slope_weight": 0})

    def loss(x):
        u_t, u_xx = problem.evaluate(x, problem.points["residual"], "u_t", "u_xx").T
        return np.mean((u_t - 0.1 * u_xx) ** 2)

    expected = np.hstack(problem.value_and_grad(problem.x0))
    assert np.hstack(autograd.value_and_grad(loss)(problem.x0)) == pytest.approx(
        expected, abs=1e-13
    )


def test_weights_scale_their_terms_and_columns_of_data_count_as_rows():
    x = np.linspace(0, 1, 5)
    problem = heat(
        conditions=[Data(x=x, t=0.5, u=x), Data(x=x[:, None], t=0.5, u=list(x), weight=3)]
    )
    misfit = problem.predict(problem.x0, np.column_stack([x, [0.5] * 5]))[:, 0] - x
    _, first, second = problem.loss_parts(problem.x0).values()
    assert (first, second) == pytest.approx((np.mean(misfit**2), 3 * np.mean(misfit**2)))


def test_redrawing_keeps_the_measurements_with_their_points():
    problem = heat(conditions=[Data(x=[0.1, 0.2], t=[0.3, 0.4], u=[1, 2])])
    assert (
        problem.redrawn(1).loss_parts(problem.x0)["data"] == problem.loss_parts(problem.x0)["data"]
    )


@pytest.mark.parametrize(
    "points, message",
    [
        ({"data": [[0.5, 0.5]]}, "belong to its measurements"),
        ({"periodic x": [[0, 0.1], [1, 0.2]]}, "the one opposite"),
        ({"residual": [[np.nan, 0]]}, "finite"),
        ({"inside": [[0, 0]]}, "no term 'inside'"),
    ],
)
def test_points_that_make_no_sense_are_refused(points, message):
    with pytest.raises(ValueError, match=message):
        conditions = [Data(x=0.1, t=0.3, u=1), Periodic("x")]
        heat({"conditions": "penalty"}, conditions=conditions).with_points(points)


MISTAKES = {
    r"unknown derivative 'u_y'": {"residual": lambda u_t, u_y: u_t - u_y},
    r"unknown name 'nu'": {"residual": lambda u_t, nu: u_t - nu},
    r"u_xxxxx is of order 5": {"residual": lambda u_xxxxx: u_xxxxx},
    r"asks for no field": {"residual": lambda x: x},
    r"'residual' has the wrong shape \(\)": {"residual": lambda u: np.sum(u)},
    r"'residual' has the wrong shape \(200, 200\)": {"residual": lambda u, x: u[:, None] - x},
    r"component 2\) has the wrong shape \(199,\)": {"residual": lambda u: (u, u[1:])},
    r"'residual' returns None": {"residual": lambda u: None},
    r"'residual' is NaN .* first at x = 0\.[0-4]": {"residual": lambda u, x: u * np.log(x - 0.5)},
    r"'initial' is infinite": {"conditions": [Initial(u=lambda t: 1 / t)]},
    r"u in 'initial' has the wrong shape": {"conditions": [Initial(u=lambda x: x[:, None])]},
    r"u in Initial must name its arguments": {"conditions": [Initial(u=np.sin)]},
    r"Initial asks for the unknown name 'v'": {"conditions": [Initial(v=0)]},
    r"Dirichlet needs a coordinate 'y'": {"conditions": [Dirichlet("y", u=0)]},
    r"Neumann takes derivatives: write u_x": {"conditions": [Neumann("x", u=0)]},
    r"Data has 2 values of u for 3 points": {"conditions": [Data(x=[0, 1, 1], t=0, u=[1, 2])]},
    r"Data has a NaN": {"conditions": [Data(x=0, t=0, u=np.nan)]},
    r"Data lacks the coordinate t": {"conditions": [Data(x=0, u=1)]},
    r"Data has 1 of 2 points outside .* t = 30": {"conditions": [Data(x=0, t=[1, 30], u=1)]},
    r"Data has only masked": {"conditions": [Data(x=0, t=0, u=numpy.ma.masked_all(2))]},
    r"exact is complex, but .* leave u real": {"exact": lambda x: np.exp(1j * x)},
    r"u is declared real": {"fields": {"u": float}, "conditions": [Initial(u=1j)]},
    r"grid needs a count or values for each of x, t": {"grid": {"x": 5, "y": 5}},
    r"values of x outside the domain": {"grid": {"x": [0, 2], "t": 5}},
    r"exact has the shape \(4, 4\)": {"grid": (4, 5), "exact": np.ones((4, 4))},
    r"exact has a masked, NaN": {"exact": np.full((4, 4), np.nan)},
    r"x needs finite bounds": {"domain": {"x": (1, 0), "t": (0, 1)}},
    r"5 coordinates": {"domain": dict.fromkeys("xyzwt", (0, 1))},
    r"nothing asks for the unknown k": {"unknowns": {"k": 1}},
    r"'x' is used twice": {"fields": ["u", "x"]},
    r"exact has the wrong shape": {"exact": lambda x: (x, x)},
    r"exact asks for u": {"exact": lambda u: u},
    r"conditions disagree": {
        "conditions": [Initial(u=1), Dirichlet("x", u=0)],
        "settings": {"conditions": "trial"},
    },
    r"not a smooth real formula": {
        "conditions": [Initial(u=lambda x: abs(x - 0.5))],
        "settings": {"conditions": "trial"},
    },
    r"must differentiate u in 'initial'": {
        "conditions": [Initial(u=lambda x: scipy.special.j0(x))],
        "settings": {"conditions": "trial"},
    },
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_gets_an_error_that_names_it(message):
    with pytest.raises(ValueError, match=message):
        heat(**MISTAKES[message])


def test_a_nan_at_redrawn_points_is_named_too():
    problem = heat(residual=lambda x, u_t: u_t * np.sqrt(x))
    with pytest.raises(ValueError, match="'residual' is NaN .* x = -1, t = 0.5"):
        problem.with_points([[0.5, 0.5], [-1, 0.5]])


def test_settings_do_not_pass_a_changed_equation_off_as_the_shipped_one():
    problem = problems.get(replace(problems.load("burgers"), residual=lambda u_t: u_t), **SMALL)
    with pytest.raises(ValueError, match="<burgers>"):
        problems.get(**problem.settings)


def test_a_file_is_loaded_however_it_was_saved(tmp_path):
    (tmp_path / "beside_my_decay.py").write_text("RATE = 2")
    lines = [
        "import problems, beside_my_decay  # λ",
        "decay = problems.Equation(domain={'t': [0, 1]}, conditions=[problems.Initial(u=1)],",
        "    residual=lambda u, u_t: u_t + beside_my_decay.RATE * u)",
        "assert __name__ != '__main__'",
    ]
    path = tmp_path / "my decay.py"
    path.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    problem = problems.get(path, **SMALL)
    assert (problem.name, problem.errors(problem.x0)) == ("my decay", {})
    again = problems.get(**problem.settings)
    assert again.value_and_grad(again.x0)[0] == problem.value_and_grad(problem.x0)[0]


@pytest.mark.parametrize(
    ("text", "words"), [("x = (", "SyntaxError.*line 2"), ("1 / 0", "line 2, raised ZeroDivision")]
)
def test_an_error_in_a_file_names_its_line(tmp_path, text, words):
    (tmp_path / "bad.py").write_text(f"import problems\n{text}")
    with pytest.raises(ValueError, match=words):
        problems.get(tmp_path / "bad.py")


def test_a_wrong_name_or_file_is_explained(tmp_path):
    (tmp_path / "empty.py").touch()
    with pytest.raises(ValueError, match="defines 0 equations"):
        problems.get(tmp_path / "empty.py")
    with pytest.raises(FileNotFoundError, match="absent.py"):
        problems.get(tmp_path / "absent.py")
    with pytest.raises(ValueError, match="nls, cbs, kp, burgers"):
        problems.get("kvd")


def printed_by(example, capsys):
    runpy.run_path(str(EXAMPLES / example), run_name="__main__")
    lines = (line.split(": ") for line in capsys.readouterr().out.splitlines())
    return {name: float(value) for name, value in lines}


def test_the_example_of_a_new_pde(capsys):
    assert printed_by("fisher_kpp.py", capsys)["relative error"] < 1e-6


def test_the_example_of_an_inverse_problem(capsys):
    expected = {"speed": 0.7, "diffusivity": 0.05}
    assert printed_by("inverse_transport.py", capsys) == pytest.approx(expected, abs=5e-4)
