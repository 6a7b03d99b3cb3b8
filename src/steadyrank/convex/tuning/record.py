"""What the search chose."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Search:
    """What `method="convex"` chose, and the certificate of its last fit."""

    loss: str
    kappa: float | None
    penalty: float
    objective: float
    gap: float
    converged: bool
