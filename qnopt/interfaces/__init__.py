"""What users call: `minimize`, its options and its result."""
