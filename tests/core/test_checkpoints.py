"""A checkpoint gives no stale answer, and no run destroys another's file or its own result."""

import errno
import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import rosen, rosen_der

import qnopt

X0 = np.linspace(-1, 0.5, 4)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.npz"


def solve(path, fun=rosen, jac=rosen_der, x0=X0, method=None, callback=None, **options):
    options["checkpoint"] = path
    return qnopt.minimize(fun, x0, method=method, jac=jac, callback=callback, options=options)


def bowl(centre, constant, has_jac):
    weights = np.arange(1.0, 5.0)
    return {
        "fun": lambda x: weights @ (x - centre) ** 2 + constant,
        "jac": (lambda x: 2 * weights * (x - centre)) if has_jac else None,
        "x0": np.zeros(4),
    }


@pytest.mark.parametrize("has_jac", [True, False])
@pytest.mark.parametrize(
    "constant, edited_centre, maxiter",
    [(1e9, 4.0, None), (1e3, 1.002, None), (1e9, 2.0, 1), (0.0, -1.0, 0)],
)
def test_an_edit_that_hardly_changes_the_loss_is_noticed(
    path, constant, edited_centre, maxiter, has_jac
):
    solve(path, **bowl(1.0, constant, has_jac), maxiter=maxiter)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="another objective"):
        solve(path, **bowl(edited_centre, constant, has_jac))
    assert path.read_bytes() == before


def test_an_edit_as_small_as_rounding_still_moves_the_answer(path):
    solve(path, **bowl(1.0, 1.0, True))
    result = solve(path, **bowl(1 + 1e-6, 1.0, True), gtol=1e-9)
    assert_allclose(result.x, 1 + 1e-6, rtol=1e-9)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("has_jac", [True, False])
@pytest.mark.parametrize("maxiter", [3, None])
def test_sums_in_another_order_are_no_edit(path, dtype, has_jac, maxiter):
    """That is what another thread count does. The float32 is hidden from qnopt."""
    random = np.random.default_rng(5)
    matrix, target = random.normal(size=(300, 4)).astype(dtype), random.normal(size=300)

    def fit(order, **options):
        def residuals(x):
            return matrix[order] @ x.astype(dtype) - target[order].astype(dtype)

        jac = (lambda x: 2 * residuals(x) @ matrix[order]) if has_jac else None
        return solve(path, lambda x: float(np.sum(residuals(x) ** 2)), jac, **options)

    first = fit(np.arange(300), maxiter=maxiter)
    second = fit(random.permutation(300))
    assert_array_equal(second.history.loss[: first.nit], first.history.loss)


@pytest.mark.parametrize("seed", range(4))
def test_the_noise_in_a_differenced_gradient_is_no_edit(path, seed):
    random, t = np.random.default_rng(seed), np.linspace(0, 1, 200)
    y = 2 * np.exp(-3 * t) + 0.5 + 0.05 * random.normal(size=200)

    def loss(p):
        return 1e7 + np.sum((p[0] * np.exp(-p[1] * t) + p[2] - y) ** 2)

    x0 = random.uniform(0.5, 2, 3)
    for maxiter in 0, 4, 12, None, None:
        result = solve(path, loss, None, x0, maxiter=maxiter)
    assert result.success and result.fun == pytest.approx(solve(None, loss, None, x0).fun, abs=1e-6)


def test_the_check_is_outside_the_budget(path):
    first = solve(path, jac=None, maxiter=3)
    again = solve(path, jac=None, maxfun=2)
    assert (again.reason, again.nfev, again.fun) == ("maxfun", first.nfev, first.fun)


def test_a_state_does_not_replace_another_objectives_file(path):
    solve(path, maxiter=10)
    before, other = path.read_bytes(), bowl(1.0, 0.0, True)
    state = solve(None, **other, maxiter=2).state
    with pytest.raises(ValueError, match="another objective"):
        solve(path, **other, state=state)
    assert path.read_bytes() == before


@pytest.mark.parametrize("method", [None, "bfgs"])
def test_the_files_own_state_takes_it_to_another_objective_or_method(path, method):
    solve(path, maxiter=10)
    for centre in 2.0, 3.0:
        state = qnopt.load_state(path)
        given = bowl(centre, 0.0, True) | {"x0": state.x}
        assert_allclose(solve(path, **given, method=method, state=state).x, centre)
        assert_allclose(qnopt.load_state(path).x, centre)


def test_the_same_call_with_a_state_resumes_and_another_state_starts_anew(path):
    early, late = (solve(None, maxiter=maxiter) for maxiter in (3, 6))
    solve(path, x0=early.x, state=early.state, maxiter=10)
    made = []
    result = solve(path, x0=early.x, state=early.state, maxiter=12, callback=made.append)
    assert (len(made), result.nit) == (2, 12)
    assert_array_equal(result.x, solve(None, maxiter=15).x)
    result = solve(path, x0=late.x, state=late.state, maxiter=1)
    assert_array_equal(result.x, solve(None, maxiter=7).x)


@pytest.mark.parametrize("saves_that_work", [0, 1])
def test_a_full_disk_is_named_and_leaves_no_stray_file(path, monkeypatch, saves_that_work):
    fsync, allowed = os.fsync, list(range(saves_that_work))

    def filling(descriptor):
        if not allowed:
            raise OSError(errno.ENOSPC, "No space left on device")
        allowed.pop()
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", filling)
    with pytest.warns(RuntimeWarning, match="No space left.*run.npz"):
        assert solve(path).fun < 1e-20
    if saves_that_work:
        assert qnopt.load_state(path).nit == 0
    assert list(path.parent.iterdir()) == [path] * saves_that_work


def test_a_second_run_is_refused_while_the_first_has_the_file(path):
    alias = path.with_name("alias")
    alias.symlink_to(path)

    def second_run(_):
        with pytest.raises(BlockingIOError, match="Another run.*run.npz"):
            solve(alias)
        assert qnopt.load_state(path).nit < 3

    assert solve(path, callback=second_run, maxiter=2).nit == 2
    assert solve(alias).fun < 1e-20
    assert set(path.parent.iterdir()) == {path, alias}


KILLED_WITH_A_WORKER = """
import os, signal, sys, qnopt
from scipy.optimize import rosen

def fork_and_die(_):
    reading, writing = os.pipe()
    if not os.fork():
        os.write(writing, b"started")
        sys.stdin.read()
        os._exit(0)
    os.read(reading, 1)
    os.kill(os.getpid(), signal.SIGKILL)

qnopt.minimize(rosen, [0.0] * 4, callback=fork_and_die, options={"checkpoint": sys.argv[1]})
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_killed_runs_orphans_do_not_keep_the_file(path):
    command = [sys.executable, "-c", KILLED_WITH_A_WORKER, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        assert process.wait() < 0 and path.exists()
        assert solve(path, jac=None).fun < 1e-10
    assert list(path.parent.iterdir()) == [path]


def test_a_link_and_the_files_permissions_are_kept(path):
    link = path.with_name("link")
    link.symlink_to(path.name)
    solve(link, maxiter=2)
    path.chmod(0o600)
    solve(link, maxiter=5)
    assert link.is_symlink() and qnopt.load_state(path).nit == 5
    assert path.stat().st_mode & 0o777 == 0o600


def test_an_objective_may_change_the_working_folder(path, monkeypatch):
    elsewhere = path.with_name("elsewhere")
    elsewhere.mkdir()
    monkeypatch.chdir(path.parent)
    solve(path.name, lambda x: os.chdir(elsewhere) or rosen(x), maxiter=5)
    assert qnopt.load_state(path).nit == 5 and not list(elsewhere.iterdir())


@pytest.mark.parametrize("given", [True, "", 3])
def test_a_checkpoint_that_is_no_path_is_refused(given):
    with pytest.raises(ValueError, match="'checkpoint' must be the path"):
        solve(given)
