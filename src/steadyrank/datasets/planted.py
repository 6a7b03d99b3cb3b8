"""The two models of the theory: sampled cells with noise, and low rank plus sparse."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.entries import entries, largest_entry
from steadyrank.core.arguments import require_rank
from steadyrank.core.errors import InputError
from steadyrank.core.memory import require_memory
from steadyrank.core.observations import Observations

Seed = int | np.random.Generator | None
_DEGREES_OF_FREEDOM = {"t3": 3, "cauchy": 1}


class Sampled(NamedTuple):
    """Noisy observations of the matrix `left @ right.T`."""

    data: Observations
    left: NDArray
    right: NDArray

    @property
    def low_rank(self) -> NDArray:
        require_memory(8 * len(self.left) * len(self.right), "the dense truth", "use left and right")
        return self.left @ self.right.T


class Planted(NamedTuple):
    """`data` is `low_rank + sparse`, plus any noise, with NaN in the gaps."""

    data: NDArray
    low_rank: NDArray
    sparse: NDArray


def make_sampled(
    shape: tuple[int, int] = (100, 100),
    n: int = 5000,
    *,
    rank: int = 2,
    noise: Literal["gaussian", "t3", "cauchy"] = "gaussian",
    scale: float = 1.0,
    bound: float = 10.0,
    seed: Seed = 0,
) -> Sampled:
    """Draw `n` cells uniformly, with replacement, and add `scale` times the `noise` to each.

    The matrix has Gaussian factors, shrunk if needed so that no entry exceeds `bound` in size. It is
    never formed whole.
    """
    if noise != "gaussian" and noise not in _DEGREES_OF_FREEDOM:
        raise InputError(f"noise must be 'gaussian', 't3' or 'cauchy', not {noise!r}")
    rng = np.random.default_rng(seed)
    left, right = _factors(shape, rank, rng)
    left *= min(1.0, bound / largest_entry(left, right))
    rows, cols = rng.integers(shape[0], size=n), rng.integers(shape[1], size=n)
    errors = rng.standard_normal(n) if noise == "gaussian" else rng.standard_t(_DEGREES_OF_FREEDOM[noise], n)
    values = entries(left, right, rows, cols) + scale * errors
    return Sampled(Observations(rows, cols, values, shape), left, right)


def make_low_rank_plus_sparse(
    shape: tuple[int, int] = (200, 200),
    *,
    rank: int = 5,
    corrupted: float = 0.05,
    magnitude: float = 10.0,
    sparsity: Literal["cells", "columns"] = "cells",
    noise: float = 0.0,
    observed: float = 1.0,
    seed: Seed = 0,
) -> Planted:
    """A low-rank matrix whose entries have variance 1, with errors of plus or minus `magnitude`.

    The errors fall on a share `corrupted` of the cells, or of the columns. `noise` is the deviation of
    Gaussian noise on every cell, and `observed` the share of cells that are not gaps.
    """
    if sparsity not in ("cells", "columns"):
        raise InputError(f"sparsity must be 'cells' or 'columns', not {sparsity!r}")
    require_shares(corrupted=corrupted, observed=observed)
    rng = np.random.default_rng(seed)
    left, right = _factors(shape, rank, rng)
    require_memory(32 * shape[0] * shape[1], "a planted matrix of this shape", "use make_sampled")
    low_rank = left @ (right.T / np.sqrt(rank))
    hit = np.broadcast_to(rng.random(shape if sparsity == "cells" else shape[1]) < corrupted, shape)
    sparse = np.zeros(shape)
    sparse[hit] = rng.choice([-magnitude, magnitude], np.count_nonzero(hit))
    data = low_rank + sparse
    if noise:
        data += rng.normal(0, noise, shape)
    if observed < 1:
        data[rng.random(shape) >= observed] = np.nan
    return Planted(data, low_rank, sparse)


def require_shares(**shares: float) -> None:
    for name, share in shares.items():
        if not 0 <= share <= 1:
            raise InputError(f"{name} must be a share from 0 to 1, not {share}")


def _factors(shape: tuple[int, int], rank: int, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    require_rank(rank, shape)
    return rng.standard_normal((shape[0], rank)), rng.standard_normal((shape[1], rank))
