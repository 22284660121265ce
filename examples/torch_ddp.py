"""Fit one network on data that is split among processes.

torchrun --nproc-per-node 2 --master-addr 127.0.0.1 examples/torch_ddp.py
"""

import torch
import torch.distributed as dist
from torch import nn

from qnopt.torch import QuasiNewton

dist.init_process_group("gloo")
torch.set_default_dtype(torch.float64)
torch.manual_seed(0)
x = torch.linspace(-2, 2, 400)[dist.get_rank() :: dist.get_world_size(), None]
net = nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 1))
model = nn.parallel.DistributedDataParallel(net)
optimizer = QuasiNewton(model.parameters(), max_iter=100)


def closure():
    optimizer.zero_grad()
    loss = (model(x) - torch.sin(3 * x)).square().mean()  # This rank's share only.
    loss.backward()
    return loss


for step in range(4):
    loss = optimizer.step(closure)  # The mean over the ranks.
    if dist.get_rank() == 0:
        print(f"before step {step}: loss {loss.item():.1e}")
dist.destroy_process_group()
