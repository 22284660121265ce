import sys
import threading
from functools import partial
from importlib.util import find_spec

import numpy as np
import pytest
import scipy.optimize

import bench
import problems
import qnopt
from bench.suite.measuring.cases import Limits
from bench.suite.naming.cutest_sets import CUTEST_SETS
from bench.suite.naming.problems import read_problems
from bench.suite.naming.solvers import read_solvers
from bench.suite.user_code.pickling import pickled


def test_solvers_are_every_combination_and_peers_keep_their_own_search():
    solvers = read_solvers("BFGS, scipy_bfgs", ["Wolfe", "exact"], ["himmelblau", "gtol=1e-3"])
    assert [solver.name for solver in solvers] == [
        "bfgs (wolfe, himmelblau)",
        "bfgs (exact, himmelblau)",
        "bfgs (wolfe, gtol=0.001)",
        "bfgs (exact, gtol=0.001)",
        "scipy-bfgs (himmelblau)",
        "scipy-bfgs (gtol=0.001)",
    ]


def names(methods, limits=Limits.NONE):
    return [solver.name for solver in read_solvers(methods, "wolfe", "precision", limits)]


def test_scipy_methods_go_by_their_own_names():
    given = ["Nelder-Mead", "trust_constr", "scipy-SLSQP", "SLSQP", "L-BFGS-B"]
    expected = ["scipy-nelder-mead", "scipy-trust-constr", "scipy-slsqp", "sqp", "l-bfgs"]
    assert names(given) == expected


def test_a_set_holds_the_solvers_that_can_take_the_problems():
    assert names("peers", Limits.BOUNDS) == ["scipy-l-bfgs-b"]
    assert names("all", Limits.CONSTRAINTS) == ["sqp", "scipy-slsqp", "scipy-trust-constr"]


def test_functions_are_named_after_themselves_or_by_a_dict():
    minimize = scipy.optimize.minimize
    given = [minimize, partial(minimize, method="CG"), {"mine": lambda fun, x0: None}]
    assert names(given) == ["minimize", "minimize:method=CG", "mine"]


def test_a_file_gives_its_own_solvers_or_the_one_that_is_named(tmp_path):
    (file := tmp_path / "own.py").write_text(
        "from functools import partial\n"
        "from scipy.optimize import minimize\n"
        "def helper(x): ...\n"
        "def descent(fun, x0, **more): ...\n"
        "def odd(f, start, options): ...\n"
        "powell = partial(minimize, method='Powell')\n"
    )
    assert names(file) == ["descent", "powell"]
    assert names(f"{file}:odd:rate=0.1") == ["odd:rate=0.1"]
    with pytest.raises(ValueError, match="defines no 'even'"):
        names(f"{file}:even")


def test_the_equations_are_all_that_are_shipped():
    specs = read_problems("pde:layers=1:width=4:points=64")
    assert [spec.key for spec in specs] == list(problems.NAMES)


@pytest.mark.skipif(not find_spec("optiprofiler"), reason="needs the cutest extra")
def test_each_cutest_set_holds_its_kind_of_problem():
    kinds = [Limits.NONE, Limits.BOUNDS, Limits.CONSTRAINTS, *[Limits.NONE, Limits.BOUNDS] * 2]
    for title, kind in zip(CUTEST_SETS, kinds, strict=True):
        assert {spec.limits for spec in read_problems(title)} == {kind}
    assert len(read_problems(list(CUTEST_SETS))) == sum(map(len, CUTEST_SETS.values()))


@pytest.mark.parametrize(
    ("package", "settings", "extra"),
    [
        ("torch", {"methods": "torch-lbfgs"}, "peers"),
        ("distributed", {"scheduler": "unused"}, "dask"),
    ],
)
def test_a_missing_package_comes_with_a_command(suite, monkeypatch, package, settings, extra):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ModuleNotFoundError, match=rf'pip install "\.\[{extra}\]"'):
        suite("wood", **settings)


def test_a_problem_named_twice_runs_once():
    assert len(read_problems(["classic", "Wood", "tridia:200", "tridia:7"])) == 36


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"problems": "rosenbrok"}, "Did you mean 'rosenbrock'"),
        ({"problems": []}, "no problems"),
        ({"problems": "wood:width=3"}, "Only the equations"),
        ({"problems": "cbs:wdith=3"}, "wdith"),
        ({"problems": "missing.py"}, "no file"),
        ({"problems": np.sum}, "or a Problem"),
        ({"problems": bench.Problem("p", np.sum, [np.nan])}, "'p'.*not finite"),
        ({"problems": bench.Problem("p", threading.Lock().acquire, [1])}, "cannot be sent"),
        ({"problems": bench.Problem("p", np.sum, [1], constraints={})}, "function, lower, upper"),
        ({"methods": {"mine": 3}}, "Method or a function"),
        ({"methods": "bgfs"}, "Did you mean 'bfgs'"),
        ({"methods": "bfgs:uguard=0"}, "u_guard"),
        ({"methods": "bfgs:c2=7"}, "c2"),
        ({"methods": ["bfgs", qnopt.Method("bfgs", scaled_start=True)]}, "Two different"),
        ({"line_searches": "armijo"}, "strong-wolfe"),
        ({"stops": "gtol"}, "himmelblau"),
        ({"seeds": 0}, "seeds"),
        ({"jobs": 0}, "jobs"),
        ({"timeout": -1}, "timeout"),
        ({"tolerance": 7}, "tolerance"),
        ({"baseline": "newton"}, "baseline"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(suite, tmp_path, settings, cause):
    with pytest.raises((ValueError, OSError), match=cause):
        suite(**{"problems": "wood", "methods": "bfgs"} | settings)
    assert not (tmp_path / "out").exists()


SOURCE = """
import functools, numpy as np, bench
DATA = np.array([1.0, 2.0])
def helper(x, power=2):
    return np.sum((x - DATA) ** power)
class Model:
    def __init__(self, weight):
        self.weight = weight
    def __call__(self, x, shift):
        return self.weight * helper(x) + shift, 2 * self.weight * (x - DATA)
def wrap(function, factor):
    return lambda x: [factor * part for part in function(x)]
problem = bench.Problem("p", wrap(functools.partial(Model(3), shift=4), 5), [6, 7])
"""


def digest_of(source, tmp_path):
    (tmp_path / "own.py").write_text(source)
    return read_problems(tmp_path / "own.py")[0].pickled.digest


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("2.0]", "2.5]"),
        ("power=2", "power=4"),
        ("np.sum", "np.max"),
        ("+ shift", "- shift"),
        ("Model(3)", "Model(1)"),
        ("shift=4", "shift=0"),
        ("), 5)", "), 1)"),
        ("[6, 7]", "[6, 8]"),
    ],
)
def test_any_change_to_an_objective_changes_its_digest(tmp_path, old, new):
    assert digest_of(SOURCE, tmp_path) != digest_of(SOURCE.replace(old, new), tmp_path)


def test_comments_and_unrelated_code_leave_the_digest_alone(tmp_path):
    assert digest_of(SOURCE, tmp_path) == digest_of("# Note.\nother = 1\n" + SOURCE, tmp_path)


def test_a_torch_model_is_known_by_its_weights():
    torch = pytest.importorskip("torch")
    first, second = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
    assert pickled(first, "").digest != pickled(second, "").digest
    second.load_state_dict(first.state_dict())
    assert pickled(first, "").digest == pickled(second, "").digest
