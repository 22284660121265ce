"""The record of a run's iterations."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from qnopt.driver.loop import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLUMNS = ("loss", "gradient_norm", "step", "evaluations", "seconds")


class History(dict[str, np.ndarray]):
    """One array for each of `COLUMNS`, as a key or an attribute, with an entry an iteration."""

    @classmethod
    def from_records(cls, records: Sequence[Record]) -> "History":
        history = cls(zip(COLUMNS, np.array(records).reshape(-1, len(COLUMNS)).T, strict=True))
        history["evaluations"] = history["evaluations"].astype(int)
        return history

    def __getattr__(self, name: str) -> np.ndarray:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def plot(self, against: str = "iteration", ax: "Axes | None" = None) -> "Axes":
        """Draw the loss and the gradient norm against "iteration", "evaluations" or "seconds"."""
        import matplotlib.pyplot as plt

        if against not in ("iteration", "evaluations", "seconds"):
            raise ValueError(
                f"Plot against 'iteration', 'evaluations' or 'seconds', not {against!r}."
            )
        ax = ax or plt.subplots()[1]
        loss, label = self.loss, "loss"
        if (loss < 0).any():  # A logarithmic axis cannot show it.
            loss, label = loss - loss.min(), "loss above its least value"
        along = np.arange(1, len(loss) + 1) if against == "iteration" else self[against]
        ax.semilogy(along, np.where(loss > 0, loss, np.nan), label=label)
        ax.semilogy(along, self.gradient_norm, label="gradient norm", alpha=0.6)
        ax.set_xlabel(against)
        ax.legend()
        return ax
