"""SciPy's contract for `minimize`."""

import multiprocessing
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import LbfgsInvHessProduct, OptimizeResult, OptimizeWarning, rosen, rosen_der
from scipy.sparse.linalg import LinearOperator

import qnopt
from qnopt.quasi_newton.methods import LARGEST_DENSE, choose_method

START = [-1.0, 2.0, 0.0]


def solve(x0=START, **given):
    return qnopt.minimize(rosen, x0, **{"jac": rosen_der, **given})


@pytest.mark.parametrize("x0", [(-1, 2, 0), np.array([-1, 2, 0]), np.float32(START)])
def test_input_as_people_give_it(x0):
    result = solve(x0, method="SSBroyden", options={"MaxIter": 1e3, "line_search": "Strong_Wolfe"})
    assert isinstance(result, OptimizeResult)
    assert_array_equal(result.x, solve(method="ssbroyden").x)


@pytest.mark.parametrize("wrap", [float, Fraction, np.atleast_2d, lambda value: [value]])
def test_any_scalar_is_a_value(wrap):
    result = qnopt.minimize(
        lambda x, c: wrap((x[0] - c) ** 2), 0, args=3, jac=lambda x, c: [2 * (x[0] - c)]
    )
    assert result.success and result.x == pytest.approx([3])


@pytest.mark.parametrize(
    "given, words",
    [
        ({"x0": np.ones((2, 2))}, "one dimension"),
        ({"x0": []}, "empty"),
        ({"x0": [1, np.nan]}, "index 1"),
        ({"x0": [1j, 1]}, "real"),
        ({"fun": lambda x: x}, "scalar"),
        ({"fun": lambda x: None}, "scalar"),
        ({"fun": lambda x: (1.0, x)}, "jac=True"),
        ({"jac": True}, "value, gradient"),
        ({"jac": lambda x: x[:2]}, "3 real entries"),
        ({"jac": "4-point"}, "3-point"),
        ({"method": "ssbroiden"}, "Did you mean 'ssbroyden'"),
        ({"bounds": [(0, 1)] * 2}, "number of bounds"),
        ({"bounds": [(1, 0)] * 3}, "upper bound"),
        ({"bounds": [(np.nan, 0)] * 3}, "NaN"),
        ({"options": {"c1": 0.95}}, "c1"),
        ({"options": {"maxiter": -1}}, "maxiter"),
        ({"options": {"gtol": "small"}}, "gtol"),
        ({"options": {"line_search": "armijo"}}, "strong-wolfe"),
        ({"options": {"hess_inv0": np.eye(2)}}, "shape"),
        ({"options": {"hess_inv0": -np.eye(3)}}, "positive definite"),
        ({"options": {"hess_inv0": np.triu(np.ones((3, 3)))}}, "symmetric"),
        ({"options": {"state": "run.npz"}}, "result.state"),
        ({"options": {"eps": [1e-8, 1e-8]}}, "eps"),
    ],
)
def test_bad_input_names_its_cause(given, words):
    with pytest.raises((ValueError, TypeError), match=words):
        qnopt.minimize(**{"fun": rosen, "x0": START, **given})


def test_a_misspelt_option_is_named_with_the_nearest():
    with pytest.warns(OptimizeWarning, match="max_iters.*'maxiter'"):
        solve(options={"max_iters": 3})


def test_the_callers_arrays_are_neither_changed_nor_shared():
    x0, start, buffer = np.array(START), np.eye(3), np.empty(3)

    def scribbling(x):
        value, buffer[:] = rosen(x), rosen_der(x)
        x[:] = np.nan
        return value, buffer

    options = {"hess_inv0": start}
    result = qnopt.minimize(scribbling, x0, jac=True, callback=lambda x: x.fill(0), options=options)
    assert_array_equal(result.x, solve(options={"hess_inv0": np.eye(3)}).x)
    assert_array_equal(x0, START)
    assert_array_equal(start, np.eye(3))
    assert not np.shares_memory(result.jac, buffer)
    assert not np.shares_memory(solve(x0, options={"maxiter": 0}).x, x0)


def test_tolerances_keep_scipys_meaning():
    result = solve(options={"gtol": 1e-2, "norm": 2})
    assert result.reason == "gtol"
    assert result.history.gradient_norm[-1] <= 1e-2 < result.history.gradient_norm[:-1].min()
    result = solve(method="L-BFGS-B", options={"ftol": 1e-4})
    assert result.reason == "ftol" and -np.diff(result.history.loss)[-1] <= 1e-4
    assert solve(options={"xrtol": 1e-3}).reason == "xrtol"
    assert solve(tol=1e-3).reason == "gtol"
    assert solve(tol=1e-3, method="l-bfgs-b").reason == "ftol"


def test_himmelblaus_rule_ends_early():
    result = solve(options={"stop": "himmelblau"})
    assert result.reason == "himmelblau" and result.success
    assert 1e-20 < result.fun < 1e-5 and result.nit < solve().nit


@pytest.mark.parametrize("jac", [None, "3-point", rosen_der])
@pytest.mark.parametrize("maxfun", [1, 2, 5, 17, 30])
def test_maxfun_is_a_hard_limit(jac, maxfun, recorded):
    function = recorded(rosen)
    result = qnopt.minimize(function, START, jac=jac, options={"maxfun": maxfun})
    assert result.nfev == len(function.points) <= maxfun
    assert (result.reason, result.status, result.fun) == ("maxfun", 1, rosen(result.x))


def test_maxiter_and_maxtime():
    assert [solve(options={"maxiter": limit}).nit for limit in (0, 4, 4.5)] == [0, 4, 4]
    result = qnopt.minimize(
        lambda x: time.sleep(0.02) or rosen(x), START, options={"maxtime": 0.01}
    )
    assert (result.reason, result.success, result.nfev) == ("maxtime", False, 1)


def test_both_callback_forms():
    seen = []

    def modern(intermediate_result):
        seen.append(intermediate_result)
        if len(seen) == 3:
            raise StopIteration

    result = solve(callback=modern)
    assert (result.status, result.nit, result.fun) == (99, 3, seen[-1].fun)
    points = []
    result = solve(callback=points.append, options={"return_all": True})
    assert_array_equal([START, *points], result.allvecs)
    assert len(points) == result.nit


@pytest.mark.parametrize("jac", [None, False, "2-point", "3-point", "CS"])
@pytest.mark.parametrize("options", [{}, {"eps": 1e-7}, {"finite_diff_rel_step": [1e-7] * 3}])
def test_differences(jac, options):
    result = solve(jac=jac, options=options)
    assert result.success
    assert_allclose(result.x, 1, rtol=1e-6)


@pytest.mark.parametrize("workers", [2, map])
def test_workers_change_nothing(workers):
    result = solve(jac=None, options={"workers": workers, "maxiter": 5})
    assert_array_equal(result.x, solve(jac=None, options={"maxiter": 5}).x)


@pytest.mark.parametrize("method", ["bfgs", "l-bfgs-b"])
@pytest.mark.parametrize("n", [3, 120])
def test_an_earlier_hess_inv_is_a_head_start(method, n):
    curvatures = np.logspace(0, 3, n)
    arguments = {"fun": lambda x: (curvatures @ x**2 / 2, curvatures * x), "jac": True}
    first = qnopt.minimize(x0=np.ones(n), method=method, options={"maxiter": 8}, **arguments)
    options = {"maxiter": 1, "hess_inv0": first.hess_inv}
    warm = qnopt.minimize(x0=first.x, method=method, options=options, **arguments)
    step, expected = warm.x - first.x, first.state.direction
    assert_allclose(step / np.linalg.norm(step), expected / np.linalg.norm(expected), atol=1e-6)


def test_the_form_of_hess_inv():
    assert isinstance(solve().hess_inv, np.ndarray)
    assert isinstance(solve(method="l-bfgs").hess_inv, LbfgsInvHessProduct)
    bounded = solve(bounds=[(-5, 5)]).hess_inv
    assert_allclose(bounded @ np.eye(3), bounded.todense())
    assert isinstance(solve(np.zeros(5001), options={"maxiter": 2}).hess_inv, LinearOperator)


def test_history_progress_and_plot(capsys):
    result = solve(options={"progress": True, "disp": True})
    out, err = capsys.readouterr()
    assert "loss" in err and result.message in out
    history = result.history
    assert {len(column) for column in history.values()} == {result.nit}
    assert history.loss[-1] == result.fun and history["evaluations"][-1] <= result.nfev
    assert_array_equal(history.plot("seconds").lines[0].get_xdata(), history.seconds)


def test_the_method_is_chosen_from_the_size():
    assert [choose_method(None, n).name for n in (LARGEST_DENSE, LARGEST_DENSE + 1)] == [
        "ssbroyden-cubic",
        "l-ssbroyden",
    ]
    curvatures = np.linspace(1, 3, 10**6)
    result = qnopt.minimize(
        lambda x: (np.sum(curvatures * (x - 2) ** 2), 2 * curvatures * (x - 2)),
        np.zeros(10**6),
        jac=True,
    )
    assert result.method == "l-ssbroyden" and result.success
    assert_allclose(result.x, 2, rtol=1e-10)


def test_a_dense_run_makes_no_square_temporary():
    n = 5001
    given = {"method": "ssbroyden", "options": {"maxiter": n // 12 + 40}}
    solve(np.zeros(n), **given)  # Compiling allocates too.
    tracemalloc.start()
    result = solve(np.zeros(n), **given)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.reason == "maxiter" and 4 * n * n < peak < 1.5 * 4 * n * n


def run_python(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)


def test_a_matrix_that_cannot_fit_is_refused_before_any_evaluation():
    with pytest.raises(MemoryError, match="GB.*l-bfgs"):
        qnopt.minimize(pytest.fail, np.zeros(10**6), method="bfgs")
    capped = run_python(
        "import resource, numpy, qnopt\n"
        "resource.setrlimit(resource.RLIMIT_AS, (3 * 10**9,) * 2)\n"
        "qnopt.minimize(exit, numpy.zeros(30_000), method='bfgs')"
    )
    assert "needs 4.8 GB" in capped.stderr


def test_a_small_problem_imports_nothing_heavy():
    heavy = {"numba", "torch", "jax", "autograd", "matplotlib", "problems", "bench", "rich"}
    program = "import qnopt, sys; qnopt.minimize(lambda x: x @ x, [1, 2]); print(*sys.modules)"
    imported = set(run_python(program).stdout.split())
    assert "qnopt" in imported and not heavy & imported


def test_nested_calls():
    def inner(a):
        return qnopt.minimize(lambda x: (x[0] - a[0]) ** 2 + (a[0] - 3) ** 2, [0.0]).fun

    assert qnopt.minimize(inner, [0.0]).x == pytest.approx([3], abs=1e-6)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("processes", [False, True])
def test_calls_in_threads_and_forked_processes(processes):
    arguments = (rosen, np.zeros(1600), (), None, rosen_der)
    options = {"maxiter": 150}  # Past the first fold, so the kernels start threads.
    expected = qnopt.minimize(*arguments, options=options).x
    fork = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(2, fork) if processes else ThreadPoolExecutor(2) as pool:
        futures = [pool.submit(qnopt.minimize, *arguments, options=options) for _ in range(2)]
        for future in futures:
            assert_array_equal(future.result(timeout=300).x, expected)
