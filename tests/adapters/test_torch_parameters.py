"""Every kind of parameter that torch allows."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from qnopt.linalg.vectors import LONG
from qnopt.torch import QuasiNewton
from qnopt.torch.parameters import FlatParameters


def test_frozen_unused_empty_and_integer_parameters_stay(parameter, train, valley):
    frozen, unused, x = parameter([3.0]).requires_grad_(False), parameter([5.0]), parameter()
    count = nn.Parameter(torch.tensor([2]), requires_grad=False)
    optimizer = QuasiNewton([frozen, count, parameter([]), unused, x])
    train(optimizer, lambda: (frozen * count).sum() * valley(x))
    assert x.tolist() == pytest.approx([1, 1, 1])
    assert (frozen.item(), unused.item(), count.item()) == (3, 5, 2)


def test_nothing_trainable():
    optimizer = QuasiNewton([{"params": []}])
    assert optimizer.step(lambda: 2.0) == 2 and optimizer.stop.success


def test_parameters_can_join_later(parameter, train, valley):
    a, b, c = parameter([-0.7]), parameter([1.4]).requires_grad_(False), parameter([0.3])
    optimizer = QuasiNewton([a, b])
    train(optimizer, lambda: valley(torch.cat([a, b, c])), steps=1)
    b.requires_grad_()
    optimizer.add_param_group({"params": [c]})
    train(optimizer, lambda: valley(torch.cat([a, b, c])))
    assert torch.cat([a, b, c]).tolist() == pytest.approx([1, 1, 1])


def test_groups_must_agree_on_the_search(parameter):
    with pytest.raises(ValueError, match="differ in 'lr'"):
        QuasiNewton([{"params": [parameter()]}, {"params": [parameter()], "lr": 0.1}])


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize(
    "make",
    [
        lambda a: a.transpose(0, 3),
        lambda a: a[:, ::2],
        lambda a: a.to(memory_format=torch.channels_last),
        lambda a: a[0, 0, 0, 0].clone(),
        lambda a: torch.complex(a, -a).transpose(0, 1),
        lambda a: torch.complex(a, -a).to(torch.complex64),
        lambda a: a.repeat(1, 1, 15, 15).transpose(0, 3),
        lambda a: a[0, 0].tril().to_sparse(),
        lambda a: a[0, 0].tril().to_sparse_csr(),
    ],
    ids=["transposed", "gaps", "nhwc", "scalar", "complex", "complex64", "large", "coo", "csr"],
)
def test_layouts(make, parameter, train):
    p = nn.Parameter(make(torch.arange(1.0, 49.0).double().reshape(2, 4, 2, 3) / 50))
    other = parameter()
    target = p.detach().to_dense() ** 2 * (1 + 2j if p.is_complex() else 3)
    train(
        QuasiNewton([p, other], method="l-bfgs"),
        lambda: (p.to_dense() - target).abs().square().sum() + other @ other,
    )
    torch.testing.assert_close(p.detach().to_dense(), target)


def test_sparse_gradients(train):
    table = nn.Embedding(5, 2, sparse=True).double()
    rows, before = torch.tensor([1, 3, 3]), table.weight.detach().clone()
    train(QuasiNewton(table.parameters()), lambda: (table(rows) - 1).square().sum())
    before[rows] = 1
    torch.testing.assert_close(table.weight.detach(), before)


@pytest.mark.filterwarnings("ignore:optimizer contains a parameter group with duplicate")
def test_a_parameter_listed_twice(parameter, train, valley):
    x = parameter()
    train(QuasiNewton([x, x]), lambda: valley(x))
    assert x.tolist() == pytest.approx([1, 1, 1])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_narrow_types_beside_float64(dtype, parameter, train):
    k, x = parameter([0.5, 2.0], dtype), parameter()
    optimizer = QuasiNewton([k, x])
    train(optimizer, lambda: ((k.double() - 3.1) ** 2).sum() + ((x - 2) ** 2 * 5).sum())
    assert k.dtype == dtype and optimizer.stop.success
    assert k.tolist() + x.tolist() == pytest.approx([3.1] * 2 + [2] * 3, rel=torch.finfo(dtype).eps)
    saved = optimizer.state_dict()["state"][0]["qnopt"][1]["state"]
    assert saved["curvature.matrix"].dtype == torch.float64


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_one_narrow_weight_does_not_end_a_float64_descent(dtype, parameter, train, valley):
    k, x = parameter([0.5], dtype), parameter()
    optimizer = QuasiNewton([k, x])
    train(optimizer, lambda: 1000 + valley(x) + (k.double() - 3.1 * x[0]).square().sum())
    assert x.tolist() == pytest.approx([1, 1, 1], abs=10 * torch.finfo(dtype).eps)
    assert optimizer.stop.success


def test_autocast_around_step_sees_the_new_weights(train):
    torch.manual_seed(0)
    net, data = nn.Linear(4, 1), torch.randn(30, 4)
    with torch.autocast("cpu", torch.bfloat16):
        train(QuasiNewton(net.parameters()), lambda: (net(data).float() - 2).square().mean(), 2)
    assert net.bias.item() == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("method", ["ssbroyden", "l-bfgs"])
def test_a_group_never_leaves_its_bounds(dtype, method, parameter, train):
    k, x = parameter([5.0, 0.0], dtype), parameter(dtype=dtype)
    groups = [{"params": [x]}, {"params": [k], "bounds": ([-1, -0.3], 0.1)}]

    def loss():
        assert k[0].item() <= 0.1 and k[1].item() >= -0.3
        return (k[0] - 1) ** 2 + (k[1] + 1) ** 2 + ((x - k.sum()) ** 2).sum() / 10

    optimizer = QuasiNewton(groups, method=method)
    train(optimizer, loss)
    assert k.tolist() == pytest.approx([0.1, -0.3], rel=torch.finfo(dtype).eps)
    # The loss stays near 1, so it shows x only to the square root of its precision.
    assert x.tolist() == pytest.approx([-0.2] * 3, abs=4 * torch.finfo(dtype).eps ** 0.5)
    assert optimizer.stop.success


def test_widened_bounds_restart_a_converged_run(parameter, train):
    x = parameter([0.0])
    optimizer = QuasiNewton([x], bounds=(None, 1))
    train(optimizer, lambda: (x - 2).square().sum(), steps=2)
    assert x.item() == 1
    optimizer.param_groups[0]["bounds"] = None
    train(optimizer, lambda: (x - 2).square().sum(), steps=2)
    assert x.item() == pytest.approx(2)


@pytest.mark.parametrize("max_eval", [None, 1, 3])
@pytest.mark.parametrize("dry_run", [False, True])
def test_lazy_modules(max_eval, dry_run, train):
    torch.manual_seed(0)
    net, data = nn.Sequential(nn.LazyLinear(2), nn.Linear(2, 1)), torch.randn(9, 4)
    optimizer = QuasiNewton(net.parameters(), bounds=(-9, 9))
    optimizer.param_groups[0]["max_eval"] = max_eval
    optimizer.load_state_dict(optimizer.state_dict())
    if dry_run:
        net(data)

    def loss():
        return (net(data) - data[:, :1]).square().mean()

    assert train(optimizer, loss, steps=1) <= (max_eval or 27)
    optimizer.param_groups[0]["max_eval"] = None
    train(optimizer, loss)
    assert loss() < 1e-10


class LikeMPS(TorchFunctionMode):
    """Lets the meta device refuse the transfers that fail on Apple's. What is fetched is all 7."""

    transfers = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if name == "cpu" and args[0].is_meta:
            self.transfers += 1
            return torch.full(args[0].shape, 7, dtype=args[0].dtype)
        result = function(*args, **kwargs)  # Any other way off the device raises here.
        if name in ("to", "copy_") and result.is_meta:
            source = args[0] if name == "to" else args[1]
            assert source.dtype != torch.float64 and not kwargs.get("non_blocking")
            self.transfers += not source.is_meta
        return result


@pytest.mark.parametrize("tensors", [1, 3])
def test_a_device_without_float64_gets_one_plain_transfer_each_way(tensors):
    params = [nn.Parameter(torch.empty(2, 2, device="meta")) for _ in range(tensors)]
    bounds = None, torch.empty(2, device="meta")
    with torch.no_grad(), LikeMPS() as device:
        flat = FlatParameters([{"params": params, "bounds": bounds}])
        assert np.all(flat.read() == 7) and np.all(flat.gradient() == 7)
        flat.write(np.ones(flat.size))
        assert device.transfers == 3
        assert np.all(flat.box().upper == 7)


@pytest.mark.parametrize("storage", ["host", "cpu"])
@pytest.mark.parametrize("scale", [1e-25, 1, 1e22])
def test_l_bfgs_works_on_a_large_float32_models_own_gradients(storage, scale, train):
    """Their squares are outside the range of float32 at either extreme."""
    torch.manual_seed(0)
    weights, target = torch.linspace(1, 9, LONG + 1), torch.randn(LONG + 1)
    x = nn.Parameter(torch.zeros(LONG + 1))
    optimizer = QuasiNewton([x], method="l-bfgs", history_size=3, storage=storage)
    for _ in range(3):
        train(optimizer, lambda: scale * (weights * (x - target) ** 2).sum(), steps=5)
        optimizer.load_state_dict(optimizer.state_dict())
    saved = optimizer.state_dict()["state"][0]["qnopt"][1]["state"]
    assert (saved["g"].dtype, saved["x"].dtype) == (torch.float32, torch.float64)
    assert optimizer.stop.success and (x - target).abs().max() < 1e-5
