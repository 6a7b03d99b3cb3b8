"""The margin constants and the oracle inequalities. All are worst cases, and can be astronomical."""

from dataclasses import dataclass
from math import ceil, exp, log, log2, sqrt
from typing import Any

import numpy as np

from steadyrank.core.arguments import require_positive, require_rank
from steadyrank.core.errors import InputError
from steadyrank.losses.cellwise import CellLoss, Huber
from steadyrank.theory.noise import Noise
from steadyrank.theory.penalties import contraction, require_covered, worst_case_penalty
from steadyrank.theory.sizes import Shape, sides

_GRID, _ZOOMS = 1001, 3


@dataclass(frozen=True)
class OracleBound:
    """Worst-case bounds that all hold with at least this `probability`. B is the oracle, B0 the truth."""

    sharp: bool
    penalty: float
    probability: float
    excess_risk: float
    """On R(estimate) - R(B)."""
    nuclear_error: float
    """On ||estimate - B||_*."""
    squared_error: float
    """On the mean of (estimate - B0)^2 over the cells. Above (2 eta)^2 it says nothing."""


def margin_constant(loss: CellLoss, noise: Any, *, eta: float) -> float:
    """The worst-case C1 for Huber loss (Assumption 4) or C2 for absolute loss (Assumption 5).

    1 / C1^2 is the least probability of the `noise` within kappa of u, and 1 / C2^2 its least density
    at u, over abs(u) <= 2 `eta`. It is infinite if that is 0, or past the range of a float.
    """
    loss, law, reach = require_covered(loss), Noise(noise), 2 * require_positive(eta, "eta")
    if not isinstance(loss, Huber):
        law.require_centred()
    elif loss.kappa > reach:
        raise InputError(f"Assumption 4 needs kappa <= 2 eta, and {loss.kappa:g} is above {reach:g}")
    low, high = -reach, reach
    for _ in range(_ZOOMS):
        u = np.linspace(low, high, _GRID)
        logs = law.log_mass(u - loss.kappa, u + loss.kappa) if isinstance(loss, Huber) else law.log_density(u)
        least = logs.argmin()
        low, high = u[max(least - 1, 0)], u[min(least + 1, _GRID - 1)]
    with np.errstate(over="ignore"):
        return float(np.exp(-logs[least] / 2))


def worst_case_factor(loss: CellLoss, noise: Any, *, eta: float) -> float:
    """What Equations 4.4 and 4.7 put before `frobenius_rate`: (4 eta + 2 kappa)^2 C1^4, or C2^4."""
    constant = margin_constant(loss, noise, eta=eta)
    root = contraction(loss, eta) * constant * constant
    return root * root  # a product overflows to infinity, where a power raises


def oracle_bound(
    shape: Shape,
    n: float,
    rank: int,
    loss: CellLoss,
    noise: Any,
    *,
    c0: float,
    eta: float,
    penalty: float | None = None,
    delta: float = 0.5,
    tail: float = 0.0,
    oracle_excess: float = 0.0,
) -> OracleBound:
    """The sharp bound of Corollary 3.1 (Huber loss) or the non-sharp one of Corollary 3.2 (absolute).

    Corollary 3.2 prints the constant 6 where Theorem 3.2 gives 9; this uses 9.

    Args:
        rank: That of the oracle's active part.
        noise: A SciPy distribution, symmetric about 0.
        c0: The constant that the paper leaves unknown.
        eta: A bound on the size of every entry.
        penalty: Above `worst_case_penalty`; by default twice that.
        delta: Between 0 and 1. It trades the bound on the risk against that on the norm.
        tail: The nuclear norm of the rest of the oracle.
        oracle_excess: R(B) - R(B0), which is 0 if the oracle is the truth.
    """
    (p, q), rank, sharp = sides(shape), require_rank(rank, shape), isinstance(loss, Huber)
    level = worst_case_penalty(shape, n, loss, c0=c0, eta=eta)
    penalty = 2 * level if penalty is None else require_positive(penalty, "penalty")
    if penalty <= level:
        raise InputError(f"the bounds hold only for a penalty above {level:.3g}, not {penalty:.3g}")
    if not 0 < delta < 1:
        raise InputError(f"delta must lie strictly between 0 and 1, not {delta}")
    rest = 2 * penalty * require_positive(tail, "tail", or_zero=True)
    excess = require_positive(oracle_excess, "oracle_excess", or_zero=True)
    constant = margin_constant(loss, noise, eta=eta)
    margin, room = constant * constant, penalty - level
    offset = 8 * eta * contraction(loss, eta) * p * log(p + q) / (3 * n) + level
    if sharp:
        risk = 9 / 2 * margin * (penalty + level + delta * room) ** 2 * p * q * rank + rest + offset
        norm = risk + excess
    else:
        leading = 9 * margin * ((penalty + level) * (1 + delta)) ** 2 * p * q * rank
        risk = (leading + offset + 2 * excess + rest) / delta + offset + rest
        norm = leading + 2 * (offset + excess + rest)
    layers = max(ceil(log2(7 * q * sqrt(p * q) * eta)), 0) + 2
    probability = max(1 - layers * exp(-p * log(p + q)), 0.0)
    return OracleBound(sharp, penalty, probability, risk, norm / (delta * room), 2 * margin * (risk + excess))
