"""The Helmholtz equation u_xx + u_yy + u = f, with a source that gives sin πx sin 4πy."""

import autograd.numpy as np

from problems import Dirichlet, Equation


def standing_wave(x, y):
    return np.sin(np.pi * x) * np.sin(4 * np.pi * y)


def source(x, y):
    return (1 - 17 * np.pi**2) * standing_wave(x, y)


equation = Equation(
    name="helmholtz",
    title="Standing wave of the Helmholtz equation",
    domain={"x": (-1, 1), "y": (-1, 1)},
    residual=lambda x, y, u, u_xx, u_yy: u_xx + u_yy + u - source(x, y),
    conditions=[Dirichlet("x", u=0), Dirichlet("y", u=0)],
    exact=standing_wave,
    slices=(-0.625, 0.125, 0.875),
    defaults={"layers": 3, "width": 24, "points": 2000},
    training={"iterations": 12_000},
)
