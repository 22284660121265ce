"""The `qnopt` command, the benchmark suite and the speed measurements."""
