"""Separate two spirals with a float32 network, beside torch.optim.LBFGS."""

import torch
from torch import nn

from qnopt.torch import QuasiNewton

turn = torch.linspace(0.5, 3 * torch.pi, 200)[:, None]
arm = turn * torch.cat([turn.cos(), turn.sin()], dim=1) / 5
inputs, labels = torch.cat([arm, -arm]), torch.arange(2).repeat_interleave(200)


def train(make_optimizer):
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 2))
    optimizer = make_optimizer(net.parameters(), max_iter=500, line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        decay = 1e-5 * sum(p.square().sum() for p in net.parameters())
        loss = nn.functional.cross_entropy(net(inputs), labels) + decay
        loss.backward()
        return loss

    optimizer.step(closure)
    right = (net(inputs).argmax(dim=1) == labels).sum()
    print(f"{make_optimizer.__name__}: loss {closure().item():.5f}, {right} of {len(labels)} right")


train(torch.optim.LBFGS)
train(QuasiNewton)
