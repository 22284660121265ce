"""Kovasznay's flow behind a grid, a steady solution of the Navier–Stokes equations."""

import autograd.numpy as np

from problems import Dirichlet, Equation

REYNOLDS = 40
DECAY = REYNOLDS / 2 - np.sqrt(REYNOLDS**2 / 4 + 4 * np.pi**2)


def residual(u, v, u_x, u_y, v_x, v_y, p_x, p_y, u_xx, u_yy, v_xx, v_yy):
    return (
        u * u_x + v * u_y + p_x - (u_xx + u_yy) / REYNOLDS,
        u * v_x + v * v_y + p_y - (v_xx + v_yy) / REYNOLDS,
        u_x + v_y,
    )


def along(x, y):
    return 1 - np.exp(DECAY * x) * np.cos(2 * np.pi * y)


def across(x, y):
    return DECAY / (2 * np.pi) * np.exp(DECAY * x) * np.sin(2 * np.pi * y)


def pressure(x):
    return (1 - np.exp(2 * DECAY * x)) / 2


equation = Equation(
    name="kovasznay",
    title="Kovasznay flow at a Reynolds number of 40",
    domain={"x": (-0.5, 1), "y": (-0.5, 1.5)},
    fields=("u", "v", "p"),
    residual=residual,
    conditions=[
        Dirichlet("x", u=along, v=across),
        Dirichlet("y", u=along, v=across),
        Dirichlet("x", side="upper", p=pressure),  # It fixes the pressure's free constant.
    ],
    exact=lambda x, y: (along(x, y), across(x, y), pressure(x)),
    slices=(0.125, 0.375, 0.875),
    defaults={"layers": 6, "width": 16, "points": 2000},
    training={"iterations": 10_000},
)
