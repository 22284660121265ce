"""`qnopt solve`: train a network on a PDE, then report and draw the result."""

from bench.solve.command import add_arguments, run

__all__ = ["add_arguments", "run"]
