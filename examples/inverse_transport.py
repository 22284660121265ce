"""An inverse problem: find the speed and diffusivity of u_t + c u_x = D u_xx from noisy readings.

Run it with `python examples/inverse_transport.py`, or with `qnopt solve` and the same path.
"""

import autograd.numpy as np

import problems
import qnopt

# The readings are made up here, with c = 0.7 and D = 0.05. The solver sees only the three arrays.
rng = np.random.default_rng(0)
x, t = rng.uniform(-1, 1, 300), rng.uniform(0, 1, 300)
readings = np.exp(-0.05 * np.pi**2 * t) * np.sin(np.pi * (x - 0.7 * t)) + rng.normal(0, 1e-3, 300)

equation = problems.Equation(
    domain={"x": (-1, 1), "t": (0, 1)},
    unknowns={"speed": 0.0, "diffusivity": 0.2},  # First guesses.
    residual=lambda u_t, u_x, u_xx, speed, diffusivity: u_t + speed * u_x - diffusivity * u_xx,
    conditions=[problems.Periodic("x"), problems.Data(x=x, t=t, u=readings)],
    defaults={"layers": 2, "width": 16, "points": 1000},
)

if __name__ == "__main__":
    problem = problems.get(equation)
    result = qnopt.minimize(problem.value_and_grad, problem.x0, jac=True, options={"maxiter": 1000})
    for name, value in problem.unknowns(result.x).items():
        print(f"{name}: {value:.4f}")
