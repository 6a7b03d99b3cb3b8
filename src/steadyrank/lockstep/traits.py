"""What each line of a log says about the account behind it."""

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.sparse import sort_by_row
from steadyrank.core.observations import Observations

_MOST_LEVELS = 10
_SAMPLE = 100_000
_NEIGHBOURS = 2  # on each side in time


def _sample(values: NDArray) -> NDArray:
    return values if len(values) <= _SAMPLE else np.random.default_rng(0).choice(values, _SAMPLE)


def acts(log: Observations) -> NDArray:
    """A number for each pair of an item and a mark. A fine scale is cut into fifths."""
    sample = _sample(log.values)
    edges = np.unique(sample)[1:]
    if len(edges) >= _MOST_LEVELS:
        edges = np.quantile(sample, [0.2, 0.4, 0.6, 0.8])
    return log.cols.astype(np.int64) * (len(edges) + 1) + np.searchsorted(edges, log.values, side="right")


def top_marks(values: NDArray) -> NDArray:
    """The highest marks that make up at least a tenth of all."""
    return values >= np.quantile(_sample(values), 0.9, method="lower")


def mainstream(log: Observations) -> NDArray:
    """The mean log count of the account's other items. With none, it is the mean of the log."""
    sizes = np.log(np.bincount(log.cols).clip(1)).astype(np.float32)[log.cols]
    sums, lengths = np.bincount(log.rows, sizes) + sizes.mean(dtype=float), np.bincount(log.rows)
    return (sums.astype(np.float32)[log.rows] - sizes) / lengths.astype(np.float32)[log.rows]


def bursts(log: Observations, times: NDArray) -> NDArray:
    """The log of how many times more often than on average the item was rated around each line, or 0.

    The clock is the count of all lines, so that a busy season is no burst. Equal times come in random order.
    """
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(times)))
    by_time = shuffled[np.argsort(times[shuffled], kind="stable")]
    edges, ticks = sort_by_row(log.cols[by_time], log.shape[1])
    counts = np.diff(edges)
    places = np.arange(len(ticks))
    before = np.maximum(places - _NEIGHBOURS, np.repeat(edges[:-1], counts))
    after = np.minimum(places + _NEIGHBOURS, np.repeat(edges[1:], counts) - 1)
    rates = (after - before) / np.maximum(ticks[after] - ticks[before], 1)
    found = np.zeros(len(log), np.float32)
    found[by_time[ticks]] = np.log((rates * len(ticks) / np.repeat(counts, counts)).clip(1))
    return found
