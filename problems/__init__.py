"""PDEs solved by small networks, as objectives for qnopt. See docs/equations.md."""

from problems.catalog import NAMES, get, load
from problems.problem import Problem
from problems.settings import Settings
from problems.statement.conditions import Data, Dirichlet, Initial, Neumann, Periodic
from problems.statement.equation import Equation
from problems.training import load_weights, save_weights, train

__all__ = [
    "NAMES",
    "Data",
    "Dirichlet",
    "Equation",
    "Initial",
    "Neumann",
    "Periodic",
    "Problem",
    "Settings",
    "get",
    "load",
    "load_weights",
    "save_weights",
    "train",
]
