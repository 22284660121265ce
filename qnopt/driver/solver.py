"""What the driver asks of a solver."""

from typing import Any, Protocol

from qnopt.driver.stopping import Stop
from qnopt.linalg.arrays import Vector


class SolverState(Protocol):
    """A run between two steps. A solver replaces it whole, so it is never half updated."""

    @property
    def nit(self) -> int:
        """The iterations made."""

    def summary(self) -> tuple[float, ...]:
        """The latest iteration's entries in the history."""

    def arrays(self) -> dict[str, Any]:
        """Everything that `resume` needs, as arrays, numbers and strings by name."""


class Solver(Protocol):
    """Each method returns a reason to stop, or None to go on."""

    @property
    def state(self) -> Any:
        """The last accepted `SolverState`, whatever has interrupted a step since."""

    def start(self, x: Vector) -> Stop | None:
        """Begin a run at x."""

    def resume(self, state: Any) -> Stop | None:
        """Go on from a state of a run on the same objective."""

    def step(self) -> Stop | None:
        """Make at most one iteration. It may raise `BudgetSpent`."""
