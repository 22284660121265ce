"""Two variants for the suite: qnopt bench --methods bfgs ssbroyden examples/own_method.py"""

import qnopt


def zhang(step):
    """Scale y so that the model also matches the change in the loss."""
    if step.decrease is None or step.sy <= 0:
        return qnopt.Secant()
    excess = 3 * (2 * step.decrease + 2 * step.sg + step.sy) / step.sy
    return qnopt.Secant(y=min(max(1 + excess, 0.1), 10))


ZHANG = qnopt.Method("zhang", secant=zhang)
DFP = qnopt.Method("dfp", update=lambda b, h, n: (1.0, 0.0))

if __name__ == "__main__":
    import bench

    results = bench.benchmark("small", ["bfgs", ZHANG, DFP], out="results/own-method")
    for standing in results.ranking:
        print(f"{standing.solver:6} solved {standing.solved}, score {standing.score:.2f}")
