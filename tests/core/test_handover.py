import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from scipy.optimize import rosen, rosen_der, rosen_hess

import qnopt

START = [-1.2, 1.0]


@pytest.mark.parametrize(
    ("method", "given"),
    [
        ("Nelder-Mead", {"options": {"adaptive": True}, "tol": 1e-3}),
        ("POWELL", {"bounds": [(-2, 1.5)] * 2}),
        ("TNC", {"jac": rosen_der, "options": {"maxfun": 9}}),
        ("trust-constr", {"jac": rosen_der, "options": {"maxiter": 9}}),
        ("trust-exact", {"jac": rosen_der, "hess": rosen_hess}),
        (
            "COBYLA",
            {"constraints": {"type": "ineq", "fun": np.negative}, "options": {"maxiter": 9}},
        ),
    ],
)
def test_scipy_runs_its_other_methods(method, given):
    ours = qnopt.minimize(rosen, START, method=method, **given)
    theirs = optimize.minimize(rosen, START, method=method, **given)
    assert_array_equal(ours.x, theirs.x)
    assert ours.nfev == theirs.nfev and ours.method == f"scipy-{method.lower()}"


def test_a_callable_gets_its_options():
    def mine(fun, x0, stride, maxtime=None, **rest):
        return optimize.OptimizeResult(x=x0 + stride, maxtime=maxtime)

    result = qnopt.minimize(rosen, START, method=mine, options={"stride": 1, "maxtime": 5})
    assert_allclose(result.x, [-0.2, 2])
    assert (result.method, result.maxtime) == ("scipy-mine", 5)
    with pytest.raises(ValueError, match="'progress' is qnopt's own"):
        qnopt.minimize(rosen, START, method=mine, options={"stride": 1, "progress": True})

    result = qnopt.minimize(rosen, START, method=qnopt.scipy_method("bfgs"), options={"maxtime": 0})
    assert (result.method, result.reason) == ("bfgs", "maxtime")


def test_an_option_that_scipy_would_ignore_is_refused():
    with pytest.raises(ValueError, match="'checkpoint' is qnopt's own, and method 'cg'"):
        qnopt.minimize(rosen, START, method="CG", options={"checkpoint": "run.npz"})


@pytest.mark.parametrize("name", ["fmin_bfgs", "fmin_l_bfgs_b"])
def test_the_older_functions_have_scipys_parameters(name):
    ours, theirs = (inspect.signature(getattr(home, name)).parameters for home in (qnopt, optimize))
    assert [key for key in ours if key in theirs] == list(theirs)


@pytest.mark.parametrize("full_output", [0, 1])
@pytest.mark.parametrize("retall", [0, 1])
def test_fmin_bfgs_returns_what_scipy_does(full_output, retall):
    given = {"full_output": full_output, "retall": retall, "disp": 0}
    ours, theirs = (home.fmin_bfgs(rosen, START, rosen_der, **given) for home in (qnopt, optimize))
    assert isinstance(ours, type(theirs))
    assert [np.shape(item)[-1:] for item in ours] == [np.shape(item)[-1:] for item in theirs]
    assert_allclose(ours[0] if full_output or retall else ours, 1, atol=1e-4)


@pytest.mark.parametrize(
    "given",
    [
        {"func": lambda x, a: (a * rosen(x), a * rosen_der(x))},
        {"func": lambda x, a: a * rosen(x), "fprime": lambda x, a: a * rosen_der(x)},
        {"func": lambda x, a: a * rosen(x), "approx_grad": True},
    ],
)
def test_fmin_l_bfgs_b_returns_what_scipy_does(given):
    given = {**given, "x0": START, "args": (2,), "bounds": [(None, 0.5)] * 2}
    x, f, details = qnopt.fmin_l_bfgs_b(**given)
    assert_allclose([*x, f], [0.5, 0.25, 0.5], atol=1e-5)
    assert set(details) == set(optimize.fmin_l_bfgs_b(**given)[2]) and details["warnflag"] == 0
    assert qnopt.fmin_l_bfgs_b(**given, maxiter=2)[2]["warnflag"] == 1
