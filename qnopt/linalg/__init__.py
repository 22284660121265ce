"""Arithmetic on long vectors and packed matrices."""
