"""A kink of the Calogero–Bogoyavlenskii–Schiff equation.

One tanh neuron represents this solution exactly, so its tiny errors flatter any method.
"""

import autograd.numpy as np

from problems import Dirichlet, Equation, Initial


def residual(u_x, u_y, u_xx, u_xy, u_xt, u_xxxy):
    return u_xt + u_xxxy + 2 * u_xx * u_y + 4 * u_x * u_xy


def kink(x, y, t):
    return np.tanh((x + y - t) / 2)


equation = Equation(
    name="cbs",
    title="Kink of the Calogero–Bogoyavlenskii–Schiff equation",
    domain={"x": (-5, 5), "y": (-5, 5), "t": (0, 1)},
    residual=residual,
    conditions=[Initial(u=kink), Dirichlet("x", u=kink), Dirichlet("y", u=kink)],
    exact=kink,
    grid=(101, 101, 21),
    defaults={"layers": 2, "width": 16, "points": 1000, "boundary_points": 400},
    training={"iterations": 6000},
)
