"""The Allen–Cahn equation u_t = 1e-4 u_xx + 5u - 5u³, in which two phases separate."""

import numpy as np
from scipy.integrate import solve_ivp

from problems import Equation, Initial, Periodic

DIFFUSIVITY = 1e-4
GRID = {"x": 513, "t": 101}


def start(x):
    return x**2 * np.cos(np.pi * x)


def spectral(nodes=4096):
    """The solution on the grid, as a cosine series that is stepped to a tolerance of 1e-11."""
    decay = DIFFUSIVITY * (np.pi * np.arange(nodes // 2 + 1)) ** 2

    def rate(t, modes):
        u = np.fft.irfft(modes)
        return np.fft.rfft(5 * u * (1 - u * u)).real - decay * modes

    # The start has a kink where x = -1 meets x = 1, so its modes need far more samples.
    fine = start(np.linspace(-1, 1, 128 * nodes, endpoint=False))
    first = np.fft.rfft(fine).real[: len(decay)] / 128
    times = np.linspace(0, 1, GRID["t"])
    modes = solve_ivp(rate, (0, 1), first, "DOP853", times, rtol=1e-11, atol=1e-10).y
    u = np.fft.irfft(modes, axis=0)[np.linspace(0, nodes, GRID["x"], dtype=int) % nodes]
    u[:, 0] = start(np.linspace(-1, 1, GRID["x"]))
    return u


equation = Equation(
    name="allen-cahn",
    title="Phase separation by the Allen–Cahn equation",
    domain={"x": (-1, 1), "t": (0, 1)},
    residual=lambda u, u_t, u_xx: u_t - DIFFUSIVITY * u_xx - 5 * u + 5 * u**3,
    conditions=[Initial(u=start), Periodic("x")],
    exact=spectral(),
    grid=GRID,
    defaults={"layers": 6, "width": 16, "points": 2000},
    training={"iterations": 10_000},
)
