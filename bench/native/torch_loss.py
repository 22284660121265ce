"""A problem's loss in PyTorch, by nested `torch.autograd.grad`."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from bench.native.common import build_loss, pieces
from problems import Problem
from problems.taylor import Order, moved


def build(problem: Problem) -> tuple[list[torch.nn.Parameter], Callable[[Sequence[Any]], Any]]:
    """The float64 parameters, which `parameters_to_vector` turns into x0, and loss(parameters)."""
    parameters = [torch.nn.Parameter(torch.tensor(p)) for p in pieces(problem, problem.x0)]
    loss = build_loss(problem, torch, torch.erf, torch.nn.functional.linear, _differentiate)
    return parameters, loss


def _differentiate(
    outputs: Callable[..., Any], columns: Sequence[Any], wanted: Sequence[tuple[int, Order]]
) -> dict[tuple[int, Order], Any]:
    """One backward pass gives the derivatives along every coordinate, so passes are shared."""
    needed = any(any(order) for _, order in wanted)
    columns = [column.detach().requires_grad_(needed) for column in columns]
    values = outputs(*columns)
    found = {(field, (0,) * len(columns)): values[:, field] for field in range(values.shape[1])}

    def find(field: int, order: Order) -> Any:
        if (field, order) not in found:
            last = max(axis for axis, count in enumerate(order) if count)
            lower = moved(order, last, -1)
            slopes = torch.autograd.grad(find(field, lower).sum(), columns, create_graph=True)
            for axis, slope in enumerate(slopes):
                found.setdefault((field, moved(lower, axis, 1)), slope)
        return found[field, order]

    return {pair: find(*pair) for pair in sorted(wanted, key=lambda pair: pair[1], reverse=True)}
