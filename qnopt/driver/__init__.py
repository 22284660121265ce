"""The loop that runs any solver: budget, observers, history, checkpoints and reasons to stop."""
