"""Counting evaluations, and refusing those past a limit."""

from math import inf
from time import perf_counter

from qnopt.driver.stopping import Reason, Stop


class BudgetSpent(Exception):
    """Raised in place of an evaluation. The driver turns it into a reason to stop."""

    def __init__(self, stop: Stop) -> None:
        super().__init__(stop)
        self.stop = stop


class Budget:
    def __init__(self, maxfun: float = inf, maxtime: float = inf) -> None:
        self.nfev = self.njev = 0
        self._began = perf_counter()
        self.limit(maxfun, maxtime)

    def limit(self, maxfun: float = inf, maxtime: float = inf) -> None:
        """Allow `maxfun` evaluations in all, until `maxtime` seconds after the budget was made."""
        self._maxfun, self._maxtime = maxfun, maxtime

    def spend(self, count: int = 1) -> None:
        """Count evaluations that are about to be made, or refuse them all."""
        if self.nfev + count > self._maxfun:
            message = f"Maximum number of evaluations reached: maxfun = {self._maxfun:.0f}."
            raise BudgetSpent(Stop(Reason.MAXFUN, message))
        if self._maxtime < inf and self.nfev and perf_counter() - self._began > self._maxtime:
            message = f"Time limit reached: maxtime = {self._maxtime:g} s."
            raise BudgetSpent(Stop(Reason.MAXTIME, message))
        self.nfev += count
