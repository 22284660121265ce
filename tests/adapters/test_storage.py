"""The device stores, on CPU tensors and, where there is one, on a GPU."""

import copy
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch

from qnopt.quasi_newton.methods import METHODS
from qnopt.torch import QuasiNewton, devices
from qnopt.torch.devices import DeviceRows
from qnopt.torch.storage import device_of, first_store

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=NO_GPU)]
STORES = ["ssbroyden-cubic", "l-bfgs", "l-ssbroyden"]


@pytest.fixture(autouse=True)
def _no_silent_transfers(monkeypatch):
    """NumPy reads a CPU tensor unasked, which would hide code that fails on a GPU's."""

    def refuse(*_, **__):
        raise TypeError("NumPy cannot read a tensor on a device.")

    monkeypatch.setattr(torch.Tensor, "__array__", refuse)


def store_of(optimizer):
    return optimizer.state["qnopt"]["carryover"].state.inverse_hessian


@pytest.mark.parametrize("device", DEVICES)
def test_dense_store_matches_the_plain_formula(device):
    rng, n = np.random.default_rng(0), 9
    store, matrix = first_store(METHODS["bfgs"], n, None, float, torch.device(device)), np.eye(n)
    for _ in range(80):
        (s, t, g), (a, b, c), factor = rng.normal(size=(3, n)), rng.random(3), 0.5 + rng.random()
        old, old_matrix = store, matrix
        store = store.plus(factor, s, t, (a, b, c))
        matrix = factor * matrix + np.c_[s, t] @ [[a, b], [b, c]] @ np.c_[s, t].T
        np.testing.assert_allclose(store.direction(g), -matrix @ g, atol=1e-9)
        np.testing.assert_allclose(old.direction(g), -old_matrix @ g, atol=1e-9)
    np.testing.assert_allclose(store.copy().todense(), matrix, atol=1e-9)
    assert np.array_equal(store.restarted(np.arange(n) + 1.0).todense(), np.diag(np.arange(n) + 1))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("method", STORES)
def test_a_device_run_follows_the_host_run(device, method, parameter, train, valley):
    options = {"method": method, "history_size": 4, "max_iter": 6}
    values = np.linspace(-0.5, 0.5, 10)
    x, y = parameter(values), parameter(values, device=device)
    on_host = QuasiNewton([x], **options)
    on_device = QuasiNewton([y], storage="cpu" if device == "cpu" else None, **options)
    train(on_host, lambda: valley(x), steps=2)
    train(on_device, lambda: valley(y), steps=2)
    torch.testing.assert_close(y.cpu(), x)
    store = store_of(on_device)
    assert device_of(store).type == device
    restarted = store.restarted(np.full(10, 4.0))
    assert device_of(restarted) == device_of(store)
    assert np.array_equal(restarted.direction(np.ones(10)), np.full(10, -4))
    train(on_device, lambda: valley(y), steps=60)
    assert valley(y) < 1e-18


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("method", STORES)
def test_curvature_moves_between_host_and_device(device, method, parameter, train, valley):
    x, y = parameter(), parameter()
    staying, moving = (QuasiNewton([p], method=method, max_iter=2) for p in (x, y))
    for storage in ("host", device, "host"):
        saved, moving = moving.state_dict(), QuasiNewton([y], storage=storage)
        moving.load_state_dict(saved)
        train(staying, lambda: valley(x), steps=1)
        train(moving, lambda: valley(y), steps=1)
        train(staying, lambda: valley(x), steps=1)
        moving.storage = "host" if storage == device else device
        train(moving, lambda: valley(y), steps=1)
    torch.testing.assert_close(y, x)


def test_a_matrix_too_large_for_the_device_is_refused():
    with pytest.raises(MemoryError, match="l-ssbroyden"):
        first_store(METHODS["bfgs"], 10**8, None, float, torch.device("cpu"))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_match_the_plain_formulas(device, dtype, monkeypatch):
    """In several blocks, around the end of the ring, and whatever torch may round."""
    monkeypatch.setattr(devices, "_BLOCK_ENTRIES", 40)
    rng, n = np.random.default_rng(0), 23
    rows, matrix = DeviceRows(n, 5, dtype, device=torch.device(device)), np.empty((0, n))
    with torch.autocast(device, torch.bfloat16):
        for count in range(9):
            if count == 3:
                weights = rng.normal(size=(2, 3))
                rows, expected = rows.transformed(weights), weights @ matrix
                matrix = rows.matrix().cpu().numpy().astype(float)
                np.testing.assert_allclose(
                    matrix, expected, rtol=2 * np.finfo(dtype).eps, atol=1e-14
                )
            if len(rows) == 4:
                rows, matrix = rows.without_oldest(1), matrix[1:]
            new, v = rng.normal(size=(2, n))
            rows, matrix = rows.appended(new, 0.3), np.vstack([matrix, (0.3 * new).astype(dtype)])
            w = rng.normal(size=(2, len(rows)))
            for result, expected in [
                (rows.project(v), matrix @ v),
                (rows.project_with_newest(v), [matrix @ v, matrix @ matrix[-1]]),
                (rows.combine(w[0], 2.0, v), w[0] @ matrix + 2 * v),
                (rows.combine_several(w, v), [w[0] @ matrix + v, w[1] @ matrix]),
            ]:
                np.testing.assert_allclose(result, expected, atol=1e-13)


@pytest.mark.parametrize("device", DEVICES)
def test_the_default_method_restarts_on_a_device_as_on_the_host(device, parameter, train):
    def valleys(x):
        return (100 * (x[1::2] - x[::2] ** 2) ** 2 + (1 - x[::2]) ** 2).sum()

    values, credits = np.random.default_rng(0).uniform(-2, 2, 60), []
    for storage in ("host", device):
        x = parameter(values)
        optimizer = QuasiNewton([x], storage=storage, max_iter=5)
        for _ in range(4):
            train(optimizer, lambda x=x: valleys(x), steps=1)
            optimizer.load_state_dict(optimizer.state_dict())
        credits.append(store_of(optimizer).staleness.credit)
    assert credits[1] == pytest.approx(credits[0]) and credits[0] != 1


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("method", ["l-ssbroyden", "l-bfgs"])
def test_nothing_as_large_as_the_rows_is_on_the_host(device, method, train):
    """tracemalloc sees NumPy's memory and not torch's, so on CPU tensors it stands for the host."""
    n, pairs, method = 9000, 100, replace(METHODS[method], adaptive_restart=False)
    x = torch.nn.Parameter(torch.ones(n, dtype=torch.float64, device=device))
    scales = torch.logspace(0, 5, n, device=device)
    options = {"method": method, "history_size": pairs, "storage": device, "max_iter": 210}
    optimizer = QuasiNewton([x], **options)
    train(QuasiNewton([x], **options | {"max_iter": 2}), lambda: (scales * x**2).sum(), steps=1)
    tracemalloc.start()
    try:
        train(optimizer, lambda: (scales * x**2).sum(), steps=1)
        held = optimizer.state_dict()
        optimizer.param_groups[0]["max_iter"] = 1
        train(optimizer, lambda: (scales * x**2).sum(), steps=1)
        optimizer.load_state_dict(held)
        twin = copy.deepcopy(optimizer)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    rows = store_of(twin).rows.matrix()
    assert rows.device.type == device and len(rows) >= 1.5 * pairs
    assert peak < rows.nbytes
