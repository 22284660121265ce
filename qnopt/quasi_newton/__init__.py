"""The quasi-Newton iteration, its rules and its stores for the inverse Hessian."""
