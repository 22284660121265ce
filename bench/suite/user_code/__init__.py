"""A user's problems and methods: found in files, sent to workers, and told apart by digest."""
