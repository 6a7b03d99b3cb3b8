"""The package's warning. Bad input raises the built-in ValueError, TypeError or MemoryError."""


class ConvergenceWarning(UserWarning):
    """A solver stopped before its duality gap reached the tolerance."""
