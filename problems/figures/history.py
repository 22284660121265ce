"""How the loss and the errors fell."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from problems.arrays import Array


def history(columns: Mapping[str, Array]) -> Figure:
    seconds = columns["seconds"]
    errors = [name for name in columns if name.startswith("error ")]
    figure = Figure((10 if errors else 6.4, 3.6), layout="constrained")
    [panels] = figure.subplots(1, 2 if errors else 1, squeeze=False)

    fresh, recovery = columns["fresh residual"], columns["slope recovery"]
    for label, loss, style in (
        ("training loss", columns["loss"] - recovery, "-"),
        ("residual on fresh points", np.where(np.diff(fresh, prepend=np.nan), fresh, 0), "."),
        ("slope recovery", recovery, "--"),
    ):
        if (shown := loss > 0).any():
            panels[0].semilogy(seconds[shown], loss[shown], style, label=label)
    panels[0].set_ylabel("mean square")
    for name in errors:
        panels[1].semilogy(seconds, columns[name], label=name.removeprefix("error "))
        panels[1].set_ylabel("relative L2 error")
    for axes in panels:
        axes.set_xlabel("seconds of training")
        axes.grid(alpha=0.3)
        if axes.lines:
            axes.legend()
    return figure
