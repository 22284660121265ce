"""Turns networks and formulas into vector code. See docs/kernels.md.

The rest of `problems` uses only the names below.
"""

from problems.compiler.activations import ACTIVATIONS
from problems.compiler.formulas import FormulaJets, smooth_formula
from problems.compiler.fused import FusedLoss, Trace, why_untraceable
from problems.compiler.graph import Node, derivatives, partner, substitute, variable
from problems.compiler.passes import network_derivatives, weight_gradient
from problems.compiler.plan import Layout

__all__ = [
    # A network's derivatives at points, and their reverse pass.
    "ACTIVATIONS",
    "Layout",
    "network_derivatives",
    "weight_gradient",
    # A loss that is compiled into the network's loop.
    "FusedLoss",
    "Trace",
    "partner",
    "why_untraceable",
    # Formulas in the coordinates.
    "FormulaJets",
    "Node",
    "derivatives",
    "smooth_formula",
    "substitute",
    "variable",
]
