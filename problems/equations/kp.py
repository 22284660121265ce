"""A line soliton of the Kadomtsev–Petviashvili equation (u_t + 6u u_x + u_xxx)_x + 3u_yy = 0."""

import autograd.numpy as np

from problems import Dirichlet, Equation, Initial, Neumann


def residual(u, u_x, u_xx, u_xt, u_yy, u_xxxx):
    return u_xt + 6 * (u_x**2 + u * u_xx) + u_xxxx + 3 * u_yy


def soliton(x, y, t):
    return (1 - np.tanh((x + y - 4 * t) / 2) ** 2) / 2


def slope(x, y, t):
    return -soliton(x, y, t) * np.tanh((x + y - 4 * t) / 2)


equation = Equation(
    name="kp",
    title="Line soliton of the Kadomtsev–Petviashvili equation",
    domain={"x": (-5, 5), "y": (-5, 5), "t": (0, 1)},
    residual=residual,
    conditions=[
        Initial(u=soliton),
        Dirichlet("x", u=soliton),
        Neumann("x", u_x=slope),
        Dirichlet("y", u=soliton),
    ],
    exact=soliton,
    grid=(101, 101, 21),
    defaults={"layers": 2, "width": 16, "points": 1000, "boundary_points": 400},
    training={"iterations": 6000},
)
