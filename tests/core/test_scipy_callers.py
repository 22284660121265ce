"""qnopt as a method inside other libraries."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.optimize import rosen, rosen_der
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel

import qnopt

METHOD = qnopt.scipy_method("ssbroyden")


def two_wells(x):
    return (x[0] ** 2 - 1) ** 2 + 0.3 * x[0] + (x[1] - 0.2) ** 2


def test_inside_minimize(recorded):
    function, points = recorded(lambda x: (rosen(x), rosen_der(x))), []
    result = optimize.minimize(
        function, [0, 0], jac=True, method=METHOD, bounds=[(0, 0.5)] * 2, callback=points.append
    )
    assert result.success and len(points) == result.nit and len(function.points) == result.nfev
    assert_allclose(result.x, [0.5, 0.25])


def test_presets_restore_what_callers_drop():
    method = qnopt.scipy_method("bfgs", jac="cs", bounds=[(2, 3)], maxiter=50)
    result = optimize.minimize(rosen, [2.5, 2.5], method=method, options={"maxiter": 0})
    assert_allclose(result.x, [2, 3])
    assert optimize.minimize(rosen, [0, 0], method=METHOD, tol=1e-2).reason == "gtol"
    with pytest.raises(ValueError, match="Unknown method"):
        qnopt.scipy_method("powell")


BOX = [(-2, 2)] * 2
LOCAL = {"method": METHOD, "bounds": BOX}


@pytest.mark.filterwarnings("error::scipy.optimize.OptimizeWarning")
@pytest.mark.parametrize(
    "search",
    [
        lambda: optimize.basinhopping(
            two_wells, [1, 1], 20, stepsize=2, minimizer_kwargs=LOCAL, rng=0
        ),
        lambda: optimize.dual_annealing(two_wells, BOX, maxiter=30, minimizer_kwargs=LOCAL, rng=0),
        lambda: optimize.shgo(two_wells, BOX, n=32, minimizer_kwargs={"method": METHOD}),
        lambda: optimize.differential_evolution(two_wells, BOX, polish=qnopt.minimize, rng=0),
    ],
)
def test_inside_global_optimizers(search):
    assert_allclose(search().x, [np.roots([4, 0, -4, 0.3]).min(), 0.2], atol=1e-5)


@pytest.mark.filterwarnings("error")
def test_inside_statsmodels():
    rng = np.random.default_rng(0)
    features = sm.add_constant(rng.standard_normal((200, 2)))
    model = sm.Logit(features @ [0.5, 1, -2] > rng.logistic(size=200), features)
    fit = model.fit(method="minimize", min_method=METHOD, disp=False)
    assert fit.mle_retvals["converged"]
    assert_allclose(fit.params, model.fit(disp=False).params, rtol=1e-6)


def test_inside_a_gaussian_process():
    def optimizer(objective, theta, bounds):
        result = qnopt.minimize(objective, theta, jac=True, bounds=bounds)
        assert result.success
        return result.x, result.fun

    rng = np.random.default_rng(0)
    x = rng.uniform(0, 6, (40, 1))
    y = np.sin(x[:, 0]) + 0.1 * rng.standard_normal(40)
    ours, theirs = (
        GaussianProcessRegressor(1.0 * RBF() + WhiteKernel(), optimizer=choice).fit(x, y)
        for choice in (optimizer, "fmin_l_bfgs_b")
    )
    assert_allclose(ours.kernel_.theta, theirs.kernel_.theta, atol=1e-3)
