"""The paper's penalties: those of its simulations, and the far larger ones that its proofs need."""

from math import log, sqrt

from steadyrank.core.arguments import require_positive
from steadyrank.core.errors import InputTypeError
from steadyrank.losses.cellwise import Absolute, CellLoss, Huber
from steadyrank.theory.sizes import Shape, sides


def simulation_penalty(shape: Shape, n: float) -> float:
    """Section 5's 2 sqrt(log(p + q) / (n q)), for Huber and squared loss and noise of scale 1."""
    p, q = sides(shape)
    return 2 * sqrt(log(p + q) / (require_positive(n, "n") * q))


def simulation_sparse_penalty(shape: Shape, n: float) -> float:
    """Section 5.3's 2 log(p + q) / n, the `sparse_penalty` of `low_rank_plus_sparse`."""
    return 2 * log(sum(sides(shape))) / require_positive(n, "n")


def worst_case_penalty(shape: Shape, n: float, loss: CellLoss, *, c0: float, eta: float) -> float:
    """The noise level of Corollary 3.1 (Huber) or 3.2 (absolute): the bounds hold for penalties above it.

    `c0` is the constant that the paper leaves unknown, and `eta` bounds the size of every entry.
    This is a worst case: in practice it often gives B = 0.
    """
    p, q = sides(shape)
    spread, logs = 8 * require_positive(c0, "c0"), log(p + q) / require_positive(n, "n")
    return (
        2 * contraction(loss, eta) * ((spread + sqrt(2)) * sqrt(logs / q) + spread * sqrt(log(1 + q)) * logs)
    )


def contraction(loss: CellLoss, eta: float) -> float:
    """The factor that the loss brings into the empirical process: 4 eta + 2 kappa, or 1."""
    eta, loss = require_positive(eta, "eta"), require_covered(loss)
    return 4 * eta + 2 * loss.kappa if isinstance(loss, Huber) else 1.0


def require_covered(loss: CellLoss) -> Huber | Absolute:
    if not isinstance(loss, Huber | Absolute):
        raise InputTypeError(f"the paper's results cover Huber(kappa) and Absolute(), not {loss!r}")
    return loss
