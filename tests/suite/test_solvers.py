"""The suite's counts, checked against what each library reports when it is called directly."""

from importlib.util import find_spec
from pathlib import Path

import numba
import numpy as np
import pytest
import scipy.optimize

import problems
import qnopt
from bench.suite import naming
from bench.suite.measuring import cutest
from bench.suite.measuring.jobs import Job, measure
from problems import classic

WOOD = classic.get("wood")
needs_cutest = pytest.mark.skipif(not find_spec("optiprofiler"), reason="needs the cutest extra")


def run(method, problem="wood", stop="precision", search="strong-wolfe", seed=0, budget=2000):
    (source,), (solver,) = naming.sources(problem), naming.solvers(method, search, stop)
    return measure(Job(source, seed, solver, budget, np.inf, 1, ""))


def counts(fields):
    return fields["evaluations"], fields["iterations"]


@pytest.mark.parametrize("search", ["strong-wolfe", "wolfe", "exact"])
@pytest.mark.parametrize("stop", ["precision", "himmelblau"])
def test_our_counts(search, stop):
    options = {"line_search": search, "stop": None if stop == "precision" else stop, "c2": 0.5}
    direct = qnopt.minimize(WOOD.value_and_grad, WOOD.x0, (), "mbfgs-y", True, options=options)
    assert counts(run("mbfgs-y:c2=0.5", stop=stop, search=search)) == (direct.nfev, direct.nit)


@pytest.mark.parametrize(("method", "more"), [("BFGS", {}), ("L-BFGS-B", {"ftol": 0})])
def test_scipy_counts(method, more):
    options = {"gtol": 1e-6} | more
    direct = scipy.optimize.minimize(
        WOOD.value_and_grad, WOOD.x0, (), method, True, options=options
    )
    assert counts(run(f"scipy-{method}", stop="gtol=1e-6")) == (direct.nfev, direct.nit)


def test_torch_counts():
    torch = pytest.importorskip("torch")
    x = torch.tensor(WOOD.x0, requires_grad=True)
    optimizer = torch.optim.LBFGS([x], max_iter=30, max_eval=999, line_search_fn="strong_wolfe")

    def closure():
        f, g = WOOD.value_and_grad(x.detach().numpy())
        x.grad = torch.tensor(g)
        return f

    optimizer.step(closure)
    fields = run("torch-lbfgs:max_iter=30")
    assert counts(fields) == (optimizer.state[x]["func_evals"], 30)
    assert fields["loss"] == closure()


@pytest.mark.parametrize("name", ["optimistix-bfgs", "optimistix-lbfgs", "ssbroyden-optimistix"])
def test_optimistix_takes_the_steps_it_takes_on_a_jax_function(name, monkeypatch):
    monkeypatch.setenv("SSBROYDEN_ENABLE_X64", "0")  # Or importing it would affect other tests.
    optimistix = pytest.importorskip("optimistix")
    import jax

    with jax.enable_x64():
        if name.startswith("ssbroyden"):
            sso = pytest.importorskip("ssbroyden_optimistix")
            solver = sso.SSBroyden(0, 0, search=sso.Zoom(initial_guess_strategy="one"))
        else:
            solver = getattr(optimistix, name.removeprefix("optimistix-").upper())(0, 0)
        direct = optimistix.minimise(
            lambda x, _: 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2,
            solver,
            jax.numpy.array([-1.2, 1]),
            max_steps=25,
            throw=False,
        )
        fields = run(name, "rosenbrock", budget=25)
    assert counts(fields) == (25, int(direct.state.num_accepted_steps) - 1)
    assert fields["loss"] == pytest.approx(float(direct.state.f_info.f), rel=1e-6)


@pytest.mark.parametrize("method", ["ssbroyden", "l-bfgs", "scipy-bfgs", "scipy-l-bfgs-b"])
def test_all_get_the_same_start_and_budget(method):
    fields = run(method, seed=2, budget=17)
    assert (fields["outcome"], fields["evaluations"]) == ("budget", 17)
    assert fields["trace"][0][3] == run("bfgs", seed=2, budget=1)["loss"]
    assert fields["start"] not in (run("bfgs", seed=s, budget=1)["loss"] for s in (0, 1))


def test_himmelblau_ends_a_peer_early():
    early, full = (run("scipy-bfgs", stop=stop) for stop in ("himmelblau", "precision"))
    assert "Himmelblau" in early["message"]
    assert early["evaluations"] < full["evaluations"]


@needs_cutest
def test_cutest_agrees_with_our_own_function():
    value_and_grad, x0, bounds = cutest.load("rosenbr")
    f, g = classic.get("rosenbrock").value_and_grad(x0)
    assert bounds is None
    assert np.r_[value_and_grad(x0)] == pytest.approx(np.r_[f, g])
    with pytest.raises(ValueError, match="general constraints"):
        cutest.load("HS71")


@needs_cutest
def test_bounds_are_kept_or_refused():
    for method in ("ssbroyden", "scipy-l-bfgs-b"):
        assert run(method, "cutest:HS45")["loss"] == pytest.approx(1)
    assert "takes no bounds" in run("scipy-bfgs", "cutest:HS45")["message"]


def test_an_equation_reports_its_error():
    fields = run("ssbroyden", "cbs:layers=1:width=4:points=64", budget=60)
    assert fields["loss"] < fields["start"] / 10
    assert 0 < fields["error"] < 1


def test_an_equation_from_a_file_is_the_same_problem():
    path = Path(problems.__file__).with_name("equations") / "cbs.py"
    options = ":layers=1:width=4:points=64"
    own, shipped = (run("bfgs", f"{name}{options}", seed=1, budget=9) for name in (path, "cbs"))
    assert own["loss"] == shipped["loss"]


def test_an_objective_that_cannot_be_pickled_is_built_from_its_file(tmp_path):
    (tmp_path / "locked.py").write_text(
        "import threading, bench\n"
        "lock = threading.Lock()\n"
        "def bowl(x):\n"
        "    with lock:\n"
        "        return x @ x + 3, 2 * x\n"
        "problem = bench.Problem('locked', bowl, [1, 2])\n"
    )
    assert run("bfgs", tmp_path / "locked.py")["loss"] == pytest.approx(3)


def test_compiling_in_the_middle_of_a_run_is_reported_apart():
    kernel = numba.njit(lambda b: b / b)
    method = qnopt.Method("compiled", update=lambda b, h, n: (kernel(b), 1.0))
    fields = run(method, budget=6)
    assert fields["iterations"] > 0
    assert fields["trace"][-1][2] <= fields["seconds"] < fields["compile_seconds"]
