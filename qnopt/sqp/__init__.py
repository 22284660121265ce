"""Sequential quadratic programming, for general constraints."""
