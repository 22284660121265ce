"""`qnopt speed`: each piece of work timed beside its peer in one run."""
