"""The device stores, on CPU tensors and, where there is one, on a GPU."""

import numpy as np
import pytest
import torch

from qnopt.quasi_newton.methods import METHODS
from qnopt.torch import QuasiNewton
from qnopt.torch.storage import DeviceDense, first_store

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=NO_GPU)]


def store_of(optimizer):
    return optimizer.state["qnopt"]["carryover"].state.inverse_hessian


@pytest.mark.parametrize("device", DEVICES)
def test_dense_store_matches_the_plain_formula(device):
    rng, n = np.random.default_rng(0), 9
    store, matrix = first_store(METHODS["bfgs"], n, 0, torch.device(device)), np.eye(n)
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
@pytest.mark.parametrize(("method", "kind"), [("ssbroyden", DeviceDense)])
def test_a_device_run_follows_the_host_run(device, method, kind, parameter, train, valley):
    options = {"method": method, "history_size": 4, "max_iter": 6}
    values = np.linspace(-0.5, 0.5, 10)
    x, y = parameter(values), parameter(values, device=device)
    on_host = QuasiNewton([x], **options)
    on_device = QuasiNewton([y], storage="cpu" if device == "cpu" else None, **options)
    train(on_host, lambda: valley(x), steps=2)
    train(on_device, lambda: valley(y), steps=2)
    torch.testing.assert_close(y.cpu(), x)
    store = store_of(on_device)
    assert type(store) is kind and store.device.type == device
    restarted = store.restarted(np.full(10, 4.0))
    assert restarted.device == store.device and np.array_equal(restarted.todense(), 4 * np.eye(10))
    train(on_device, lambda: valley(y), steps=60)
    assert valley(y) < 1e-18


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("method", ["ssbroyden", "l-bfgs"])
def test_curvature_moves_between_host_and_device(device, method, parameter, train, valley):
    x, y = parameter(), parameter()
    staying, moving = (QuasiNewton([p], method=method, max_iter=4) for p in (x, y))
    for storage in ("host", device, "host"):
        saved, moving = moving.state_dict(), QuasiNewton([y], storage=storage)
        moving.load_state_dict(saved)
        train(staying, lambda: valley(x), steps=1)
        train(moving, lambda: valley(y), steps=1)
    torch.testing.assert_close(y, x)


def test_a_matrix_too_large_for_the_device_is_refused():
    with pytest.raises(MemoryError, match="l-bfgs"):
        first_store(METHODS["bfgs"], 10**8, 0, torch.device("cpu"))
