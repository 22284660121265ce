"""The network's derivatives and their reverse pass as fast code. See docs/kernels.md."""
