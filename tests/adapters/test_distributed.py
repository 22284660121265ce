"""Two gloo processes on loopback. This file is also the script that each of them runs."""

import os
import subprocess
import sys
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch import nn

from qnopt.torch import QuasiNewton


def fit(rows, wrap=lambda net: net, steps=2, seed=0, delay=0.0, **options):
    """A network and one offset outside it, fitted to some rows of the data."""
    torch.manual_seed(0)
    inputs = torch.randn(40, 2, dtype=torch.float64)[rows]
    torch.manual_seed(seed)
    net = wrap(nn.Sequential(nn.Linear(2, 5), nn.Tanh(), nn.Linear(5, 1)).double())
    offset = nn.Parameter(torch.zeros(1, dtype=torch.float64), options.pop("offset", False))
    params = [*net.parameters(), offset]
    optimizer = QuasiNewton(params, **{"max_iter": 8} | options)

    def closure():
        time.sleep(delay)
        optimizer.zero_grad()
        loss = (net(inputs)[:, 0] + offset - inputs.prod(1).sin()).square().mean()
        loss.backward()
        return loss

    losses = []
    for _ in range(steps):
        losses.append(optimizer.step(closure).item())
        optimizer.load_state_dict(optimizer.state_dict())
    return {
        "weights": nn.utils.parameters_to_vector(params).detach(),
        "losses": losses,
        "reason": optimizer.stop.reason.value,
        **optimizer.state[params[0]],
    }


def run_rank(rank, folder):
    torch.set_num_threads(1)
    store = dist.FileStore(f"{folder}/store", 2)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=2, timeout=timedelta(0, 300))
    half, ddp = slice(rank, None, 2), nn.parallel.DistributedDataParallel

    def stop_on_one_rank(iteration):
        if rank == 1 and iteration.n_iter == 3:
            raise StopIteration

    results = {
        "ddp": fit(half, ddp),
        "limited": fit(half, ddp, method="l-bfgs", max_eval=3),
        "offset": fit(half, ddp, offset=True),
        "unwrapped": fit(half),
        "callback": fit(half, ddp, steps=1, callback=stop_on_one_rank),
        "clock": fit(half, ddp, max_iter=10**6, max_time=0.05 * (1 + 9 * rank), delay=0.01 * rank),
        "alone": fit(half, seed=rank, distributed=False),
    }
    with pytest.raises(ValueError, match="different weights"):
        fit(half, seed=rank)
    torch.save(results, f"{folder}/{rank}.pt")
    dist.destroy_process_group()


def test_two_ranks_agree_with_each_other_and_with_one_process(tmp_path):
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    ranks = [
        subprocess.Popen([sys.executable, __file__, rank, tmp_path], env=os.environ | loopback)
        for rank in "01"
    ]
    try:
        assert [rank.wait(900) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in "01")

    alone = fit(slice(1, None, 2), seed=1)
    assert torch.equal(second.pop("alone")["weights"], alone["weights"])
    for name, result in second.items():
        assert torch.equal(result.pop("weights"), first[name]["weights"]), name
        assert result.items() <= first[name].items(), name
    assert (first["callback"]["reason"], first["callback"]["n_iter"]) == ("callback", 3)
    assert first["clock"]["reason"] == "maxtime"

    limited = {"method": "l-bfgs", "max_eval": 3}
    cases = {"ddp": {}, "unwrapped": {}, "offset": {"offset": True}, "limited": limited}
    for name, options in cases.items():
        whole = fit(slice(None), **options)
        torch.testing.assert_close(first[name]["weights"], whole["weights"])
        assert first[name]["losses"] == pytest.approx(whole["losses"], rel=1e-9)
        assert first[name]["func_evals"] == whole["func_evals"]


if __name__ == "__main__":
    run_rank(int(sys.argv[1]), sys.argv[2])
