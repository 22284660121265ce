"""Burgers' equation u_t + u u_x = ν u_xx, in which a sine steepens into a shock."""

import autograd.numpy as np

from problems import Dirichlet, Equation, Initial

VISCOSITY = 0.01 / np.pi


def residual(u, u_t, u_x, u_xx):
    return u_t + u * u_x - VISCOSITY * u_xx


def cole_hopf(x, t):
    """A quotient of two heat-kernel integrals, which the trapezoid rule gives to rounding error."""
    spread = np.sqrt(4 * VISCOSITY * t)
    above = below = 0
    for z in np.linspace(-12, 12, 121):
        angle = np.pi * (x - spread * z)
        weight = np.exp(-np.cos(angle) / (2 * np.pi * VISCOSITY) - z**2)
        above, below = above - np.sin(angle) * weight, below + weight
    return above / below


equation = Equation(
    name="burgers",
    title="Shock of the viscous Burgers equation",
    domain={"x": (-1, 1), "t": (0, 1)},
    residual=residual,
    conditions=[Initial(u=lambda x: -np.sin(np.pi * x)), Dirichlet("x", u=0)],
    exact=cole_hopf,
    grid=(1024, 101),
    defaults={"points": 8000},
    training={"iterations": 20_000},
)
