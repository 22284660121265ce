"""Deciding whether a point is a minimum, without trusting the quasi-Newton matrix."""
