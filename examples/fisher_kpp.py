"""A PDE of your own: a travelling front of the Fisher–KPP equation u_t = u_xx + 6u(1 - u).

Run it with `python examples/fisher_kpp.py`, or with `qnopt solve examples/fisher_kpp.py`.
"""

import autograd.numpy as np

import problems
import qnopt


def front(x, t):
    return (1 + np.exp(x - 5 * t)) ** -2


equation = problems.Equation(
    domain={"x": (-4, 8), "t": (0, 1)},
    residual=lambda u, u_t, u_xx: u_t - u_xx - 6 * u * (1 - u),
    conditions=[problems.Initial(u=front), problems.Dirichlet("x", u=front)],
    exact=front,  # Optional: it only measures the error.
    defaults={"layers": 2, "width": 16, "points": 1000},
)

if __name__ == "__main__":
    problem = problems.get(equation)
    result = qnopt.minimize(problem.value_and_grad, problem.x0, jac=True, options={"maxiter": 2000})
    print(f"relative error: {problem.errors(result.x)['u']:.1e}")
