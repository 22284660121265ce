import pytest
import torch
from torch import nn


def _valley(x):
    return (30 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def _train(optimizer, loss_of, steps=10):
    calls = 0

    def closure():
        nonlocal calls
        calls += 1
        optimizer.zero_grad()
        loss = loss_of()
        loss.backward()
        return loss

    for _ in range(steps):
        optimizer.step(closure)
    return calls


@pytest.fixture(autouse=True)
def _one_torch_thread():
    """These models are tiny, and spinning threads only slow a parallel test run."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def valley():
    """A curved valley, in any framework, with its minimum 0 at (1, ..., 1)."""
    return _valley


@pytest.fixture
def train():
    """`train(optimizer, loss_of, steps)` returns the number of closure calls."""
    return _train


@pytest.fixture
def parameter():
    def make(values=(-0.7, 1.4, 0.3), dtype=torch.float64, device="cpu"):
        return nn.Parameter(torch.tensor(values, dtype=dtype, device=device))

    return make
