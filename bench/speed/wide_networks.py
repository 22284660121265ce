"""Wide networks in PyTorch, under qnopt's default and `torch.optim.LBFGS` at equal evaluations."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from bench.speed.races import Trace
from bench.speed.rows import Row
from qnopt.torch import QuasiNewton

Loss = Callable[[], Tensor]
Task = Callable[[nn.Module, torch.dtype], Loss]
_PEER = "torch.optim.LBFGS, 100 pairs"


def _surface(points: Tensor) -> Tensor:
    x, y = points.unbind(1)
    return torch.sin(4 * x) * torch.cos(3 * y) + 1 / (1 + 9 * (x - y / 2) ** 2 + 4 * y**2)


def _points(count: int, dtype: torch.dtype, seed: int) -> Tensor:
    return 2 * torch.quasirandom.SobolEngine(2, True, seed).draw(count).to(dtype) - 1


def regression(network: nn.Module, dtype: torch.dtype) -> Loss:
    points = _points(1024, dtype, 0)
    targets = _surface(points)
    return lambda: (network(points)[:, 0] - targets).square().mean()


def poisson(network: nn.Module, dtype: torch.dtype) -> Loss:
    """Δu = f on the square, with the surface as its solution and its boundary values."""
    inside, edge = _points(1024, dtype, 0).requires_grad_(), _points(256, dtype, 1)
    edge /= edge.abs().amax(1, keepdim=True)

    def laplacian(u: Tensor) -> Tensor:
        [slopes] = torch.autograd.grad(u.sum(), inside, create_graph=True)
        rows = [torch.autograd.grad(s.sum(), inside, create_graph=True)[0] for s in slopes.T]
        return rows[0][:, 0] + rows[1][:, 1]

    source, values = laplacian(_surface(inside)).detach(), _surface(edge)
    size = source.square().mean()
    return lambda: (
        (laplacian(network(inside)) - source).square().mean() / size
        + (network(edge)[:, 0] - values).square().mean()
    )


def _network(width: int, dtype: torch.dtype) -> nn.Module:
    """Four hidden layers of tanh, from Glorot's weights."""
    torch.manual_seed(0)
    sizes, layers = [2, *[width] * 4, 1], []
    for inputs, outputs in zip(sizes, sizes[1:], strict=False):
        layers += [layer := nn.Linear(inputs, outputs), nn.Tanh()]
        nn.init.xavier_normal_(layer.weight)
    return nn.Sequential(*layers[:-1]).to(dtype)


def train(
    task: Task, width: int, dtype: torch.dtype, optimizer_type: Any, evaluations: int
) -> tuple[Trace, float]:
    """The trace, and the relative error on other points where the loss was lowest."""
    network = _network(width, dtype)
    loss, parameters = task(network, dtype), list(network.parameters())
    unlimited = {"max_iter": 10**8, "tolerance_grad": 0, "tolerance_change": 0}
    optimizer = optimizer_type(parameters, line_search_fn="strong_wolfe", **unlimited)
    loss().backward(inputs=parameters)
    trace, calls, best = Trace(), 0, nn.utils.parameters_to_vector(parameters)

    def closure() -> Tensor:
        nonlocal calls, best
        if (calls := calls + 1) > evaluations:
            raise TimeoutError
        optimizer.zero_grad()
        value = loss()
        value.backward(inputs=parameters)
        trace.note(value.item(), tuple)
        with trace.paused():
            if value.item() == trace.losses[-1]:
                best = nn.utils.parameters_to_vector(parameters).detach()
        return value.detach()

    with suppress(TimeoutError):
        optimizer.step(closure)
    nn.utils.vector_to_parameters(best, parameters)
    unseen = _points(4096, dtype, 2)
    return trace, (
        (network(unseen)[:, 0] - _surface(unseen)).norm() / _surface(unseen).norm()
    ).item()


def _rows(task: Task, width: int, dtype: torch.dtype, evaluations: int) -> Iterator[Row]:
    (ours, our_error), (theirs, their_error) = (
        train(task, width, dtype, optimizer, evaluations)
        for optimizer in (QuasiNewton, torch.optim.LBFGS)
    )
    weights = sum(p.numel() for p in _network(width, dtype).parameters())
    work = f"{task.__name__.title()}, {weights:,} weights, {str(dtype).removeprefix('torch.')}"
    after, goal = f"after {evaluations:,} evaluations", theirs.losses[-1]
    yield Row(f"{work}: loss {after}", _PEER, ours.losses[-1], goal, "", 1000)
    yield Row(f"{work}: error {after}", _PEER, our_error, their_error, "", 20)
    yield Row(f"{work}: time for those", _PEER, ours.duration, theirs.duration, "s", 1)
    times = ours.time_to_loss(goal), theirs.time_to_loss(goal)
    yield Row(f"{work}: time to the peer's final loss", _PEER, *times, "s", 10)


def measure(quick: bool) -> Iterator[Row]:
    train(regression, 160, torch.float64, QuasiNewton, 2 if quick else 40)  # Loads the kernels.
    for task in regression, poisson:
        for dtype in [torch.float64] if quick else [torch.float64, torch.float32]:
            yield from _rows(task, 32 if quick else 128, dtype, 50 if quick else 1500)


def measure_million(quick: bool) -> Iterator[Row]:
    for dtype in torch.float64, torch.float32:
        yield from _rows(regression, 160 if quick else 576, dtype, 20 if quick else 1500)
