"""A solver is a method with its line search, stopping rule and options."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import qnopt
from bench.suite.measuring.cases import Limits
from bench.suite.measuring.meter import Meter
from bench.suite.measuring.peers import PEERS, Iterated, Peer
from bench.suite.user_code.pickling import Pickled
from qnopt.driver.stopping import Tolerances

DEFAULT = "default"  # Whatever `qnopt.minimize` runs when no method, or no search, is named.
SQP = "sqp"


@dataclass(frozen=True)
class SolverSpec:
    """How a worker runs a solver."""

    name: str
    method: str
    line_search: str | None = None  # None for a solver that has its own.
    stop: str = "precision"  # Or "himmelblau", or "gtol=" and a number.
    options: dict[str, Any] = field(default_factory=dict)
    pickled: Pickled | None = None  # A user's own `qnopt.Method`, or function like `minimize`.

    @property
    def peer(self) -> Peer | None:
        return None if self.pickled else PEERS.get(self.method)

    def prepared(self) -> Callable[[Meter], str]:
        """A function that runs the solver until it ends, and returns its reason."""
        if self.peer:
            return partial(self._run_peer, self.peer)
        if not self.pickled:
            return partial(self._run_qnopt, None if self.method == DEFAULT else self.method)
        own = self.pickled.load()
        if isinstance(own, qnopt.Method):
            return partial(self._run_qnopt, own)
        return partial(self._run_peer, Peer(partial(_call_own, own), limits=Limits.CONSTRAINTS))

    @property
    def _gtol(self) -> float | None:
        return float(self.stop.removeprefix("gtol=")) if self.stop.startswith("gtol=") else None

    def _run_peer(self, peer: Peer, meter: Meter) -> str:
        self._check_limits(meter, peer.limits)
        rule = None
        if self.stop != "precision":
            rule = Tolerances(gtol=self._gtol, himmelblau=self.stop == "himmelblau")
        return peer.solve(meter, partial(meter.iterated, rule), self.options)

    def _run_qnopt(self, method: str | qnopt.Method | None, meter: Meter) -> str:
        self._check_limits(meter, Limits.CONSTRAINTS if method in (None, SQP) else Limits.BOUNDS)
        arguments = meter.arguments()
        options: dict[str, Any] = {"maxiter": meter.budget}
        if meter.case.constraints is None:
            arguments |= {"fun": meter, "jac": True}
            stop = "himmelblau" if self.stop == "himmelblau" else None
            search = None if self.line_search == DEFAULT else self.line_search
            chosen = {"line_search": search, "stop": stop, "gtol": self._gtol}
            options |= {name: value for name, value in chosen.items() if value is not None}
        return qnopt.minimize(
            method=method,
            callback=lambda x: meter.iterated(),
            options=options | self.options,
            **arguments,
        ).message

    def _check_limits(self, meter: Meter, most: Limits) -> None:
        if meter.case.limits > most:
            raise ValueError(f"{self.method} takes no {meter.case.limits.name.lower()}.")


def _call_own(
    minimize: Callable[..., Any], meter: Meter, iterated: Iterated, options: dict[str, Any]
) -> str:
    """The function need not accept the arguments that it can do without."""
    arguments = meter.arguments()
    fun, x0 = arguments.pop("fun"), arguments.pop("x0")
    optional = {"args": (), "jac": arguments.pop("jac"), "callback": lambda *_, **__: iterated()}
    parameters = inspect.signature(minimize).parameters
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    arguments |= {name: v for name, v in optional.items() if takes_any or name in parameters}
    if options:
        arguments["options"] = options
    return getattr(minimize(fun, x0, **arguments), "message", "The solver returned.")
