"""Solve u'' = -9 sin 3x on [0, π] in PyTorch, on new points at every step."""

import torch
from torch import nn

from qnopt.torch import QuasiNewton

torch.manual_seed(0)
torch.set_default_dtype(torch.float64)
net = nn.Sequential(nn.Linear(1, 12), nn.Tanh(), nn.Linear(12, 12), nn.Tanh(), nn.Linear(12, 1))
optimizer = QuasiNewton(net.parameters(), max_iter=200)  # Where torch.optim.LBFGS stood.


def u(x):
    return x * (torch.pi - x) * net(x)  # Zero at both ends.


def closure():
    optimizer.zero_grad()
    x = points.clone().requires_grad_()
    (u_x,) = torch.autograd.grad(u(x).sum(), x, create_graph=True)
    (u_xx,) = torch.autograd.grad(u_x.sum(), x, create_graph=True)
    loss = (u_xx + 9 * torch.sin(3 * x)).square().mean()
    loss.backward()
    return loss


grid = torch.linspace(0, torch.pi, 500)[:, None]
for step in range(5):
    points = torch.pi * torch.rand(200, 1)
    optimizer.step(closure)
    error = (u(grid) - torch.sin(3 * grid)).abs().max().item()
    print(f"step {step}: error {error:.1e}. {optimizer.stop.message}")
