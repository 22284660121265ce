"""Two solitons of the Korteweg–de Vries equation u_t + 6u u_x + u_xxx = 0, which collide."""

import autograd.numpy as np
from autograd import elementwise_grad

from problems import Dirichlet, Equation, Initial, Neumann

FAST, SLOW = 6, 2  # Speeds. A soliton's height is half its speed.


def solitons(x, t):
    k, m = np.sqrt(FAST), np.sqrt(SLOW)
    a, b = k * (x - FAST * t) / 2, m * (x - SLOW * t) / 2
    above = 2 * (FAST - SLOW) * (FAST * np.cosh(b) ** 2 + SLOW * np.sinh(a) ** 2)
    return above / ((k - m) * np.cosh(a + b) + (k + m) * np.cosh(a - b)) ** 2


equation = Equation(
    name="kdv",
    title="Two solitons of the Korteweg–de Vries equation",
    domain={"x": (-10, 10), "t": (-1.25, 1.25)},
    residual=lambda u, u_t, u_x, u_xxx: u_t + 6 * u * u_x + u_xxx,
    conditions=[
        Initial(u=solitons),
        Dirichlet("x", u=solitons),
        Neumann("x", side="upper", u_x=lambda x, t: elementwise_grad(solitons)(x, t)),
    ],
    exact=solitons,
    grid={"x": 1001, "t": 251},
    slices=(-1, 0, 1),
    defaults={"layers": 6, "width": 16, "points": 2000},
    training={"iterations": 10_000},
)
