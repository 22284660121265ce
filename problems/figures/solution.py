"""The network's solution beside the exact one, or beside the residual where there is none."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from mpl_toolkits.mplot3d import Axes3D

from problems.arrays import Array
from problems.figures import cuts
from problems.problem import Problem

MAP_POINTS, LINE_POINTS, SURFACE_POINTS = 256, 801, 81


def maps(problem: Problem, x: Array) -> Figure:
    """A row for each quantity: exact, predicted and error. Without an exact one, a single row."""
    cut = cuts.plane(problem.equation, MAP_POINTS)
    found = cuts.values(problem, x, cut)
    if found.exact:
        figure, rows = _grid(problem, len(found.exact), 3, cut.label)
        for row, (name, miss) in zip(rows, found.misses().items(), strict=True):
            _map(row[0], cut, found.exact[name], f"{name}, exact")
            _map(row[1], cut, found.network[name], f"{name}, network", like=row[0])
            _map(row[2], cut, miss, f"{name}, absolute error", "magma")
    else:
        figure, [row] = _grid(problem, 1, len(found.network) + 1, cut.label)
        for axes, (name, field) in zip(row, found.network.items(), strict=False):
            _map(axes, cut, field, f"{name}, network")
        _map(row[-1], cut, found.residual, "size of the residual", "magma")
    return figure


def slices(problem: Problem, x: Array) -> Figure:
    """A column for each slice, a row for each quantity, and a last row for what is amiss."""
    lines = cuts.lines(problem.equation, LINE_POINTS)
    values = [cuts.values(problem, x, cut) for cut in lines]
    count = len(values[0].network)
    figure, rows = _grid(problem, count + 1, len(lines), height=2.0, sharex=True, sharey="row")
    for column, cut, found in zip(rows.T, lines, values, strict=True):
        [(coordinate, along)] = cut.running.items()
        for axes, (name, field) in zip(column, found.network.items(), strict=False):
            if found.exact:
                axes.plot(along, found.exact[name], color="#9ecae9", linewidth=4, label="exact")
            axes.plot(along, field, "--" if found.exact else "-", color="#b2182b", label="network")
            axes.set_ylabel(name)
        for name, size in (found.misses() or {"residual": found.residual}).items():
            column[-1].semilogy(along, np.where(size > 0, size, np.nan), linewidth=1, label=name)
        column[0].set_title(cut.label)
        column[-1].set(xlabel=coordinate, ylabel="absolute error" if found.exact else "size")
    for axes in rows.flat:
        axes.label_outer()
    for axes in rows[[0, -1], 0]:
        axes.legend(fontsize="small")
    return figure


def surface(problem: Problem, x: Array) -> Figure:
    """The network's last derived quantity, or else its last field."""
    cut = cuts.plane(problem.equation, SURFACE_POINTS)
    *_, (name, field) = cuts.values(problem, x, cut).network.items()
    figure = Figure((6.4, 4.2))
    axes: Axes3D = figure.add_axes((0, 0.04, 0.96, 0.98), projection="3d", elev=24, azim=-52)
    across, up = np.meshgrid(*cut.running.values())
    heights = field.reshape(across.shape)
    axes.plot_surface(across, up, heights, rstride=1, cstride=1, cmap="viridis", antialiased=False)
    horizontal, vertical = cut.running
    axes.set(xlabel=horizontal, ylabel=vertical, zlabel=name)
    axes.set_box_aspect((1.3, 1.3, 0.75), zoom=1.08)
    axes.locator_params(nbins=5)
    _title(figure, problem, cut.label)
    return figure


def _grid(
    problem: Problem,
    rows: int,
    columns: int,
    label: str = "",
    height: float = 2.5,
    **shared: object,
) -> tuple[Figure, np.ndarray]:
    figure = Figure((max(6.4, 3.5 * columns), height * rows + 0.6), layout="constrained")
    _title(figure, problem, label)
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)  # type: ignore[call-overload]


def _title(figure: Figure, problem: Problem, label: str) -> None:
    title = problem.equation.title or problem.name
    figure.suptitle(f"{title} at {label}" if label else title, parse_math=False)


def _map(
    axes: Axes,
    cut: cuts.Cut,
    field: Array,
    title: str,
    colours: str = "viridis",
    like: Axes | None = None,
) -> None:
    (horizontal, across), (vertical, up) = cut.running.items()
    image = axes.imshow(
        field.reshape(len(up), len(across)),
        colours,
        origin="lower",
        aspect="auto",
        extent=(across[0], across[-1], up[0], up[-1]),
    )
    if like:
        image.set_clim(like.images[0].get_clim())
    axes.set(title=title, xlabel=horizontal, ylabel=vertical)
    axes.figure.colorbar(image).formatter.set_powerlimits((-2, 4))  # type: ignore[attr-defined]
