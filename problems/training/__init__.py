"""The recipe that trains a problem's network. See docs/solving.md."""

from problems.training.checkpoints import AnotherRun
from problems.training.front import Result, train
from problems.training.recipe import Recipe
from problems.training.weights import load_weights, save_weights

__all__ = ["AnotherRun", "Recipe", "Result", "load_weights", "save_weights", "train"]
