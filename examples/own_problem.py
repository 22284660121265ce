"""An objective for the suite: qnopt bench --problems examples/own_problem.py --methods qnopt"""

import numpy as np
from scipy.special import expit

import bench

rng = np.random.default_rng(0)
features = rng.normal(size=(500, 30)) * np.geomspace(0.1, 10, 30)
labels = np.sign(features @ rng.normal(size=30) + 5 * rng.normal(size=500))


def logistic_loss(weights):
    margins = labels * (features @ weights)
    return np.logaddexp(0, -margins).sum(), -(labels * expit(-margins)) @ features


LOGISTIC = bench.Problem("logistic regression", logistic_loss, x0=np.zeros(30))

if __name__ == "__main__":
    results = bench.benchmark(LOGISTIC, "qnopt", out="results/own-problem")
    for standing in results.ranking:
        print(f"{standing.solver:16} {standing.evaluations:.2f} times the leader's evaluations")
