"""The rates of Section 4, without their constants. `worst_case_factor` gives those that the paper names."""

from math import log, sqrt

from steadyrank.core.arguments import require_positive, require_rank
from steadyrank.core.errors import InputError
from steadyrank.theory.sizes import Shape, sides


def frobenius_rate(shape: Shape, n: float, rank: int) -> float:
    """The order of a cell's mean squared error: p rank log(p + q) / n (Equations 4.4 and 4.7, over pq)."""
    p, q = sides(shape)
    return p * require_rank(rank, shape) * log(p + q) / require_positive(n, "n")


def nuclear_rate(shape: Shape, n: float, rank: int) -> float:
    """The order of the error's nuclear norm: p q rank sqrt(log(p + q) / (n q)) (Equations 4.5 and 4.8)."""
    p, q = sides(shape)
    return p * q * require_rank(rank, shape) * sqrt(log(p + q) / (require_positive(n, "n") * q))


def weak_sparsity_rate(shape: Shape, n: float, r: float, size: float) -> float:
    """`frobenius_rate` for a matrix whose singular values to the power `r` add up to `size`.

    It is (p^2 q log(p + q) / n)^(1 - r/2) size / (p q). Corollaries 4.1 and 4.2 print the exponent 1 - r;
    Lemma 4.1 gives 1 - r/2. With r = 0, `size` is the rank.
    """
    if not 0 <= r < 1:
        raise InputError(f"r must be at least 0 and below 1, not {r}")
    p, q = sides(shape)
    return (p * q * frobenius_rate(shape, n, 1)) ** (1 - r / 2) * require_positive(size, "size") / (p * q)
