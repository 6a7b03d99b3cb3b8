"""The data, and the few products through which solvers see it."""
