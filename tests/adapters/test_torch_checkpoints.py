import copy
import io
import pickle

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict, set_state_dict

import qnopt
from qnopt.quasi_newton.stores import default_memory
from qnopt.torch import QuasiNewton


def through_a_file(saved):
    file = io.BytesIO()
    torch.save(saved, file)
    file.seek(0)
    return torch.load(file, weights_only=True)


def start(n, dtype=torch.float64):
    return nn.Parameter(torch.linspace(-0.9, 0.4, n, dtype=dtype))


@pytest.mark.parametrize(
    ("n", "dtype", "options"),
    [
        (6, torch.float64, {}),
        (6, torch.float32, {}),
        (6, torch.float64, {"max_eval": 2}),
        (6, torch.float64, {"bounds": (np.full(6, -0.5), np.float64(0.9))}),
        (120, torch.float64, {"max_iter": 25}),
        (120, torch.float32, {"method": "l-bfgs", "history_size": 3}),
        (120, torch.float64, {"max_iter": 25, "storage": "cpu"}),
        (120, torch.float64, {"method": "l-ssbroyden", "history_size": 3}),
        (4000, torch.float32, {}),
        (4000, torch.float64, {"history_size": 3, "storage": "cpu"}),
        (120, torch.float64, {"method": "l-bfgs", "history_size": 3, "storage": "cpu"}),
    ],
)
def test_resuming_before_every_step_changes_no_bit(n, dtype, options, train, valley):
    options = {"max_iter": 4} | options
    x, y = start(n, dtype), start(n, dtype)
    unbroken, resumed = QuasiNewton([x], **options), QuasiNewton([y], **options)
    for _ in range(6):
        saved = through_a_file(resumed.state_dict())
        resumed = QuasiNewton([y], storage=options.get("storage"))
        resumed.load_state_dict(saved)
        train(unbroken, lambda: valley(x), steps=1)
        train(resumed, lambda: valley(y), steps=1)
        assert torch.equal(x, y) and unbroken.state[x] == resumed.state[y]
    assert valley(x) < valley(start(n)) / 2


@pytest.mark.parametrize("storage", [None, "cpu"])
@pytest.mark.parametrize("method", [None, "l-ssbroyden", "l-bfgs"])
def test_a_state_dict_is_a_snapshot_even_inside_a_step(storage, method, train, valley):
    x, kept = start(120), {}

    def callback(iteration):
        if iteration.n_iter == 40:
            kept.update(x=nn.Parameter(x.detach().clone()), saved=optimizer.state_dict())

    optimizer = QuasiNewton(
        [x], 1, 110, 999, history_size=9, method=method, callback=callback, storage=storage
    )
    train(optimizer, lambda: valley(x), steps=1)
    resumed = QuasiNewton([kept["x"]], storage=storage)
    resumed.load_state_dict(kept["saved"])
    resumed.param_groups[0]["max_iter"] = 70
    train(resumed, lambda: valley(kept["x"]), steps=1)
    assert torch.equal(x, kept["x"])


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda o: pickle.loads(pickle.dumps(o))])
def test_a_copied_optimizer_goes_on_alike(clone, train, valley):
    x = start(120)
    optimizer = QuasiNewton([x])
    train(optimizer, lambda: valley(x), steps=2)
    optimizer.state_dict()
    twin = clone(optimizer)
    (y,) = twin.param_groups[0]["params"]
    train(optimizer, lambda: valley(x), steps=2)
    train(twin, lambda: valley(y), steps=2)
    assert y is not x and torch.equal(x, y)


def test_a_method_of_ones_own_is_saved_by_name(train, valley):
    x, method = start(4), qnopt.Method("mine")
    optimizer = QuasiNewton([x], method=method, max_iter=2)
    train(optimizer, lambda: valley(x), steps=1)
    saved = through_a_file(optimizer.state_dict())
    optimizer.load_state_dict(saved)
    assert optimizer.param_groups[0]["method"] == method
    with pytest.raises(ValueError, match="Unknown method 'mine'"):
        QuasiNewton([x]).load_state_dict(saved)


def test_the_curvature_can_be_left_out(train, valley):
    x = start(4)
    optimizer = QuasiNewton([x], max_iter=3, max_eval=99)
    calls = train(optimizer, lambda: valley(x), steps=1)
    saved = optimizer.state_dict(curvature=False)
    assert saved["state"] == {0: {"n_iter": 3, "func_evals": calls}}
    optimizer.load_state_dict(saved)
    train(optimizer, lambda: valley(x), steps=30)
    assert valley(x) < 1e-20


def test_a_run_of_torchs_lbfgs_can_be_taken_over(train, valley):
    x = start(4)
    theirs, ours = (
        torch.optim.LBFGS([x], max_iter=5, line_search_fn="strong_wolfe"),
        QuasiNewton([x]),
    )
    train(theirs, lambda: valley(x), steps=1)
    ours.load_state_dict(theirs.state_dict())
    assert ours.state[x]["n_iter"] == theirs.state[x]["n_iter"]
    train(ours, lambda: valley(x), steps=20)
    assert valley(x) < 1e-8


def test_foreign_states_are_refused(train, valley):
    x = start(4)
    optimizer = QuasiNewton([x])
    train(optimizer, lambda: valley(x), steps=1)
    saved = optimizer.state_dict()
    with pytest.raises(ValueError, match="other sizes"):
        QuasiNewton([start(5)]).load_state_dict(saved)
    with pytest.raises(ValueError, match="neither"):
        optimizer.load_state_dict(torch.optim.Adam([x]).state_dict())
    version, entries = saved["state"][0]["qnopt"]
    saved["state"][0]["qnopt"] = version + 1, entries
    with pytest.raises(ValueError, match="newer qnopt"):
        optimizer.load_state_dict(saved)


def test_a_held_state_dict_survives_a_new_objective(train, valley):
    """At one of these lengths the pending updates are folded by the step's first product."""
    x = start(120)
    optimizer = QuasiNewton([x], max_iter=1, method="ssbroyden")
    for step in range(70):
        held = optimizer.state_dict()
        before = through_a_file(held)
        train(optimizer, lambda step=step: (1 + step / 1000) * valley(x), steps=1)
        if step:
            arrays = (saved["state"][0]["qnopt"][1]["state"] for saved in (held, before))
            assert torch.equal(*(entries["curvature.base"] for entries in arrays))


def regression(train, frozen=False, **options):
    torch.manual_seed(0)
    net, data = nn.Sequential(nn.Linear(2, 30), nn.Tanh(), nn.Linear(30, 1)), torch.randn(40, 2)
    net[0].weight.requires_grad_(not frozen)
    optimizer = QuasiNewton(net.parameters(), max_iter=7, **options)

    def step():
        train(optimizer, lambda: (net(data)[:, 0] - data.prod(1)).square().mean(), steps=1)
        return nn.utils.parameters_to_vector(net.parameters())

    return net, optimizer, step


@pytest.mark.filterwarnings("ignore:torch.distributed is")
@pytest.mark.parametrize("save", [dcp.save, lambda *a, **k: dcp.async_save(*a, **k).result()])
@pytest.mark.parametrize("options", [{}, {"method": "l-bfgs"}, {"frozen": True, "max_eval": 4}])
def test_torch_distributed_checkpoint_resumes_exactly(save, options, train, tmp_path):
    net, optimizer, step = regression(train, **options)
    step(), step()
    save(dict(zip("mo", get_state_dict(net, optimizer), strict=True)), checkpoint_id=tmp_path)

    new_net, new_optimizer, new_step = regression(train, **options)
    loaded = dict(zip("mo", get_state_dict(new_net, new_optimizer), strict=True))
    dcp.load(loaded, checkpoint_id=tmp_path)
    set_state_dict(
        new_net, new_optimizer, model_state_dict=loaded["m"], optim_state_dict=loaded["o"]
    )
    assert torch.equal(new_step(), step())
    assert new_optimizer.state[new_net[0].weight] == optimizer.state[net[0].weight]


def test_a_full_state_dict_by_names_goes_through_a_file(train):
    net, optimizer, step = regression(train)
    step()
    options = StateDictOptions(full_state_dict=True, cpu_offload=True)
    weights, state = through_a_file(get_state_dict(net, optimizer, options=options))
    new_net, new_optimizer, new_step = regression(train)
    set_state_dict(new_net, new_optimizer, model_state_dict=weights, optim_state_dict=state)
    assert torch.equal(new_step(), step())


@pytest.mark.parametrize("prepend", [False, True])
def test_hooks_see_what_is_saved_and_can_change_it(prepend, train):
    _, optimizer, step = regression(train)
    step()
    optimizer.register_state_dict_post_hook(
        lambda _, saved: {"wrapped": through_a_file(saved)}, prepend=prepend
    )
    net, resumed, resumed_step = regression(train)
    resumed_step()
    resumed.reset()
    seen = []
    resumed.register_load_state_dict_pre_hook(lambda _, saved: saved["wrapped"], prepend=prepend)
    resumed.register_load_state_dict_post_hook(lambda loaded: seen.append(loaded.state_dict()))
    resumed.load_state_dict(optimizer.state_dict())
    entry = seen[0]["state"][0]
    assert entry["qnopt"][1]["state"]["nit"] == entry["n_iter"] > 1
    assert torch.equal(resumed_step(), step())


def store_entries(optimizer):
    return optimizer.state_dict()["state"][0]["qnopt"][1]["state"]


def test_the_default_is_a_subspace_whose_budget_history_size_sets(train, valley):
    x = start(40_000)
    optimizer = QuasiNewton([x], max_iter=3)
    for history_size, pairs in [(None, default_memory(len(x))), (7, 7), (None, 7)]:
        optimizer.param_groups[0]["history_size"] = history_size
        train(optimizer, lambda: valley(x), steps=1)
        entries = store_entries(optimizer)
        assert (entries["curvature"], entries["curvature.memory"]) == ("subspace", pairs)


@pytest.mark.parametrize("method", ["l-bfgs", "l-ssbroyden", "ssbroyden-cubic"])
@pytest.mark.parametrize("n", [10, 3500])
def test_with_no_method_named_a_run_keeps_its_store(method, n, train, valley):
    """As one must that was saved when the default was another."""
    x, y = start(n), start(n)
    named, unnamed = (QuasiNewton([p], method=method, max_iter=4) for p in (x, y))
    for _ in range(2):
        train(named, lambda: valley(x), steps=1)
        train(unnamed, lambda: valley(y), steps=1)
        saved = unnamed.state_dict()
        saved["param_groups"][0]["method"] = None
        unnamed.load_state_dict(saved)
    assert torch.equal(x, y)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_l_bfgs_keeps_100_pairs_in_the_type_of_the_weights(dtype, train):
    x, scales = start(300, dtype), torch.logspace(0, 6, 300)
    optimizer = QuasiNewton([x], method="l-bfgs", max_iter=120)
    train(optimizer, lambda: (scales * x**2).sum(), steps=1)
    rows = store_entries(optimizer)["curvature.rows"]
    assert (len(rows), rows.dtype) == (200, dtype)
