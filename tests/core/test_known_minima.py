"""Random problems with known minima, each with up to two difficulties.

Run this file with a range of seeds to count wrong verdicts: python test_known_minima.py 0 1000
"""

import sys
from collections import Counter
from zlib import crc32

import numpy as np

import qnopt

DIFFICULTIES = ["condition", "units", "shift", "constant", "noise", "float32", "bounds", "saddle"]


def bowl(z):
    return z @ z / 2, z


def soft(z):
    return np.sum(z**2 / (1 + np.sqrt(1 + z**2))), z / np.sqrt(1 + z**2)


def exponential(z):
    return np.sum(np.expm1(z) - z), np.expm1(z)


def valley(z):
    across = z[1:] - z[0] ** 2
    gradient = np.append(z[0] - 40 * z[0] * across.sum(), 20 * across)
    return z[0] ** 2 / 2 + 10 * across @ across, gradient


def wells(z):
    """The first variable has minima at ±1, and a maximum between them."""
    return (z[0] ** 2 - 1) ** 2 / 8 + z[1:] @ z[1:] / 2, np.append(
        z[0] * (z[0] ** 2 - 1) / 2, z[1:]
    )


class Problem:
    """factor · (shape(Az) + constant + noise), with z = x / units − centre. Its least gap is 0."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        n = rng.choice([1, 2, 3, 5, 8, 15, 30], p=[0.05, 0.2, 0.2, 0.2, 0.2, 0.1, 0.05])
        self.has = has = set(rng.choice(DIFFICULTIES, rng.integers(1, 3), replace=False).tolist())
        self.exact = rng.random() < 0.5
        shapes = [bowl, soft] if "condition" in has else [bowl, soft, exponential, valley]
        if "bounds" in has:  # They would cut local minima out of the valley.
            shapes = shapes[:3]
        self.shape = wells if "saddle" in has else shapes[rng.integers(len(shapes))]
        decades = rng.uniform(2, 6) if "condition" in has else rng.uniform(0, 0.5)
        self.matrix = np.logspace(0, decades, n)[:, None] * np.linalg.qr(rng.normal(size=(n, n)))[0]
        if {"saddle", "bounds"} <= has:  # Oblique bounds would cut a local minimum out of a well.
            self.matrix = np.eye(n)
        self.units = 10 ** rng.uniform(-6, 6, n) if "units" in has else np.ones(n)
        self.type = np.float32 if "float32" in has else np.float64
        digits = 3 if "float32" in has else 9
        self.centre, start = rng.normal(size=(2, n))
        if "shift" in has:
            self.centre += 10 ** rng.uniform(0, digits, n) * (rng.random(n) < 0.7)
        elif rng.random() < 0.3:
            start = -self.centre  # So that x0 is zero.
        if "saddle" in has:
            self.centre *= "shift" in has
            start = np.linalg.solve(self.matrix, np.append(0, start[1:] * rng.integers(2)))
        self.factor = 10 ** rng.uniform(-8, 8) if rng.random() < 0.3 else 1.0
        self.constant = 10 ** rng.uniform(0, digits) if "constant" in has else rng.choice([0, 1])
        self.noise = 10 ** rng.uniform(-12, -4) if "noise" in has else 0.0
        self.x0, self.bounds = (self.centre + start) * self.units, None
        if "bounds" in has:  # They touch a minimum with no force against them.
            least = np.linalg.solve(self.matrix, np.eye(n)[0]) if "saddle" in has else 0
            best = (self.centre + least) * self.units
            touches = rng.random(n) < 0.5
            self.bounds = np.column_stack(
                [
                    np.where(touches & (self.x0 > best), best, -np.inf),
                    np.where(touches & (self.x0 < best), best, np.inf),
                ]
            )

    def gap(self, x):
        return self.shape(self.matrix @ (x / self.units - self.centre))[0]

    def __call__(self, x):
        z = x.astype(self.type) / self.units.astype(self.type) - self.centre.astype(self.type)
        matrix = self.matrix.astype(self.type)
        value, slopes = self.shape(matrix @ z)
        noise = self.noise * (crc32(x.tobytes()) / 2**31 - 1)
        value = self.type(self.factor * (value + self.constant + noise))
        return (value, self.factor * (matrix.T @ slopes) / self.units) if self.exact else value

    def is_solved(self, x):
        """To 1e-8 of the softest direction's scale, or to a hundred times what hides the rest."""
        eps = np.finfo(self.type).eps
        x_rounding = np.sum((eps * self.matrix * x / self.units) ** 2)
        return self.gap(x) <= 1e-8 + 100 * (self.noise + eps * self.constant + x_rounding)


def verdict(seed):
    problem = Problem(seed)
    with np.errstate(all="ignore"):
        result = qnopt.minimize(
            problem, problem.x0, jac=problem.exact, bounds=problem.bounds, options={"maxfun": 60000}
        )
    names = {
        (True, True): "solved",
        (False, True): "false success",
        (True, False): "false failure",
        (False, False): "unsolved, and says so",
    }
    return names[bool(problem.is_solved(result.x)), result.success], problem, result


def test_nearly_every_verdict_is_right():
    """About one in a thousand is not, and which one depends on the machine's rounding."""
    small = [seed for seed in range(150) if len(Problem(seed).x0) <= 8]
    counts = Counter(verdict(seed)[0] for seed in small)
    assert counts["solved"] >= len(small) - 2, counts
    assert counts["false success"] + counts["false failure"] <= 1, counts


def test_a_saddle_is_left_though_noise_hides_the_first_fall():
    for seed in 52612, 53620:
        name, problem, _ = verdict(seed)
        assert (name, problem.has) == ("solved", {"saddle", "noise"})


if __name__ == "__main__":
    counts = Counter()
    for seed in range(*map(int, sys.argv[1:])):
        name, problem, result = verdict(seed)
        counts[name] += 1
        counts["evaluations"] += result.nfev
        if name != "solved" or result.nfev > 20_000:
            kind = problem.shape.__name__, len(result.x), "jac" * problem.exact, *problem.has
            print(seed, name, *kind, f"gap {problem.gap(result.x):.1e}", result.nfev, result.reason)
    print(dict(counts))
