"""Every rule and store against the formulas as they are printed."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import qnopt
from qnopt.linalg import packed, packed_kernels, vectors
from qnopt.linalg.rows import Rows, restore_rows
from qnopt.quasi_newton import secants, updates
from qnopt.quasi_newton.stores.base import Pair
from qnopt.quasi_newton.stores.limited import Limited
from qnopt.quasi_newton.stores.square import Square
from qnopt.quasi_newton.stores.subspace import Subspace
from qnopt.quasi_newton.stores.triangle import Triangle

DENSE = [name for name, method in qnopt.METHODS.items() if not method.limited]
seeds = st.integers(0, 2**32 - 1)


def textbook_y(name, s, g, g_next, decrease):
    y = g_next - g
    if name == "ssbroyden-cubic":
        return y * np.clip(1 + 3 * (2 * decrease + (g + g_next) @ s) / (s @ y), 0.1, 10)
    if not name.startswith("mbfgs"):
        return y
    u = {"mbfgs-y": y, "mbfgs-g": g, "mbfgs-gnext": g_next}[name]
    if abs(s @ u) <= 0.2 * (s @ y):
        u = y
    return 2 / 3 * y + 2 / 3 * decrease * u / (s @ u)


def textbook_update(name, H, s, y):
    sy, Hy, n = s @ y, H @ y, len(s)
    b, h = s @ np.linalg.solve(H, s) / sy, y @ Hy / sy
    tau, phi, a = 1, 1, b * h - 1
    if name.startswith("ss"):
        tau = min(1, 1 / b)
    if name.startswith("ssbroyden") and n > 1:
        low = min(1, h * (1 - np.sqrt(a / (1 + a))))
        theta = max((low - 1) / a, min(1 / low, (1 - b) / b))
        sigma = 1 + a * theta
        root, phi = sigma ** (1 / (1 - n)), (1 - theta) / sigma
        tau = min(tau * root, sigma) if theta <= 0 else tau * min(root, 1 / theta)
    v = s / sy - Hy / (y @ Hy)
    shrunk = H - np.outer(Hy, Hy) / (y @ Hy) + phi * (y @ Hy) * np.outer(v, v)
    return shrunk / tau + np.outer(s, s) / sy


def walk(name, store, n, count, rng):
    """Update a store along random gradients; yield it with each step, ỹ, gradient and direction."""
    method = qnopt.METHODS[name]
    for _ in range(count):
        g = rng.standard_normal(n)
        direction, alpha = store.direction(g), rng.uniform(0.5, 1.5)
        s = alpha * direction
        g_next = g + s * rng.uniform(1, 2, n)
        y, sg = g_next - g, s @ g
        decrease = (s @ y) * rng.uniform(0.4, 0.6) - s @ g_next
        secant = method.secant(qnopt.Step(s @ y, sg, max(decrease, 0.1 * s @ y)))
        modified = secant.y * y + secant.g * g
        expected = textbook_y(name, s, g, g_next, max(decrease, 0.1 * s @ y))
        assert_allclose(modified, expected, atol=1e-9 * np.abs(expected).max())
        pair = Pair(
            s, modified, s @ modified, secant, g, g_next, g_next, direction, -alpha * sg, False
        )
        store, direction = store.updated(pair, method.update)
        yield store, s, modified, g_next, direction


def close(actual, expected, tolerance=1e-8):
    return np.abs(actual - expected).max() <= tolerance * np.abs(expected).max()


@pytest.mark.parametrize("name", DENSE)
@given(seed=seeds, n=st.integers(1, 12))
def test_secant_condition_symmetry_and_definiteness_last(name, seed, n):
    for store, s, y, _, _ in walk(name, Square(np.eye(n).T), n, 100, np.random.default_rng(seed)):
        H = store.todense()
        assert close(H @ y, s)
        assert np.array_equal(H, H.T)
        assert np.linalg.eigvalsh(H)[0] > 0


@pytest.mark.parametrize("name", DENSE)
@pytest.mark.parametrize("n", [3, 17, 66, 271])
@pytest.mark.parametrize("kind", [Square, Triangle])
def test_stores_follow_the_formula_across_folds(name, n, kind):
    store = Square(np.eye(n).T) if kind is Square else Triangle(n, np.ones(n))
    before = np.eye(n)
    for after, s, y, g, direction in walk(name, store, n, 70, np.random.default_rng(n)):
        H = after.todense()
        assert close(H, textbook_update(name, before, s, y))
        assert close(direction, -H @ g)
        assert close(store.todense(), before, 1e-12), "an update changed the store it came from"
        store, before = after, H


@pytest.mark.parametrize("name", DENSE)
@pytest.mark.parametrize("n", [3, 17, 150])
@pytest.mark.parametrize("spread", [1, 3])
def test_a_subspace_follows_the_formula_within_its_budget(name, n, spread):
    diagonal = np.linspace(1, spread, n)
    store, before = Subspace(diagonal, 50), np.diag(diagonal)
    for after, s, y, g, direction in walk(name, store, n, 30, np.random.default_rng(n)):
        H = after.todense()
        assert close(H, textbook_update(name, before, s, y))
        assert close(direction, -H @ g)
        assert close(store.todense(), before, 1e-12), "an update changed the store it came from"
        store, before = after, H


@given(seed=seeds, n=st.integers(2, 30), memory=st.integers(1, 6), scaled=st.booleans())
def test_limited_memory_is_bfgs_on_the_latest_pairs(seed, n, memory, scaled):
    rng = np.random.default_rng(seed)
    units, pairs = rng.uniform(0.5, 2, n) if scaled else np.ones(n), []
    start = Limited(n, memory, units if scaled else None)
    for _, s, y, g, direction in walk("l-bfgs", start, n, 20, rng):
        pairs = [*pairs, (s, y)][-memory:]
        H = np.diag(units**2) * (s @ y) / (y @ (units**2 * y))
        for pair in pairs:
            H = textbook_update("bfgs", H, *pair)
        assert close(direction, -H @ g)


def test_the_scale_of_a_triangle_stays_in_range():
    store, v = Triangle(5, np.ones(5)), np.arange(5.0)
    for factor in [1e-25] * 8 + [1e25] * 16:
        store = store.plus(factor, v, v, (0.0, 0.0, 0.0))
    assert close(store.todense(), 1e200 * np.eye(5))


@pytest.mark.parametrize("routines", [packed, packed_kernels])
@pytest.mark.parametrize("n", [1, 4, 7, 257, 1603])
def test_packed_kernels(n, routines):
    rng = np.random.default_rng(n)
    lower, v = np.tril(rng.standard_normal((n, n))), rng.standard_normal(n)
    triangle = lower[np.tril_indices(n)]
    assert close(routines.product(triangle, v), (lower + np.tril(lower, -1).T) @ v, 1e-12)
    assert np.array_equal(packed.pack(lower), triangle)
    assert np.array_equal(packed.unpack(triangle, n), lower + np.tril(lower, -1).T)
    left, right = rng.standard_normal((n, 6)), rng.standard_normal((6, n))
    routines.fold(triangle, 0.3, left, right)
    assert close(triangle, (0.3 * lower + left @ right)[np.tril_indices(n)], 1e-12)


@pytest.mark.parametrize("n", [5, 25_001, 700_003])
def test_vector_kernels(n):
    a, b = np.random.default_rng(n).random((2, n))
    assert vectors.dot(a, b) == pytest.approx(a @ b)
    assert close(vectors.plus_multiple(a, 3.0, b), a + 3 * b, 1e-15)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n, count", [(5, 1), (3001, 27), (20_001, 10), (200_003, 7)])
def test_rows_in_a_ring_follow_the_plain_products(n, count, dtype):
    rng, rows = np.random.default_rng(n), Rows(n, count + 1, dtype)
    given = rng.standard_normal((count + 3, n))
    for row in given:
        rows = rows.appended(row, 0.5)
        rows = rows.without_oldest(max(len(rows) - count, 0))
    matrix, v, weights = (given[3:] / 2).astype(dtype), rng.random(n), rng.random((2, count))
    copy = restore_rows(rows.arrays())
    assert np.array_equal(rows.matrix(), matrix)
    assert np.array_equal(copy.combine(weights[0], 2.0, v), rows.combine(weights[0], 2.0, v))
    matrix = matrix.astype(float)
    assert close(rows.project(v), matrix @ v, 1e-11)
    assert close(rows.project_with_newest(v), np.array([v, matrix[-1]]) @ matrix.T, 1e-11)
    assert close(rows.combine(weights[0], 2.0, v), weights[0] @ matrix + 2 * v, 1e-14)
    assert close(rows.combine_several(weights, v), weights @ matrix + [v, 0 * v], 1e-14)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n, count", [(5, 4), (3001, 90), (66_001, 90)])
def test_transformed_rows_follow_the_plain_product(n, count, dtype):
    rng, rows = np.random.default_rng(n), Rows(n, count + 1, dtype)
    given, weights = rng.random((count, n)), rng.standard_normal((count * 3 // 4, count))
    for row in given:
        rows = rows.appended(row)
    assert close(rows.transformed(weights).matrix(), weights @ given, 100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("name", ["bfgs", "mbfgs-y", "mbfgs-g", "mbfgs-gnext"])
def test_the_papers_methods_start_from_the_identity(name, banana):
    x0 = np.array([-1.0, 0.5, 2.0])
    result = qnopt.minimize(banana, x0, jac=True, method=name, options={"maxiter": 1})
    (f, g), s = banana(x0), result.x - x0
    y = textbook_y(name, s, g, result.jac, f - result.fun)
    assert close(result.hess_inv, textbook_update("bfgs", np.eye(3), s, y))


@given(seed=seeds)
def test_a_pair_without_positive_curvature_is_skipped(seed):
    x0 = np.random.default_rng(seed).standard_normal(3)
    reversing = qnopt.Method("reversing", secant=lambda step: qnopt.Secant(y=-1.0))
    result = qnopt.minimize(lambda x: np.sum(x**4), x0, method=reversing, options={"maxiter": 3})
    assert result.skipped == 3
    assert np.array_equal(result.hess_inv, np.eye(3))


def test_the_guard_on_u_is_counted_and_can_be_turned_off(banana):
    def guarded(**options):
        options = {"maxiter": 15, **options}
        return qnopt.minimize(
            banana, [-1, 1], jac=True, method="mbfgs-gnext", options=options
        ).guarded

    assert guarded(line_search="exact", maxiter=5) == 5
    assert guarded(u_guard=0) == 0


def test_plain_y_serves_when_the_decrease_is_lost():
    assert secants.modified_g(qnopt.Step(1.0, -1.0, None)) == qnopt.Secant()
    assert updates.ssbroyden(2.0, 0.5, 10) == updates.ssbfgs(2.0, 0.5, 10)


@pytest.mark.parametrize(
    "name, n", [("bfgs", 4), ("bfgs", 150), ("l-ssbroyden", 150), ("l-bfgs", 4)]
)
def test_results_can_cross_processes(name, n, banana):
    result = qnopt.minimize(banana, np.ones(n), jac=True, method=name, options={"maxiter": 40})
    copy = pickle.loads(pickle.dumps(result))
    assert np.array_equal(
        copy.state.inverse_hessian.todense(), result.state.inverse_hessian.todense()
    )
    assert np.array_equal(copy.history.loss, result.history.loss)
