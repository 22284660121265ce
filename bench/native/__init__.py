"""The PDE losses in JAX and PyTorch, with the same parameters, points and values as ours."""
