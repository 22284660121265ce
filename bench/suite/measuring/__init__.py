"""What runs inside a worker: the problem, the solver and the meter between them."""
