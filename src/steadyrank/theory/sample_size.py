"""How many observations a wanted error needs: the paper's rate, with its constant found by simulation."""

from dataclasses import dataclass
from math import ceil, sqrt
from typing import Any

import numpy as np

from steadyrank.core.arguments import require_positive, require_rank
from steadyrank.core.errors import InputError, InputTypeError
from steadyrank.core.observations import Observations
from steadyrank.losses.cellwise import Absolute, CellLoss, Huber, Squared
from steadyrank.theory.noise import Noise
from steadyrank.theory.penalties import simulation_penalty
from steadyrank.theory.rates import frobenius_rate
from steadyrank.theory.sizes import Shape, sides

_KAPPA = 1.345
_SHORT_SIDE, _SIDE_PER_RANK, _MOST_ASPECT = 150, 10, 20
_MOST_OBSERVATIONS, _OBSERVATIONS_PER_UNKNOWN = 200_000, (20, 100)
_LEAST_UNKNOWNS, _MOST_RUNS = 2000, 20  # a run's error varies by about sqrt(2 / unknowns)
_ROUNDS, _CLOSE = 12, 0.03


@dataclass(frozen=True)
class Plan:
    """`solve(data, loss, penalty)` on `n` uniformly drawn cells should reach the wanted error."""

    n: int
    loss: CellLoss
    penalty: float
    constant: float
    """The simulated mean squared error over `frobenius_rate`."""


def observations_needed(
    error: float,
    shape: Shape,
    rank: int,
    noise: Any,
    *,
    signal: float = 1.0,
    loss: CellLoss | None = None,
    seed: int = 0,
) -> Plan:
    """The observations at which the mean squared error of a cell falls to `error`.

    Problems with Gaussian factors are solved at a smaller size, and the rate carries the result over.
    Real matrices are less even, and so is their sampling: take the answer as the least to plan for.

    Args:
        noise: A SciPy distribution with median 0.
        signal: The root mean square of the matrix's entries.
        loss: Huber, absolute or squared; by default Huber with kappa at 1.345 noise scales.
    """
    (p, q), rank, law = sides(shape), require_rank(rank, shape), Noise(noise)
    law.require_centred()
    if require_positive(error, "error") >= require_positive(signal, "signal") ** 2:
        raise InputError(
            f"error must be below signal^2 = {signal**2:g}, which the zero matrix already reaches"
        )
    loss = Huber(_KAPPA * law.scale) if loss is None else loss
    if not isinstance(loss, Huber | Absolute | Squared):
        raise InputTypeError(f"loss must be Huber(kappa), Absolute() or Squared(), not {loss!r}")
    short = min(q, max(_SHORT_SIDE, _SIDE_PER_RANK * rank))
    small = round(short * min(p / q, _MOST_ASPECT)), short
    unknowns = rank * (sum(small) - rank)
    most = np.clip(_MOST_OBSERVATIONS, *np.multiply(_OBSERVATIONS_PER_UNKNOWN, unknowns))
    seeds = np.random.SeedSequence(seed).spawn(min(ceil(_LEAST_UNKNOWNS / unknowns), _MOST_RUNS))

    def error_at(n: float) -> float:
        # Past `most`, more observations only average the noise down, which a stronger signal stands for.
        drawn = ceil(min(n, most))
        gain = n / drawn
        errors = [_simulate(small, drawn, rank, law, signal * sqrt(gain), loss, one) for one in seeds]
        return float(np.mean(errors)) / gain

    # The error falls faster than 1 / n near the least n that determines the matrix, so keep a bracket.
    n, low, high = max(2 * law.scale**2 * frobenius_rate(small, error, rank), 4 * unknowns), 0.0, np.inf
    for _ in range(_ROUNDS):
        if abs((ratio := error_at(n) / error) - 1) < _CLOSE:
            break
        low, high = (n, high) if ratio > 1 else (low, n)
        n = sqrt(low * high) if low and high < np.inf else n * float(np.clip(ratio**1.2, 1 / 4, 4))
    constant = error / frobenius_rate(small, n, rank)
    needed = ceil(constant * frobenius_rate(shape, error, rank))
    return Plan(needed, loss, _penalty(shape, needed, law, loss), constant)


def _penalty(shape: Shape, n: int, noise: Noise, loss: CellLoss) -> float:
    """Half of Section 5's, which over-shrinks, in proportion to the loss's slope at one noise scale."""
    slope = 0.5 if isinstance(loss, Absolute) else min(noise.scale, getattr(loss, "kappa", np.inf))
    return slope * simulation_penalty(shape, n) / 2


def _simulate(
    shape: Shape, n: int, rank: int, noise: Noise, signal: float, loss: CellLoss, seed: np.random.SeedSequence
) -> float:
    from steadyrank.convex.completion import solve

    rng = np.random.default_rng(seed)
    truth = rng.standard_normal((shape[0], rank)) @ rng.standard_normal((rank, shape[1]))
    truth *= signal / np.sqrt(np.mean(truth**2))
    rows, cols = rng.integers(shape[0], size=n), rng.integers(shape[1], size=n)
    data = Observations(rows, cols, truth[rows, cols] + noise.quantile(rng.random(n)), shape)
    solution = solve(data, loss, _penalty(shape, n, noise, loss), progress=False)
    return float(np.mean((solution.low_rank() - truth) ** 2))
