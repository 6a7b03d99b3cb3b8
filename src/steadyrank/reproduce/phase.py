"""Where principal component pursuit recovers a planted matrix exactly, over rank and share of errors."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from steadyrank.convex.pursuit import pcp
from steadyrank.datasets import make_low_rank_plus_sparse
from steadyrank.reproduce.simulations import Row

SIDE = 100
EXACT = 1e-3
"""The relative error up to which a recovery counts as exact."""
_HIGHEST_RANK, _HIGHEST_SHARE = 30, 0.3


def grid(points: int) -> Iterator[tuple[int, float]]:
    steps = np.arange(1, points + 1) / points
    return product(
        (_HIGHEST_RANK * steps).round().astype(int).tolist(), (_HIGHEST_SHARE * steps).round(4).tolist()
    )


def measure(rank: int, share: float, runs: int, seed: int) -> Iterator[Row]:
    errors = []
    for run in range(runs):
        rng = np.random.default_rng([seed, run])
        data, truth, _ = make_low_rank_plus_sparse((SIDE, SIDE), rank=rank, corrupted=share, seed=rng)
        errors.append(np.linalg.norm(pcp(data, progress=False).low_rank() - truth) / np.linalg.norm(truth))
    recovered = np.mean(np.less_equal(errors, EXACT))
    yield {
        "rank": rank,
        "error_share": share,
        "runs": runs,
        "recovered": recovered,
        "median_error": np.median(errors),
    }
