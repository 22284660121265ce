"""qnopt's methods for a JAX loss of any pytree."""

from qnopt.extras import require

require("jax")

from qnopt.jax.front import minimize  # noqa: E402

__all__ = ["minimize"]
