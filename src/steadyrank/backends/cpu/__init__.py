"""Blocks in this process's memory, their Numba kernels, and the threads that run them."""
