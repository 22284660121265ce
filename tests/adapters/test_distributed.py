"""Gloo processes on loopback. This file is also the script that each of them runs."""

import os
import subprocess
import sys
import time
from copy import deepcopy
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict

from qnopt.quasi_newton.stores import default_memory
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


def share_a_model(rank, folder):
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
    return results


def launch(job, size, folder):
    """Run a function of this file on `size` ranks, and return what each returned."""
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [sys.executable, __file__, job.__name__, folder, str(size)]
    ranks = [subprocess.Popen([*command, str(i)], env=os.environ | loopback) for i in range(size)]
    try:
        assert [rank.wait(900) for rank in ranks] == [0] * size
    finally:
        for rank in ranks:
            rank.kill()
    return [torch.load(folder / f"{rank}.pt") for rank in range(size)]


def run_rank(job, folder, size, rank):
    torch.set_num_threads(1)
    store, timeout = dist.FileStore(f"{folder}/store", size), timedelta(seconds=120)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=size, timeout=timeout)
    torch.save(job(rank, folder), f"{folder}/{rank}.pt")
    if dist.is_initialized():
        dist.barrier()  # torch 2.4 can hang if a group ends while it frees a collective's tensors.
        dist.destroy_process_group()


def test_two_ranks_agree_with_each_other_and_with_one_process(tmp_path):
    first, second = launch(share_a_model, 2, tmp_path)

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


class Run:
    """A loss that is the same on any number of ranks. Its 101 weights divide unevenly."""

    def __init__(self, saved=None, n=101, **options):
        self.model = nn.ParameterList([torch.linspace(-0.5, 0.5, n, dtype=torch.float64)])
        options = {"method": "l-ssbroyden", "history_size": 4, "max_iter": 12} | options
        self.optimizer = QuasiNewton(self.model.parameters(), **options)
        if saved:
            self.model.load_state_dict(saved["model"])
            self.optimizer.load_state_dict(saved["optimizer"])

    def closure(self):
        self.optimizer.zero_grad()
        x = self.model[0]
        loss = (torch.linspace(1, 90, len(x)) * (x - 1) ** 2).sum() + (x.diff() ** 4).sum()
        loss.backward()
        return loss

    def step(self):
        self.optimizer.step(self.closure)
        return self.model[0].detach().clone()

    def saved(self):
        return deepcopy(
            {"model": self.model.state_dict(), "optimizer": self.optimizer.state_dict()}
        )

    def shapes_held(self):
        return {(rows.limit, rows.n) for rows in self.optimizer._shards.held.values()}


def from_first(value):
    holder = [value]
    dist.broadcast_object_list(holder, 0)
    return holder[0]


def through_distributed_checkpoint(path, **options):
    run, new = Run(**options), Run(**options)
    run.step()
    saved, loaded = (
        dict(zip("mo", get_state_dict(r.model, r.optimizer), strict=True)) for r in (run, new)
    )
    dcp.save(saved, checkpoint_id=path)
    dcp.load(loaded, checkpoint_id=path)
    set_state_dict(
        new.model, new.optimizer, model_state_dict=loaded["m"], optim_state_dict=loaded["o"]
    )
    assert torch.equal(new.step(), run.step())


def enlarged_basis():
    """The budget and the loss after a fit on which the default budget has had to grow."""
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(2, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 1))
    net, x = net.double(), torch.randn(60, 2).double()
    optimizer = QuasiNewton(net.parameters(), max_iter=80, method="l-ssbroyden")

    def closure():
        optimizer.zero_grad()
        loss = (net(x)[:, 0] - x.prod(1).sin()).square().mean()
        loss.backward()
        return loss

    optimizer.step(closure)
    _, saved = optimizer.state_dict()["state"][0].get("qnopt", (None, None))
    return saved and saved["state"]["curvature.budget"], closure().item()


def share_a_basis(rank, folder):
    results, pair = {}, dist.new_group([1, 2])
    for name, options in SHARDED.items():
        run = Run(**options)
        run.step()
        saved = from_first(run.saved())
        results[name] = saved, run.step()
        assert torch.equal(Run(saved, **options).step(), results[name][1])
        assert {width for _, width in run.shapes_held()} == {34}
        assert len(run.optimizer._shards.held) <= 5
        if rank:
            on_two = Run(saved, distributed=pair, **options)
            torch.testing.assert_close(on_two.step(), results[name][1])
            assert {width for _, width in on_two.shapes_held()} == {51}

    through_distributed_checkpoint(f"{folder}/sharded")
    through_distributed_checkpoint(f"{folder}/whole", sharded=False)

    results["enlarged"] = enlarged_basis()

    def save_alone(iteration):
        if rank == 0 and iteration.n_iter == 12:
            results["in the callback"] = run.saved()

    run = Run(callback=save_alone)
    run.step()
    if rank == 0:
        results["between steps"] = run.saved()
    run.optimizer.sharded = False
    torch.testing.assert_close(run.step(), results["host"][1])

    large, default = Run(n=60_000, history_size=None), Run(n=4000, method=None)
    large.step(), default.step()
    results["large"] = large.saved()["optimizer"]["state"][0].get("qnopt")
    dist.barrier()
    dist.destroy_process_group()
    if rank == 0:
        results["default"] = default.saved()
        with pytest.warns(RuntimeWarning, match="before destroy_process_group"):
            assert large.saved()["optimizer"]["state"][0]["n_iter"] > 1
    return results


SHARDED = {
    "host": {},
    "device": {"storage": "cpu"},
    # Bounds give M equal eigenvalues, among which a compression would choose by rounding.
    "bounded": {"bounds": (None, torch.linspace(0.6, 1.4, 101)), "history_size": 50},
    "pairs": {"method": "l-bfgs", "sharded": True},
}


def test_three_ranks_share_a_basis_that_any_number_can_load(tmp_path):
    results, *_ = launch(share_a_basis, 3, tmp_path)
    for name, options in SHARDED.items():
        saved, after = results[name]
        unbroken = Run(**options)
        unbroken.step()
        torch.testing.assert_close(unbroken.step(), after)
        torch.testing.assert_close(Run(saved, **options).step(), after)
    for name in ("in the callback", "between steps"):
        torch.testing.assert_close(Run(results[name]).step(), results["host"][1])

    (budget, loss), (_, loss_alone) = results["enlarged"], enlarged_basis()
    assert budget > 32 and loss == pytest.approx(loss_alone, rel=0.5)
    assert results["large"][1]["state"]["curvature.memory"] > 1.5 * default_memory(60_000)
    unbroken = Run(n=4000, method=None)
    unbroken.step()
    torch.testing.assert_close(Run(results["default"], n=4000).step(), unbroken.step())


if __name__ == "__main__":
    job, folder, size, rank = sys.argv[1:]
    run_rank(globals()[job], folder, int(size), int(rank))
