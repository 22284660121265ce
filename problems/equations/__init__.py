"""The shipped equations. Each uses only what a user's own file can."""
