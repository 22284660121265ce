"""From the names that a user gives to the problems and solvers that they stand for."""
