"""Nothing is lost: `state`, checkpoints, and every way of being interrupted."""

import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import rosen, rosen_der

import qnopt
from qnopt.linalg import packed


def solve(n=4, fun=rosen, method=None, jac=rosen_der, bounds=None, x0=None, **options):
    x0 = np.linspace(-1, 0.5, n) if x0 is None else x0
    return qnopt.minimize(fun, x0, method=method, jac=jac, bounds=bounds, options=options)


def assert_same_run(result, expected):
    for name in ("x", "fun", "jac", "nit", "nfev", "message"):
        assert_array_equal(result[name], expected[name])
    assert_array_equal(result.history.loss, expected.history.loss)
    assert_array_equal(
        result.state.inverse_hessian.todense(), expected.state.inverse_hessian.todense()
    )


@pytest.mark.parametrize(
    "given",
    [{}, {"n": 130}, {"jac": None}, {"bounds": [(-2, 0.8)]}, {"n": 130, "bounds": [(-2, 0.8)]}],
)
def test_a_resumed_run_equals_the_unbroken_one(method, given, tmp_path):
    for maxiter in (0, 1, 13, 32, 45, 90):
        resumed = solve(method=method, checkpoint=tmp_path / "run", maxiter=maxiter, **given)
    assert_same_run(resumed, solve(method=method, maxiter=90, **given))


@pytest.mark.parametrize("seed", [3, 4, 7])
def test_a_resume_remembers_that_x_is_rounded(seed, tmp_path):
    """The loss is float64, so the run learns only late that x's float32 limits it."""
    random = np.random.default_rng(seed)
    matrix, target = random.normal(size=(9, 5)), random.normal(size=9)

    def fit(x):
        outputs = np.tanh(matrix @ x.astype(np.float32))
        residuals = outputs - 2 * target
        return residuals @ residuals, 2 * (residuals * (1 - outputs**2)) @ matrix

    given = {"fun": fit, "jac": True, "n": 5, "x_precision": np.finfo(np.float32).eps}
    unbroken = solve(**given)
    for maxiter in [*range(0, unbroken.nit, 2), None]:
        resumed = solve(**given, checkpoint=tmp_path / "run", maxiter=maxiter)
    assert_same_run(resumed, unbroken)


@pytest.mark.parametrize("n", [4, 130])
def test_a_state_continues_a_run_and_can_be_used_again(method, n):
    first = solve(n, method=method, maxiter=10)
    for _ in range(2):
        second = solve(x0=first.x, method=method, state=first.state, maxiter=60)
        assert_array_equal(second.x, solve(n, method=method, maxiter=70).x)


def test_a_state_keeps_its_curvature_on_another_objective():
    rotation, _ = np.linalg.qr(np.random.default_rng(0).standard_normal((20, 20)))
    hessian = rotation * np.logspace(0, 4, 20) @ rotation.T

    def fit(centre, x0, **options):
        def function(x):
            return (x - centre) @ hessian @ (x - centre), 2 * hessian @ (x - centre)

        return solve(fun=function, jac=True, x0=x0, gtol=1e-6, **options)

    first = fit(1.0, np.zeros(20))
    warm = fit(1.1, first.x, state=first.state)
    assert_allclose(warm.x, 1.1, rtol=1e-6)
    assert warm.nfev < fit(1.1, first.x).nfev / 2


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_an_exception_leaves_the_last_good_state(error, tmp_path):
    calls = iter(range(20, -1, -1))

    def failing(x):
        if not next(calls):
            raise error
        return rosen(x)

    with pytest.raises(error) as caught:
        solve(fun=failing, checkpoint=tmp_path / "run")
    state = caught.value.qnopt_state
    assert state.nit > 5
    assert_array_equal(qnopt.load_state(tmp_path / "run").x, state.x)
    assert_array_equal(solve(x0=state.x, state=state).x, solve().x)
    assert_same_run(solve(checkpoint=tmp_path / "run"), solve())


def test_ctrl_c_in_the_middle_of_a_fold(tmp_path, monkeypatch, request):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs lack it.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    fold, folds = packed.fold, []

    def interrupted(*arguments):
        fold(*arguments)
        folds.append(None)
        if len(folds) == 2:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(packed, "fold", interrupted)
        solve(130, checkpoint=tmp_path / "run")
    later = {"maxiter": qnopt.load_state(tmp_path / "run").nit + 40}
    assert_same_run(solve(130, checkpoint=tmp_path / "run", **later), solve(130, **later))


KILLED = """
import sys, numpy as np, qnopt
from scipy.optimize import rosen, rosen_der
options = {"checkpoint": sys.argv[1], "checkpoint_interval": 0}
qnopt.minimize(rosen, np.linspace(-1, 0.5, 600), jac=rosen_der, options=options)
"""


def test_a_kill_during_a_write(tmp_path):
    path = tmp_path / "run"
    with subprocess.Popen([sys.executable, "-c", KILLED, path]) as process:
        while process.poll() is None and not (
            path.exists() and path.stat().st_size > 10**6 and Path(f"{path}.partial").exists()
        ):
            time.sleep(1e-4)
        process.kill()
    maxiter = qnopt.load_state(path).nit + 10
    assert process.returncode == -signal.SIGKILL
    assert_same_run(solve(600, checkpoint=path, maxiter=maxiter), solve(600, maxiter=maxiter))


def truncate(path):
    path.write_bytes(path.read_bytes()[:-200])


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[content.index(qnopt.load_state(path).x.tobytes())] ^= 1
    path.write_bytes(content)


def rewrite(**entries):
    return lambda path: np.savez(path, **{**np.load(path), **entries})


@pytest.mark.parametrize(
    "damage, given, words",
    [
        (truncate, {}, "damaged"),
        (flip_a_bit, {}, "damaged"),
        (lambda path: path.write_text(""), {}, "not a qnopt checkpoint"),
        (lambda path: np.savez(path, x=[1]), {}, "not a qnopt checkpoint"),
        (rewrite(version=99), {}, "newer qnopt"),
        (rewrite(), {"n": 5}, "has 4 variables, but x0 has 5"),
        (rewrite(), {"method": "l-bfgs"}, "made by method"),
        (rewrite(), {"fun": lambda x: 2 * rosen(x)}, "another objective"),
        (rewrite(), {"bounds": [(5, 6)]}, "outside these bounds"),
    ],
)
def test_a_bad_checkpoint_is_refused_and_left_alone(damage, given, words, tmp_path):
    path = tmp_path / "run.npz"
    solve(checkpoint=path, maxiter=5)
    damage(path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=words):
        solve(checkpoint=path, **given)
    assert path.read_bytes() == before


@pytest.mark.parametrize("name, n", [("bfgs", 4), ("ssbroyden", 97), ("l-bfgs", 4)])
def test_checkpoints_of_version_1_still_open(name, n, tmp_path):
    stored = Path(__file__).parents[1] / "stored/version-1" / f"checkpoint-1-{name}.npz"
    (tmp_path / "run").write_bytes(stored.read_bytes())
    method = replace(qnopt.METHODS[name], uses_quadratics=False)  # As it was then.
    result = solve(n, method=method, checkpoint=tmp_path / "run", maxiter=8)
    assert_array_equal(result.history.loss[:5], np.load(stored)["history"][:, 0])
    assert_allclose(result.x, solve(n, method=method, maxiter=8).x, atol=1e-6)


def test_a_version_1_checkpoint_keeps_its_method_when_none_is_named(tmp_path):
    stored = Path(__file__).parents[1] / "stored/version-1/checkpoint-1-l-bfgs.npz"
    (tmp_path / "run").write_bytes(stored.read_bytes())
    result = solve(checkpoint=tmp_path / "run")
    assert result.method == "l-bfgs" != solve(maxiter=0).method
    assert result.success and result.fun < 1e-12
    assert_array_equal(result.history.loss[:5], np.load(stored)["history"][:, 0])


def test_with_no_method_named_a_state_gets_one_that_suits_it(method):
    first = solve(method=method, maxiter=10)
    second = solve(x0=first.x, state=first.state)
    assert second.success and second.fun < 1e-12
    assert second.state.inverse_hessian.kind == first.state.inverse_hessian.kind
