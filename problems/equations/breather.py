"""The breather of i q_t + q_xx/2 + |q|² q = 0 that starts from 2 sech x."""

import autograd.numpy as np

from problems import Equation, Initial, Periodic


def breather(x, t):
    """Satsuma and Yajima's solution on the whole line. At x = ±15 it is below 1.3e-6."""
    above = np.cosh(3 * x) + 3 * np.exp(4j * t) * np.cosh(x)
    return 4 * np.exp(0.5j * t) * above / (np.cosh(4 * x) + 4 * np.cosh(2 * x) + 3 * np.cos(4 * t))


equation = Equation(
    name="breather",
    title="Breather of the nonlinear Schrödinger equation",
    domain={"x": (-15, 15), "t": (0, np.pi / 2)},
    fields={"q": complex},
    residual=lambda q, q_t, q_xx: 1j * q_t + q_xx / 2 + abs(q) ** 2 * q,
    conditions=[Initial(q=lambda x: 2 / np.cosh(x)), Periodic("x")],
    exact=breather,
    grid={"x": 1201, "t": 201},
    slices=(np.pi / 8, np.pi / 4, np.pi / 2),
    defaults={"layers": 6, "width": 16, "points": 3000},
    training={"iterations": 12_000},
)
