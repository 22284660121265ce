"""Files that earlier versions wrote open whole: what is read is what was written."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import rosen, rosen_der

import qnopt

STORED = Path(__file__).parents[1] / "stored/version-1"
BOUNDS = [(-2.0, 0.8) if i % 3 == 0 else (None, None) for i in range(20)]
CALLS = {
    "dense-small.npz": {"x0": np.zeros(6)},
    "dense-large.npz": {"x0": np.zeros(150)},
    "l-bfgs-bounded.npz": {"x0": np.zeros(20), "method": "l-bfgs", "bounds": BOUNDS},
}
OPTIONAL = {"free", "steps"}


def written_matrix(stored):
    """H by the plain formula, from a version 1 state's entries."""
    kind, n = str(stored["curvature"]), len(stored["x"])
    if kind == "square":
        return np.triu(stored["curvature.matrix"]) + np.triu(stored["curvature.matrix"], 1).T
    if kind == "device":
        base, left, right = (stored[f"curvature.{name}"] for name in ("base", "left", "right"))
        return stored["curvature.scale"] * base + left.T @ right
    rows = np.asarray(stored["curvature.rows"]).reshape(-1, 2, n)
    if kind == "triangle":
        base = np.zeros((n, n))
        base[np.tril_indices(n)] = stored["curvature.base"]
        terms = np.einsum("kai,kab,kbj->ij", rows, stored["curvature.weights"], rows)
        return stored["curvature.scale"] * (base + np.tril(base, -1).T + terms)
    s, y = rows[-1]
    matrix = (s @ y) / (y @ y) * np.eye(n)
    for s, y in rows:
        v = np.eye(n) - np.outer(s, y) / (s @ y)
        matrix = v @ matrix @ v.T + np.outer(s, s) / (s @ y)
    units = np.asarray(stored["curvature.units"])
    return matrix * np.outer(units, units) if len(units) else matrix


def assert_state_is(state, stored):
    assert_array_equal(state.x, stored["x"])
    assert_array_equal(state.point.g, stored["g"])
    assert (state.point.f, state.nit) == (stored["f"], stored["nit"])
    matrix = written_matrix(stored)
    assert_allclose(state.inverse_hessian.todense(), matrix, atol=1e-11 * np.abs(matrix).max())


@pytest.mark.parametrize("name", CALLS)
def test_a_checkpoint_opens_whole_and_goes_on(name, tmp_path):
    stored, path = np.load(STORED / name), shutil.copy(STORED / name, tmp_path)
    assert_state_is(qnopt.load_state(path), stored)
    result = qnopt.minimize(rosen, jac=rosen_der, **CALLS[name], options={"checkpoint": path})
    assert_array_equal(result.history.loss[: stored["nit"]], stored["history"][:, 0])
    assert result.reason == "stationary"
    assert_allclose(result.fun, qnopt.minimize(rosen, jac=rosen_der, **CALLS[name]).fun, atol=1e-9)


@pytest.mark.parametrize("method", ["ssbroyden-cubic", "l-ssbroyden", "l-bfgs"])
def test_a_state_of_version_2_opens_whole_and_goes_on(method, tmp_path):
    path = shutil.copy(STORED.with_name("version-2") / f"{method}.npz", tmp_path)
    stored, state = dict(np.load(path)), qnopt.load_state(path)
    read = state.arrays()
    assert read.keys() - stored.keys() == {"is_parabola"}
    for name in read.keys() & stored.keys() - {"state_version"}:
        assert_array_equal(read[name], stored[name])
    options = {"checkpoint": path}
    result = qnopt.minimize(rosen, state.x, jac=rosen_der, method=method, options=options)
    assert_array_equal(result.history.loss[:6], stored["history"][:, 0])
    assert result.reason == "stationary" and result.fun < 1e-12


@pytest.mark.parametrize("name", CALLS)
def test_a_checkpoint_that_lacks_an_entry_is_refused(name, tmp_path):
    stored = dict(np.load(STORED / name))
    for missing in stored.keys() - OPTIONAL:
        np.savez(tmp_path / name, **{key: stored[key] for key in stored if key != missing})
        with pytest.raises(ValueError, match="lacks|is not a qnopt checkpoint"):
            qnopt.load_state(tmp_path / name)


@pytest.mark.parametrize("name", ["torch-dense.pt", "torch-l-bfgs.pt", "torch-device.pt"])
def test_a_torch_state_dict_opens_whole(name):
    torch = pytest.importorskip("torch")
    layers = torch.nn.Linear(1, 6), torch.nn.Tanh(), torch.nn.Linear(6, 1)
    model = torch.nn.Sequential(*layers).double()
    saved = torch.load(STORED / name, weights_only=True)
    stored = {
        key: np.asarray(v) for key, v in saved["optimizer"]["state"]["qnopt"]["state"].items()
    }
    model.load_state_dict(saved["model"])
    optimizer = qnopt.torch.QuasiNewton(model.parameters())
    optimizer.load_state_dict(saved["optimizer"])

    assert_array_equal(
        torch.nn.utils.parameters_to_vector(model.parameters()).detach(), stored["x"]
    )
    assert_state_is(optimizer.state["qnopt"]["carryover"].state, stored)
    del saved["optimizer"]["state"]["qnopt"]["state"]["noise"]
    with pytest.raises(ValueError, match="lacks 'noise'"):
        optimizer.load_state_dict(saved["optimizer"])
