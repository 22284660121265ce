import autograd.numpy as anp
import numpy as np
import pytest
from autograd import value_and_grad
from numpy.testing import assert_allclose

import qnopt
from qnopt.linesearch.line import Line
from qnopt.linesearch.searches import Search
from qnopt.objective.counted import Objective


def wiggly(a, beta=0.01):
    corner = abs(a - 1) if abs(a - 1) >= beta else (a - 1) ** 2 / (2 * beta) + beta / 2
    return corner + 2 * (1 - beta) * anp.sin(39 * np.pi * a / 2) / (39 * np.pi)


def yanai(u, v):
    first, second = np.hypot(1, u) - u, np.hypot(1, v) - v
    return lambda a: first * anp.sqrt((1 - a) ** 2 + v**2) + second * anp.sqrt(a**2 + u**2)


# The six functions of Moré and Thuente (1994), with their c1 and c2.
FUNCTIONS = [
    (lambda a: -a / (a**2 + 2), 1e-3, 0.1),
    (lambda a: (a + 0.004) ** 5 - 2 * (a + 0.004) ** 4, 0.1, 0.1),
    (wiggly, 0.1, 0.1),
    (yanai(0.001, 0.001), 1e-3, 1e-3),
    (yanai(0.01, 0.001), 1e-3, 1e-3),
    (yanai(0.001, 0.01), 1e-3, 1e-3),
]


@pytest.mark.parametrize("function, c1, c2", FUNCTIONS)
@pytest.mark.parametrize("first", [1e-3, 1e-1, 1e1, 1e3])
def test_more_and_thuentes_functions(function, c1, c2, first):
    objective = Objective(value_and_grad(lambda x: function(x[0])))
    start = objective(np.zeros(1))
    trial = Search(c1=c1, c2=c2)(Line(objective, start, np.ones(1), None, 0.0), first)
    assert trial.point.f <= start.f + c1 * trial.step * start.g[0]
    assert abs(trial.point.g[0]) <= c2 * abs(start.g[0])
    assert objective.budget.nfev <= 18


@pytest.mark.parametrize("search", ["strong-wolfe", "wolfe", "exact"])
def test_every_step_meets_its_conditions_and_no_point_repeats(method, search, banana, recorded):
    function = recorded(banana)
    options = {"line_search": search, "return_all": True, "c1": 0.01, "c2": 0.6}
    result = qnopt.minimize(function, [-2, 1, 7], jac=True, method=method, options=options)
    assert result.success
    assert result.nfev == len(function.points) == len({x.tobytes() for x in function.points})
    for x, x_next in zip(result.allvecs, result.allvecs[1:], strict=False):
        (f, g), (f_next, g_next), s = banana(x), banana(x_next), x_next - x
        if f < 1e-12:  # From here the rounding of x blurs the slopes.
            break
        if search == "exact":
            assert abs(g_next @ s) <= 1e-5 * abs(g @ s)
            continue
        assert f_next <= f + 0.01 * g @ s
        assert g_next @ s >= 0.6 * g @ s
        assert search == "wolfe" or g_next @ s <= -0.6 * g @ s


@pytest.mark.parametrize("source", [None, "hess", "hessp"])
@pytest.mark.parametrize("n", [1, 3, 9])
def test_exact_bfgs_ends_a_quadratic_in_n_steps(n, source):
    rng = np.random.default_rng(n)
    root, b = rng.standard_normal((3 * n, n)), rng.standard_normal(n)
    Q = root.T @ root
    hessian = {"hess": {"hess": lambda x: Q}, "hessp": {"hessp": lambda x, p: Q @ p}, None: {}}
    result = qnopt.minimize(
        lambda x: (x @ Q @ x / 2 - b @ x, Q @ x - b),
        np.zeros(n),
        jac=True,
        method="bfgs",
        options={"line_search": "exact", "gtol": 1e-8},
        **hessian[source],
    )
    assert result.success and result.nit == n
    assert source is None or result.nfev == n + 1
    assert_allclose(result.hess_inv, np.linalg.inv(Q), atol=1e-6)


@pytest.mark.parametrize("search", ["strong-wolfe", "wolfe", "exact"])
@pytest.mark.parametrize("outside", [(np.nan, np.nan), (np.inf, 0), (-np.inf, 0), (0.0, np.nan)])
def test_a_trial_that_is_not_finite_was_too_long(search, outside):
    def function(x):
        return (np.cosh(50 * x[0]), 50 * np.sinh(50 * x)) if abs(x[0]) < 0.03 else outside

    result = qnopt.minimize(function, [0.02], jac=True, options={"line_search": search})
    assert result.success and abs(result.x[0]) < 1e-8
