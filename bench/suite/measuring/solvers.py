"""A solver is a method with its line search, stopping rule and options."""

from dataclasses import dataclass, field
from typing import Any

from scipy.optimize import Bounds

import qnopt
from bench.suite.measuring.meter import Meter
from bench.suite.measuring.peers import PEERS, Peer
from bench.suite.user_code.pickling import Parcel
from qnopt.driver.stopping import Tolerances


@dataclass(frozen=True)
class Solver:
    name: str
    method: str
    line_search: str | None = None  # None for a peer, which has its own.
    stop: str = "precision"  # Or "himmelblau", or "gtol=" and a number.
    options: dict[str, Any] = field(default_factory=dict)
    parcel: Parcel | None = None  # A user's own `qnopt.Method`.

    @property
    def peer(self) -> Peer | None:
        return None if self.parcel else PEERS.get(self.method)

    @property
    def packages(self) -> tuple[str, ...]:
        return self.peer.packages if self.peer else ()

    def solve(self, meter: Meter, method: qnopt.Method | None) -> str:
        """Run until the solver ends, and return its reason. `method` is the opened parcel."""
        himmelblau = self.stop == "himmelblau"
        gtol = float(self.stop.removeprefix("gtol=")) if "=" in self.stop else None
        box = meter.case.box
        if self.peer:
            if box is not None and not self.peer.takes_bounds:
                raise ValueError(f"{self.method} takes no bounds.")
            rule = None if self.stop == "precision" else Tolerances(gtol, himmelblau=himmelblau)
            return self.peer.solve(meter, lambda: meter.iterated(rule), self.options)
        options = {
            "line_search": self.line_search,
            "stop": self.stop if himmelblau else None,
            "gtol": gtol,
            "maxiter": meter.budget,
        }
        return qnopt.minimize(
            meter,
            meter.case.x0,
            method=method or self.method,
            jac=True,
            bounds=box and Bounds(box.lower, box.upper),
            callback=lambda x: meter.iterated(),
            options=options | self.options,
        ).message
