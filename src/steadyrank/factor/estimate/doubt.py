"""The variance that an imperfectly known row adds to a prediction, without keeping its covariance."""

import numpy as np
from numpy.typing import NDArray

from steadyrank.factor.estimate.packing import LEAST_NOISE

_ENTRIES = 1 << 22


def doubt_by_count(unknown: NDArray, typical: NDArray, support: NDArray) -> NDArray:
    """From the doubt with no observation and with a typical count: precision grows with the count."""
    typical = np.clip(typical, LEAST_NOISE, unknown)
    return 1 / (1 / unknown + support * (1 / typical - 1 / unknown))


def doubt_by_pattern(
    patterns: NDArray, loadings: NDArray, noise: NDArray, rows: NDArray, cols: NDArray
) -> NDArray:
    """From the very columns that each row has, one bit each. `loadings` are for a white prior.

    A count cannot tell that a column's closest relatives are missing with it.
    """
    (width, rank), out = loadings.shape, np.empty(len(rows))
    scaled = loadings / np.sqrt(np.maximum(noise, LEAST_NOISE))[:, None]
    order = np.argsort(rows, kind="stable")
    distinct, places, counts = np.unique(rows[order], return_inverse=True, return_counts=True)
    edges, step = np.append(0, np.cumsum(counts)), max(_ENTRIES // (width * (rank + 1)), 1)
    for first in range(0, len(distinct), step):
        seen = np.unpackbits(patterns[distinct[first : first + step]], axis=1, count=width)
        covariances = np.linalg.inv(scaled.T * seen[:, None] @ scaled + np.eye(rank))
        doubts = np.einsum("njk,jk->nj", loadings @ covariances, loadings)
        part = slice(edges[first], edges[first + len(seen)])
        out[order[part]] = doubts[places[part] - first, cols[order[part]]]
    return np.maximum(out, 0)
