"""A string u_tt = 4u_xx that swings in its first and its fourth mode."""

import autograd.numpy as np

from problems import Dirichlet, Equation, Initial


def modes(x, t):
    first = np.sin(np.pi * x) * np.cos(2 * np.pi * t)
    return first + np.sin(4 * np.pi * x) * np.cos(8 * np.pi * t) / 2


equation = Equation(
    name="wave",
    title="Two modes of the wave equation",
    domain={"x": (0, 1), "t": (0, 1)},
    residual=lambda u_tt, u_xx: u_tt - 4 * u_xx,
    conditions=[Initial(u=modes, u_t=0), Dirichlet("x", u=0)],
    exact=modes,
    defaults={"points": 2500},
    training={"iterations": 24_000},
)
