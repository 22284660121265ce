"""The rogue wave of i q_t + q_xx/2 - V q - |q|² q = 0, with q = u + iv."""

import autograd.numpy as np

from problems import Dirichlet, Equation, Initial


def residual(x, t, u, v, u_t, v_t, u_xx, v_xx):
    potential = (4 * (x**2 - t**2) - 1) / (x**2 + t**2 + 0.25) ** 2 - 2
    factor = potential + u**2 + v**2
    return -v_t + 0.5 * u_xx - factor * u, u_t + 0.5 * v_xx - factor * v


def rogue_wave(x, t):
    """q = [1 - 4(1 + 2it) / (4(x² + t²) + 1)] exp(it)."""
    peak = 4 / (4 * (x**2 + t**2) + 1)
    real, imaginary = 1 - peak, -2 * t * peak
    cos, sin = np.cos(t), np.sin(t)
    return real * cos - imaginary * sin, real * sin + imaginary * cos


def real_part(x, t):
    return rogue_wave(x, t)[0]


def imaginary_part(x, t):
    return rogue_wave(x, t)[1]


equation = Equation(
    name="nls",
    title="Rogue wave of the nonlinear Schrödinger equation",
    domain={"x": (-np.pi, np.pi), "t": (-1.5, 1.5)},
    fields=("u", "v"),
    residual=residual,
    conditions=[
        Initial(u=real_part, v=imaginary_part),
        Dirichlet("x", u=real_part, v=imaginary_part),
    ],
    exact=rogue_wave,
    derived={"modulus": lambda u, v: np.sqrt(u**2 + v**2)},
    grid=(3000, 2000),
    slices=(-0.3, 0, 0.3),
    training={"iterations": 18_000},
    published={"u": 3.55e-2, "v": 5.83e-2, "modulus": 2.27e-2},
)
