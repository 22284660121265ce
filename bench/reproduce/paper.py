"""The settings and the published errors of the rogue-wave paper.

"A Novel Method for Solving Nonlinear Schrödinger Equation with a Potential by Deep Learning".
Its headline errors are in problems/equations/nls.py.
"""

from typing import Any

Settings = dict[str, Any]

HEADLINE: Settings = {
    "layers": 8,
    "width": 40,
    "points": 10_000,
    "initial_points": 600,
    "boundary_points": 600,
}
OUR_HEADLINE: Settings = {"iterations": 7200}

# The paper gives no counts of steps, so those are our choice.
RECIPE: Settings = {
    "slopes": True,
    "adam": 500,
    "method": "l-bfgs",
    "iterations": 3500,
    "memory": 50,
    "balance": False,
    "march": False,
    "redraw": 0,
}

# With 300 initial and boundary points.
PINN = {"u": 9.23e-1, "v": 1.63, "modulus": 3.83e-1}
IPINN = {"u": 3.42e-2, "v": 6.30e-2, "modulus": 2.12e-2}

WIDTHS = 10, 15, 20, 25, 30
TABLE_1 = {  # By hidden layers and `WIDTHS`, with 10,000 + 100 + 100 points.
    2: (5.5093e-1, 1.9859e-2, 2.0163e-2, 2.1916e-2, 2.2094e-2),
    4: (2.0949e-2, 2.1834e-2, 2.1865e-2, 2.2016e-2, 2.2101e-2),
    6: (2.1460e-2, 2.1518e-2, 2.2099e-2, 2.2101e-2, 2.2102e-2),
    8: (2.1219e-2, 2.1730e-2, 2.2034e-2, 2.2067e-2, 2.2312e-2),
}

CONDITION_POINTS = 100, 200, 300
TABLE_2 = {  # By interior points and `CONDITION_POINTS`, with 8 layers of 10.
    2000: (5.487201e-1, 4.770664e-1, 5.487201e-1),
    4000: (2.156434e-2, 2.176194e-2, 2.156434e-2),
    6000: (2.119324e-2, 2.013049e-2, 1.019324e-2),
}
