"""The budgeted subspace, and the restart of a stale matrix."""

import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal

import qnopt
from qnopt.quasi_newton import updates
from qnopt.quasi_newton.secants import Secant
from qnopt.quasi_newton.stores import default_memory, first_store
from qnopt.quasi_newton.stores.base import Pair
from qnopt.quasi_newton.stores.compression import compression
from qnopt.quasi_newton.stores.memory import BASIS_CEILING, SPARE_ROWS
from qnopt.quasi_newton.stores.staleness import Staleness

DENSE = [method for method in qnopt.METHODS.values() if not method.limited]


def quartic(n, decades=3):
    curvatures = np.logspace(0, decades, n)
    return lambda x: (curvatures @ x**2 / 2 + np.sum(x**4) / 4, curvatures * x + x**3)


def valleys(x):
    a, b = x.reshape(2, -1)
    across = b - a * a
    gradient = np.concatenate([-400 * across * a - 2 * (1 - a), 200 * across])
    return np.sum(100 * across**2 + (1 - a) ** 2), gradient


def network(width):
    """One hidden layer fitted to a curve, and its start."""
    t = np.linspace(-1, 1, 60)

    def loss(x):
        a, b, c = x.reshape(3, -1)
        hidden = np.tanh(np.outer(t, a) + b)
        misfit = hidden @ c / width**0.5 - np.sin(6 * t) / (1 + 9 * t**2)
        back = np.outer(misfit, c) * (1 - hidden**2)
        return misfit @ misfit / 2, np.r_[t @ back, back.sum(0), misfit @ hidden] / width**0.5

    return loss, np.random.default_rng(0).standard_normal(3 * width)


def solve(fun, x0, method="l-ssbroyden", bounds=None, callback=None, **options):
    given = {"method": method, "bounds": bounds, "callback": callback, "options": options}
    return qnopt.minimize(fun, x0, jac=True, **given)


@pytest.fixture
def float32_rows(monkeypatch):
    monkeypatch.setattr("qnopt.quasi_newton.stores.subspace._FLOAT64_ENTRIES", 0)


@pytest.mark.parametrize("method", DENSE, ids=lambda method: method.name)
@pytest.mark.parametrize("bounds", [None, [(0.1, 3), (None, None)] * 60])
def test_a_run_is_the_dense_one_until_the_budget_is_full(method, bounds):
    # A rule of the user's own, since limited memory with qnopt's own BFGS rule is L-BFGS.
    limited = replace(method, limited=True, update=lambda b, h, n: method.update(b, h, n))
    x0 = np.random.default_rng(0).uniform(1, 2, 120)
    ours = solve(quartic(120, 1.5), x0, limited, bounds, maxiter=12, maxcor=25)
    dense = solve(quartic(120, 1.5), x0, method, bounds, maxiter=12)
    assert ours.state.inverse_hessian.kind == "subspace"
    assert_allclose(ours.history.loss, dense.history.loss, rtol=1e-7)
    assert_allclose(ours.state.direction, dense.state.direction, atol=1e-6)


@pytest.mark.parametrize("single", [False, True])
def test_thousands_of_compressions_leave_an_orthonormal_basis_and_a_definite_matrix(
    single, request
):
    if single:
        request.getfixturevalue("float32_rows")
    rng, n = np.random.default_rng(0), 60
    store, g = first_store(qnopt.METHODS["l-ssbroyden"], n, memory=4), rng.standard_normal(n)
    rotation = np.linalg.qr(rng.standard_normal((n, n)))[0]
    hessian = rotation * np.logspace(0, 7, n) @ rotation.T
    direction = store.direction(g)
    for _ in range(4200):
        s = rng.uniform(0.5, 1.5) * -(g @ direction) / (direction @ hessian @ direction) * direction
        y, sBs = hessian @ s, (s @ g) ** 2 / -(g @ direction)
        g_next = g + y
        pair = Pair(s, y, s @ y, Secant(), g, g_next, g_next, direction, sBs, False)
        (store, direction), g = store.updated(pair, updates.ssbroyden), g_next
        assert len(store.rows) <= 8 and g @ direction < 0
    matrix, basis = store.todense(), store.rows.matrix().astype(float)
    assert store.rows.dtype == (np.float32 if single else np.float64)
    assert_allclose(basis @ basis.T, np.eye(len(basis)), atol=1e-3 if single else 1e-9)
    assert np.linalg.eigvalsh(matrix)[0] > 0
    assert_allclose(direction, -matrix @ g, atol=1e-3 * np.abs(direction).max())


def test_compression_keeps_the_stiff_directions_and_the_needed_ones():
    rng = np.random.default_rng(1)
    vectors, values = np.linalg.qr(rng.standard_normal((12, 12)))[0], np.logspace(-6, 0, 12)
    matrix, needed = vectors * values @ vectors.T, rng.standard_normal((2, 12))
    weights, kept, gamma = compression(matrix, needed, 9)
    assert_allclose(weights @ weights.T, np.eye(9), atol=1e-12)
    assert_allclose(kept, weights @ matrix @ weights.T, atol=1e-14)
    for wanted in needed, vectors.T[:7]:
        assert_allclose(wanted @ weights.T @ weights, wanted, atol=1e-9)
    assert values[7] < gamma < values[-1]


@pytest.mark.parametrize("memory", [1, 5, None])
@pytest.mark.parametrize("bounds", [None, [(-3, 3)] * 1500])
def test_a_resumed_run_equals_the_unbroken_one(memory, bounds, tmp_path, float32_rows):
    given = {"bounds": bounds, "maxcor": memory}
    whole = solve(*network(500), maxiter=110, **given)
    for stop in 9, 10, 11, 33, 86, 87, 88, 110:
        parts = solve(*network(500), maxiter=stop, checkpoint=tmp_path / "run.npz", **given)
    assert_array_equal(parts.x, whole.x)


@pytest.mark.parametrize("method", ["ssbroyden-cubic", "l-ssbroyden"])
@pytest.mark.parametrize("n", [60, 200])
def test_restarts_fall_alike_in_a_resumed_run(method, n, tmp_path):
    x0 = np.random.default_rng(n).normal(np.repeat([-1.2, 1], n // 2), 0.5)
    for stop in range(7, 71, 7):
        parts = solve(valleys, x0, method, maxiter=stop, checkpoint=tmp_path / "run.npz")
    assert_array_equal(parts.x, solve(valleys, x0, method, maxiter=70).x)


def test_hess_inv_is_an_operator_that_can_start_another_run(float32_rows):
    fun, v = quartic(200), np.random.default_rng(0).standard_normal(200)
    result = solve(fun, np.linspace(1, 20, 200), maxiter=50, maxcor=10)
    matrix = result.hess_inv.todense()
    assert_array_equal(np.diag(result.hess_inv), matrix.diagonal())
    assert_allclose(result.hess_inv @ v, matrix @ v, atol=1e-6 * np.abs(matrix @ v).max())
    for given in result.hess_inv, matrix:
        again = solve(fun, result.x, hess_inv0=given, maxiter=0)
        assert_allclose(again.hess_inv @ v, matrix @ v, atol=1e-6 * np.abs(matrix @ v).max())
    pairs = solve(fun, np.ones(200), "l-bfgs", maxiter=8).hess_inv
    again = solve(fun, result.x, hess_inv0=pairs, maxiter=0)
    assert_allclose(again.hess_inv @ v, pairs @ v, atol=1e-6 * np.abs(pairs @ v).max())


@pytest.mark.parametrize("memory, least, most", [(1, 3, 4), (4, 6, 8), (30, 45, 60)])
def test_maxcor_sets_the_budget_of_a_run_from_an_earlier_hess_inv(memory, least, most):
    fun, x0 = network(100)
    first = solve(fun, x0, maxiter=40, maxcor=10)
    again = solve(fun, first.x, hess_inv0=first.hess_inv, maxiter=60, maxcor=memory)
    assert least <= len(again.state.inverse_hessian.rows) <= most
    assert again.fun < first.fun


@pytest.mark.parametrize("n, pairs", [(100, 40), (5000, 20), (20_000, 10)])
def test_l_bfgs_keeps_more_pairs_where_they_are_short(n, pairs):
    assert len(solve(quartic(n, 5), np.ones(n), "l-bfgs", maxiter=45).hess_inv.sk) == pairs


def test_curvature_survives_a_change_of_objective():
    fun, x0 = network(100)
    first = solve(fun, x0, maxiter=200, maxcor=20)

    def tilted(x):
        value, gradient = fun(x)
        return value + 1e-9 * x @ x, gradient + 2e-9 * x

    kept = solve(tilted, first.x, state=first.state, maxiter=30, maxcor=20)
    afresh, start = solve(tilted, first.x, maxiter=30, maxcor=20), tilted(first.x)[0]
    assert start - kept.fun > 3 * (start - afresh.fun) > 0


def test_a_network_ends_far_below_l_bfgs_with_as_many_vectors():
    ours, l_bfgs = (
        solve(*network(400), name, maxfun=600, maxcor=20) for name in ("l-ssbroyden", "l-bfgs")
    )
    assert ours.fun < l_bfgs.fun / 100


@pytest.mark.parametrize("name", ["ssbroyden-cubic", "l-ssbroyden"])
def test_restarts_keep_separate_valleys_near_the_cost_of_l_bfgs_b(name):
    x0 = np.random.default_rng(0).normal(np.repeat([-1.2, 1], 250), 0.3)
    without = replace(qnopt.METHODS[name], adaptive_restart=False)
    ours, stale = (solve(valleys, x0, method, gtol=1e-5) for method in (name, without))
    options = {"ftol": 0, "gtol": 1e-5}
    peer = scipy.optimize.minimize(valleys, x0, jac=True, method="L-BFGS-B", options=options)
    assert ours.success and ours.nfev < min(stale.nfev / 1.5, 1.5 * peer.nfev)


def test_the_rival_is_bfgs_on_the_pair_before():
    rng = np.random.default_rng(2)
    units, (s0, s1) = rng.uniform(1, 3, 6), rng.standard_normal((2, 6))
    y0, y1 = s0 * rng.uniform(1, 5, 6), s1 * rng.uniform(1, 5, 6)
    first = Staleness.of_diagonal(units**2).after(s0, y0, s0 @ y0, 1.0)
    v = np.eye(6) - np.outer(s0, y0) / (s0 @ y0)
    rival = v @ np.diag(first.rival_diagonal()) @ v.T + np.outer(s0, s0) / (s0 @ y0)
    miss = s1 @ np.linalg.solve(rival, s1) * (y1 @ rival @ y1) / (s1 @ y1) ** 2
    even = Staleness()._replace(ss=1.0, sy=1.0, yy=1.0, s=np.eye(6)[0], y=np.eye(6)[0])
    tie = even.after(np.eye(6)[1], np.eye(6)[1], 1.0, 1.0)  # Both matrices are exact.
    assert first.after(s1, y1, s1 @ y1, miss).credit == pytest.approx(tie.credit)


def test_the_default_budget_grows_only_where_it_serves():
    fit = solve(*network(1500), None, maxiter=150)
    bowl = solve(quartic(4500, 4), np.ones(4500), None, maxiter=150)
    assert fit.method == bowl.method == "l-ssbroyden"
    assert len(bowl.state.inverse_hessian.rows) <= 32 < 100 < len(fit.state.inverse_hessian.rows)
    untested = qnopt.Method("own", update=updates.ssbfgs, scaled_start=True, limited=True)
    own = solve(quartic(4500, 4), np.ones(4500), untested, maxiter=60)
    assert len(own.state.inverse_hessian.rows) > 50


@pytest.mark.parametrize("n", [10**4, 10**6, 10**8])
def test_the_default_basis_is_under_its_ceiling_on_each_rank(n):
    for ranks in 1, 4:
        assert (2 * default_memory(n, ranks) + SPARE_ROWS) * 4 * n / ranks <= BASIS_CEILING
    assert default_memory(n) <= default_memory(n, 4)


def test_memory_is_taken_as_it_is_used():
    n = 60_000
    tracemalloc.start()
    solve(quartic(n), np.ones(n), maxiter=5, maxcor=500)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * 4 * n / 5


@pytest.mark.parametrize("size", [1e-120, 1e120])
def test_float32_rows_take_any_size_of_loss(size, float32_rows):
    fun = quartic(100, 2)
    result = solve(lambda x: tuple(size * part for part in fun(x - 1)), np.zeros(100), maxcor=8)
    assert result.success
    assert_allclose(result.x, 1, atol=1e-6)


def test_a_short_run_of_moderate_size_does_not_load_numba():
    program = """
import sys, numpy as np, qnopt
for n in 150, 1000, 30_000:
    for method in None, "l-bfgs":
        a = np.linspace(1, 300, n)
        given = {"method": method, "bounds": [(0.5, 3), (-1, 3)] * (n // 2)}
        given |= {"jac": True, "options": {"maxiter": 99}}
        qnopt.minimize(lambda x: (a @ x**2, 2 * a * x), np.ones(n), **given)
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
