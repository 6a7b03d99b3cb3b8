"""Numba kernels and the threads that run them. Arrays and numbers only."""
