"""Searches for a step along one direction."""
