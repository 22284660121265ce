"""Learn from a stream of batches, beside Adam on as many samples. It takes about a minute."""

import sys

import torch
from torch import nn

from qnopt.torch import QuasiNewton

SAMPLES = 3_000_000  # Rows through the network. A batch counts again at each closure call.
SEED = int(sys.argv[1]) if len(sys.argv) > 1 else 0


def draw(size, noise):
    x = 2 * torch.rand(size, 3) - 1
    a, b, c = x.T
    return x, torch.sin(3 * a + b * c) * torch.cos(2 * b) + noise * torch.randn(size)


def backward(net, x, y):
    net.zero_grad()
    loss = (net(x)[:, 0] - y).square().mean()
    loss.backward()
    return loss


def quasi_newton(net, noise, size, growth):
    optimizer, used = QuasiNewton(net.parameters(), max_iter=20), 0

    def closure():
        nonlocal used
        used += len(x)
        return backward(net, x, y)

    while used + 26 * size <= SAMPLES:  # A step makes at most 26 calls.
        x, y = draw(round(size), noise)  # Outside the closure: a step needs a fixed loss.
        optimizer.step(closure)
        size *= growth


def adam(net, noise, size, lr):
    optimizer = torch.optim.Adam(net.parameters(), lr, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, SAMPLES // size)
    for _ in range(SAMPLES // size):
        backward(net, *draw(size, noise))
        optimizer.step()
        schedule.step()


RUNS = [
    (0.0, adam, {"size": 64, "lr": 0.003}),
    (0.0, quasi_newton, {"size": 1024, "growth": 1}),
    (0.0, quasi_newton, {"size": 1024, "growth": 1.1}),
    (0.1, adam, {"size": 256, "lr": 0.01}),
    (0.1, quasi_newton, {"size": 1024, "growth": 1}),
    (0.1, quasi_newton, {"size": 1024, "growth": 1.1}),
]
for noise, train, settings in RUNS:
    torch.manual_seed(SEED)
    net = nn.Sequential(nn.Linear(3, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1))
    x, exact = draw(20_000, 0)
    train(net, noise, **settings)
    error = (net(x)[:, 0] - exact).norm() / exact.norm()
    print(f"noise {noise}, {train.__name__} {settings}: relative error {error:.1e}")
