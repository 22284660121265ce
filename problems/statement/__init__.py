"""What a user states: an equation, its domain and its conditions. See docs/equations.md."""
