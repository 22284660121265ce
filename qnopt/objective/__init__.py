"""The function being minimized: its points, its gradient and its bounds."""
