"""Other libraries' solvers, with their own tolerances switched off so that none gives up early.

Each takes the meter, a function to call after every iteration, and the user's options, and returns
why it ended.
"""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import scipy.optimize

from bench.suite.measuring.meter import Meter

Iterated = Callable[[], None]


class Peer(NamedTuple):
    solve: Callable[[Meter, Iterated, dict[str, Any]], str]
    packages: tuple[str, ...] = ()
    takes_bounds: bool = False

    @property
    def installed(self) -> bool:
        return all(find_spec(package) for package in self.packages)


def _scipy(method: str, meter: Meter, iterated: Iterated, options: dict[str, Any]) -> str:
    unlimited = {"gtol": 0, "maxiter": meter.budget}
    if method == "L-BFGS-B":
        unlimited |= {"ftol": 0, "maxfun": meter.budget}
    box = meter.case.box
    return scipy.optimize.minimize(
        meter,
        meter.case.x0,
        method=method,
        jac=True,
        bounds=box and scipy.optimize.Bounds(box.lower, box.upper),
        callback=lambda x: iterated(),
        options=unlimited | options,
    ).message


def _torch(meter: Meter, iterated: Iterated, options: dict[str, Any]) -> str:
    import torch

    x = torch.tensor(meter.case.x0, requires_grad=True)
    unlimited: dict[str, Any] = {
        "max_iter": meter.budget,
        "max_eval": meter.budget + 1,
        "tolerance_grad": 0,
        "tolerance_change": 0,
        "line_search_fn": "strong_wolfe",
    }
    optimizer = torch.optim.LBFGS([x], **(unlimited | options))
    searching = 0  # LBFGS has no callback, but its state says which iteration an evaluation is for.

    def closure() -> float:
        nonlocal searching
        ended, searching = searching, optimizer.state[x]["n_iter"]
        if 0 < ended < searching:
            iterated()
        f, g = meter(x.detach().numpy())
        x.grad = torch.from_numpy(g)
        return f

    optimizer.step(closure)
    if searching:
        iterated()
    return "LBFGS.step returned."


def _optimistix(name: str, meter: Meter, iterated: Iterated, options: dict[str, Any]) -> str:
    from bench.suite.measuring.jax_peers import solve

    return solve(name, meter, iterated, options)


_JAX = "jax", "optimistix"
PEERS = {
    "scipy-bfgs": Peer(partial(_scipy, "BFGS")),
    "scipy-l-bfgs-b": Peer(partial(_scipy, "L-BFGS-B"), takes_bounds=True),
    "torch-lbfgs": Peer(_torch, ("torch",)),
    "optimistix-bfgs": Peer(partial(_optimistix, "optimistix.BFGS"), _JAX),
    "optimistix-lbfgs": Peer(partial(_optimistix, "optimistix.LBFGS"), _JAX),
    "ssbroyden-optimistix": Peer(
        partial(_optimistix, "ssbroyden_optimistix.SSBroyden"), (*_JAX, "ssbroyden_optimistix")
    ),
}
