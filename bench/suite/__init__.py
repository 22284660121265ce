"""The benchmark suite: methods × line searches × stopping rules × problems × seeds."""
