"""Three solvers for the suite: qnopt bench --methods bfgs ssbroyden examples/own_method.py"""

import numpy as np

import qnopt


def zhang(step):
    """Scale y so that the model also matches the change in the loss."""
    if step.decrease is None or step.sy <= 0:
        return qnopt.Secant()
    excess = 3 * (2 * step.decrease + 2 * step.sg + step.sy) / step.sy
    return qnopt.Secant(y=min(max(1 + excess, 0.1), 10))


def dfp(b, h, n):
    """τ and φ, from b = sᵀH⁻¹s / sᵀy, h = yᵀHy / sᵀy and the number of variables n."""
    return 1.0, 0.0


def barzilai_borwein(fun, x0, jac, callback):
    """A whole solver: steepest descent with steps of sᵀy / yᵀy. The suite keeps the score."""
    x, g = x0, jac(x0)
    length = 1 / (1 + abs(g).max())
    while np.isfinite(g).all() and (x - length * g != x).any():
        s = -length * g
        y = jac(x + s) - g
        x, g = x + s, g + y
        if s @ y > 0:
            length = (s @ y) / (y @ y)
        callback(x)


ZHANG = qnopt.Method("zhang", secant=zhang)
DFP = qnopt.Method("dfp", update=dfp)

if __name__ == "__main__":
    import bench

    methods = ["bfgs", ZHANG, DFP, barzilai_borwein]
    results = bench.benchmark("small", methods, out="results/own-method")
    for standing in results.ranking:
        print(f"{standing.solver:16} solved {standing.solved}, score {standing.score:.2f}")
