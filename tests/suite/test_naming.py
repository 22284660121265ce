import threading

import numpy as np
import pytest

import bench
import qnopt
from bench.suite import naming
from bench.suite.user_code.pickling import pack


def test_solvers_are_every_combination_and_peers_keep_their_own_search():
    solvers = naming.solvers("BFGS, scipy_bfgs", ["Wolfe", "exact"], ["himmelblau", "gtol=1e-3"])
    assert [solver.name for solver in solvers] == [
        "bfgs (wolfe, himmelblau)",
        "bfgs (exact, himmelblau)",
        "bfgs (wolfe, gtol=0.001)",
        "bfgs (exact, gtol=0.001)",
        "scipy-bfgs (himmelblau)",
        "scipy-bfgs (gtol=0.001)",
    ]


def test_a_problem_named_twice_runs_once():
    assert len(naming.sources(["classic", "Wood", "tridia:200", "tridia:7"])) == 36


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
    return naming.sources(tmp_path / "own.py")[0].parcel.digest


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
    assert pack(first, "").digest != pack(second, "").digest
    second.load_state_dict(first.state_dict())
    assert pack(first, "").digest == pack(second, "").digest
