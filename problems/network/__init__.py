"""The function that is trained: a perceptron, perhaps inside a trial solution."""
