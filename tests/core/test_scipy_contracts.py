"""Arguments in the forms that SciPy accepts."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.optimize import rosen, rosen_der

import qnopt


def solve(**given):
    return qnopt.minimize(rosen, [-1.2, 1, 0.5], jac=rosen_der, **given)


@pytest.mark.parametrize(
    "bounds",
    [
        [(np.array([-2.0]), 0.5), (None, 2), (0, np.array([2]))],
        [np.array([-2, 0.5]), (None, np.array([[2.0]])), ([0], np.float32(2))],
        zip([np.array([-2]), -np.inf, np.array(0)], [0.5, 2, 2], strict=True),
    ],
)
def test_bounds_may_mix_numbers_and_arrays_of_one_entry(bounds):
    assert_array_equal(solve(bounds=bounds).x, solve(bounds=[(-2, 0.5), (None, 2), (0, 2)]).x)


@pytest.mark.parametrize("pair", [(np.zeros(2), 1), (0, 1, 2), 0, (np.zeros(1),)])
def test_a_bound_that_is_no_pair_of_numbers_is_refused(pair):
    with pytest.raises(ValueError, match="pairs of numbers"):
        solve(bounds=[pair, (0, 1), (0, 1)])


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated at once")
def test_a_callback_whose_annotations_cannot_be_evaluated():
    seen = []

    def callback(intermediate_result: ImportedOnlyForTypeChecking):  # noqa: F821
        seen.append(intermediate_result.fun)

    assert solve(callback=callback).fun == seen[-1]


@pytest.mark.parametrize("value", [np.inf, np.nan, 2.5, 0])
@pytest.mark.parametrize("name", ["maxcor", "maxls"])
def test_a_count_that_is_not_whole_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=f"{name}' must be a whole number"):
        solve(method="l-bfgs-b", options={name: value})


def test_tol_gives_way_to_a_named_tolerance():
    assert solve(tol=1e9).nit == 0
    assert solve(tol=1e9, options={"GTOL": 1e-6}).fun < 1e-10


@pytest.mark.parametrize("jac", [None, "3-point", "cs"])
@pytest.mark.parametrize("workers", [None, map])
def test_nfev_counts_the_calls_that_were_made(workers, jac, recorded):
    for maxfun in range(1, 60, 3):
        function = recorded(rosen)
        options = {"workers": workers, "maxfun": maxfun}
        result = qnopt.minimize(function, np.zeros(10), jac=jac, options=options)
        assert result.nfev == len(function.points) <= maxfun
