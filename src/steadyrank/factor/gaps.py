"""Observed cells to hold out, such that their errors tell of those in a table's own gaps.

Scattered gaps are like random cells, in the columns that have them. A row that lacks many cells at once is
harder to fill, so fuller rows borrow such patterns.
"""

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.sparse import SparseBlock

_CHANCE = 3.0  # binomial deviations
_MOST_CELLS = 1 << 22
_MOST_OF_A_COLUMN = 0.05


def hide_like_gaps(
    block: SparseBlock, col_counts: NDArray, scattered: NDArray, empty_rows: int, rng: np.random.Generator
) -> tuple[NDArray, NDArray]:
    """The places of the `scattered` cells, then of those in borrowed patterns; and how many gaps each stands
    for.
    """
    (height, width), total = block.shape, block.total
    gaps = np.append(np.maximum(width - np.diff(block.indptr), 0), np.full(empty_rows, width))
    usual = np.median(gaps[:height])
    clustered = gaps > usual + _CHANCE * np.sqrt(usual * (1 - usual / width)) + 1
    in_clusters, others = gaps[clustered].sum(), gaps[~clustered].sum()

    by_column = np.maximum(total(height) - col_counts, 0) + 1e-9
    weights = ((by_column + by_column.mean() / 4) / col_counts)[block.cols[scattered]]
    count = (
        int(
            min(len(scattered) / 2 / max(gaps[clustered].mean() - usual, 1), height / 10, _MOST_CELLS / width)
        )
        if in_clusters
        else 0
    )
    borrowed = np.setdiff1d(
        _borrowed(block, rng.choice(np.flatnonzero(clustered), count), ~clustered[:height], rng), scattered
    )
    cols = block.cols[borrowed]
    room = (
        _MOST_OF_A_COLUMN
        * col_counts
        * height
        / total(height)
        / np.maximum(np.bincount(cols, minlength=width), 1)
    )
    borrowed = borrowed[rng.random(len(borrowed)) < room[cols]]
    shares = np.maximum(1 / room[block.cols[borrowed]], 1)
    weights *= (others + 1e-9 + in_clusters * (not len(borrowed))) / (weights.sum() or 1)
    return np.append(scattered, borrowed), np.append(weights, shares * in_clusters / (shares.sum() or 1))


def _borrowed(block: SparseBlock, donors: NDArray, fuller: NDArray, rng: np.random.Generator) -> NDArray:
    """For each donor, the places in a fuller row of the cells that the donor lacks."""
    (height, width), found = block.shape, [np.empty(0, int)]
    for donor, row in zip(donors, rng.permutation(np.flatnonzero(fuller)), strict=False):
        lacks = np.ones(width, bool)
        if donor < height:
            lacks[block.cols[block.indptr[donor] : block.indptr[donor + 1]]] = False
        places = np.arange(block.indptr[row], block.indptr[row + 1])
        found.append(places[lacks[block.cols[places]]])
    return np.concatenate(found)
