"""The compiled kernels against plain formulas."""

import os
import subprocess
import sys
from itertools import pairwise

import autograd
import autograd.numpy as anp
import numpy as np
import pytest

import problems
from problems import loss
from problems.compiler import graph
from problems.compiler.columns import Columns, fewest_columns
from problems.compiler.plan import Batch, Plan, data_row, tiled
from problems.compiler.pointwise import compile_stores
from problems.network.perceptron import Network

RNG = np.random.default_rng


def plain_network(network, parameters, *columns):
    values = []
    for axis, (column, (low, high)) in enumerate(zip(columns, network.bounds, strict=True)):
        scaled = 2 * (column - low) / (high - low) - 1
        periodic = [anp.cos(np.pi * scaled), anp.sin(np.pi * scaled)]
        values += periodic if axis in network.periodic else [scaled]
    values, start = anp.array(values), 0
    slopes = parameters[network.weight_count :]
    for layer, (m, n) in enumerate(pairwise(network.sizes)):
        matrix = parameters[start : start + m * n].reshape(n, m)
        values = anp.dot(matrix, values) + parameters[start + m * n : start + m * n + n, None]
        start += m * n + n
        if layer < network.layers:
            if network.slopes:
                values = 10 * slopes[layer * n : (layer + 1) * n, None] * values
            values = anp.tanh(values) if network.activation == "tanh" else anp.sin(values)
    return values


def nested_derivatives(network, parameters, points, orders):
    def one(output, order):
        def function(*columns):
            return plain_network(network, parameters, *columns)[output]

        for axis in np.repeat(range(len(order)), order):
            function = autograd.elementwise_grad(function, int(axis))
        return function(*points.T)

    return anp.array([[one(o, order) for order in orders] for o in range(network.outputs)])


NETWORKS = {
    "one input": ([(4,), (1,)], 1, {"outputs": 1, "layers": 1, "width": 1}),
    "odd sizes": ([(0, 0), (2, 0), (0, 1)], 77, {"outputs": 2, "layers": 3, "width": 11}),
    "sine": ([(4, 0), (2, 2)], 33, {"outputs": 1, "layers": 2, "width": 7, "activation": "sine"}),
    "slopes": ([(3, 1, 0), (1, 0, 1)], 32, {"outputs": 1, "layers": 2, "width": 5, "slopes": True}),
    "four inputs": ([(1, 1, 1, 1), (0, 0, 0, 2)], 9, {"outputs": 3, "layers": 2, "width": 2}),
    "periodic": ([(3, 0)], 40, {"outputs": 1, "layers": 2, "width": 6, "periodic": frozenset({0})}),
    "threads": ([(2, 0), (2, 0)], 1500, {"outputs": 1, "layers": 4, "width": 23}),
}


@pytest.mark.parametrize("case", NETWORKS)
def test_derivatives_and_gradients_equal_nested_autograd(case):
    orders, count, shape = NETWORKS[case]
    bounds = ((-1.0, 2.0), (0.0, 1.5), (-3.0, 3.0), (1.0, 2.0))[: len(orders[0])]
    network, rng = Network(bounds, **shape), RNG(0)
    parameters = network.initial(rng) + 0.05 * rng.normal(size=network.size)
    points = rng.uniform(*np.transpose(bounds), (count, len(bounds)))
    pull_back, found = autograd.make_vjp(network.derivatives)(parameters, points, orders)
    plain_pull_back, expected = autograd.make_vjp(nested_derivatives, 1)(
        network, parameters, points, orders
    )
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-13 * abs(expected).max())
    adjoints = rng.normal(size=found.shape)
    gradient = plain_pull_back(adjoints)
    np.testing.assert_allclose(
        pull_back(adjoints), gradient, rtol=0, atol=1e-13 * abs(gradient).max()
    )


def compiled(formulas, *rows):
    """Run formulas of data_row(0), data_row(1), ... as the head of a tiny network."""
    network = Network(((0.0, 1.0),), 1, 1, 1)
    head = compile_stores({data_row(len(rows) + i): f for i, f in enumerate(formulas)})
    data = tiled(rows, blank=len(formulas))
    plan = Plan(network.layout, [Batch(Columns(((0,),)), data, head)])
    plan.run(np.zeros(network.size), np.zeros((1, 1, 1)), False)
    results = plan.data.reshape(data.shape)[:, len(rows) :].transpose(1, 0, 2)
    return results.reshape(len(formulas), -1)[:, : len(rows[0])]


@pytest.mark.parametrize("function", [np.tanh, np.sin, np.cos])
def test_activations_are_good_to_four_units_in_the_last_place(function):
    sizes = np.concatenate(
        [np.geomspace(1e-300, 1e300, 5000), RNG(0).uniform(0, 25, 100_000), RNG(1).random(100_000)]
    )
    x = np.concatenate([sizes, -sizes, np.pi / 2 * np.arange(100)])
    expected = function(x.astype(np.longdouble))
    [found] = compiled([function(data_row(0))], x)
    assert (abs(found - expected) / np.spacing(abs(expected).astype(float))).max() <= 4


def test_activations_keep_nan_and_infinity_honest():
    x = np.array([np.nan, np.inf, -np.inf, 0.0])
    tanh, sin = compiled([np.tanh(data_row(0)), np.sin(data_row(0))], x)
    np.testing.assert_array_equal(tanh, [np.nan, 1, -1, 0])
    np.testing.assert_array_equal(sin, [np.nan, np.nan, np.nan, 0])


def accumulated(a, b):
    total = a
    total += b
    total *= a
    return total + a


UNARY = "sqrt exp expm1 log log1p log10 sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh"
FORMULAS = {
    **{
        name: lambda a, b, name=name: getattr(anp, name)(a) * b
        for name in [*UNARY.split(), "arctanh", "square", "reciprocal", "negative"]
    },
    "arithmetic": lambda a, b: (2 - a) / (b + 1) - 3 / a + a * b,
    "powers": lambda a, b: a**5 + b**-2 + a**2.5 + a**b + 2**b + a**0,
    "kinks": lambda a, b: abs(a - b) + anp.maximum(a, b) * anp.minimum(a, 0.5) + anp.sign(a - b),
    "choices": lambda a, b: anp.where((a > b) & ~(a >= 0.7) | (b <= 0.2), a * a, b * a),
    "clip": lambda a, b: anp.clip(a, 0.3, 0.6) * anp.hypot(a, b) + anp.ones_like(a),
    "partner": lambda a, b: graph.partner(a * b) * a,
    "in place": lambda a, b: (
        accumulated(a * 1, b) if isinstance(a, graph.Node) else (a + b) * a + a
    ),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_compiled_formulas_and_their_gradients_equal_autograd(name):
    formula, leaves = FORMULAS[name], [data_row(0), data_row(1)]
    a, b = RNG(0).uniform(0.1, 0.9, (2, 64))
    node = formula(*leaves)
    found = compiled([node, *graph.gradient(node, leaves)], a, b)
    expected = [formula(a, b), *autograd.elementwise_grad(formula, (0, 1))(a, b)]
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-14)


SUMS = {
    "a Laplacian": (2, lambda u_t, u_xx, u_yy, **_: [u_t - 0.1 * (u_xx + u_yy)]),
    "a variable factor": (1, lambda x, u, u_t, u_xx, u_yy: [u_t - x * u * (u_xx + u_yy / 3)]),
    "unequal factors": (0, lambda x, u, u_t, u_xx, u_yy: [u_t - x * u_xx - u * u_yy]),
    "used again": (1, lambda u_t, u_xx, u_yy: [u_t - u_xx - u_yy, u_xx]),
    "a square": (0, lambda u_xx, u_yy: [u_xx + u_yy**2]),
    "a lower order": (0, lambda u_x, u_xx: [u_x + u_xx]),
    "mixed": (2, lambda u_xt, u_xxy, u_yyy: [u_xt - 2 * u_xxy + u_yyy]),
    "an unknown": (1, lambda u_t, u_xx, u_yy, k: [u_t - k * (u_xx + u_yy)]),
    "two fields alike": (1, lambda u_t, u_xx, v_t, v_xx: [u_t - 2 * u_xx, 3 * v_t - 6 * v_xx]),
    "two fields unlike": (0, lambda u_t, u_xx, v_t, v_xx: [u_t - 2 * u_xx, v_t - 3 * v_xx]),
    "two fields crossed": (0, lambda u_t, u_xx, v_t, v_xx: [u_t - v_xx, v_t + u_xx]),
}


@pytest.mark.parametrize("activation", ["tanh", "sine"])
@pytest.mark.parametrize("case", SUMS)
def test_derivatives_share_a_column_only_where_the_loss_stays_the_same(case, activation):
    saved, residual = SUMS[case]
    equation = problems.Equation(
        domain={"x": (0, 1), "y": (0, 2), "t": (0, 3)},
        fields="u v",
        residual=residual,
        unknowns={"k": 0.3} if case == "an unknown" else {},
    )
    problem = problems.get(equation, layers=2, width=3, points=40, activation=activation)
    model, [term], points = problem.model, problem.terms, problem.points["residual"]
    trace = model.trace(term, points)
    assert len(fewest_columns(trace.squares, trace.outputs).shared) == saved
    x = problem.x0 + 0.3 * RNG(0).normal(size=problem.x0.size)
    plain = autograd.value_and_grad(lambda x: anp.mean(loss.squared_misfit(model, term, x, points)))
    np.testing.assert_allclose(
        np.hstack(problem.value_and_grad(x)), np.hstack(plain(x)), rtol=1e-11, atol=1e-13
    )


SCRIPT = """
import numpy, problems
problem = problems.get("nls", layers=2, width=7, points=100)
value, gradient = problem.value_and_grad(problem.x0)
print(value, *gradient)
"""


def test_two_processes_compile_at_once_for_a_plain_processor_and_a_third_finds_the_cache(tmp_path):
    def start():
        settings = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_CPU_NAME": "generic"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "-c", SCRIPT], env=os.environ | settings, **pipes)

    cold = [process.communicate() for process in [start(), start()]]
    warm = start().communicate()
    assert any("Compiling" in messages for _, messages in cold)
    assert warm[1] == ""
    problem = problems.get("nls", layers=2, width=7, points=100)
    for output, _ in [*cold, warm]:
        found = np.array(output.split(), float)
        np.testing.assert_allclose(found, np.hstack(problem.value_and_grad(problem.x0)), atol=1e-13)
