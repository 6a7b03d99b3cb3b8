"""How heavy one tail of a column's errors is, and where its outliers begin.

Clean sizes are scale * sinh(heaviness * z) / heaviness for a half-normal z: Johnson's S_U, which runs from
Gaussian to lognormal tails. What stands out above that smooth shape is a bump of outliers, as with Efron's
(2004) empirical null. All candidates are tried at once, on histograms.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from steadyrank.backends.cpu.threads import line_by_line
from steadyrank.factor.column_sample import line_medians
from steadyrank.factor.settings import SETTINGS

_HEAVINESS = np.array([0.01, 0.15, 0.3, 0.45, 0.6, 0.75, 0.9, 1.1, 1.3, 1.6, 1.9, 2.3])
_MEDIANS = np.exp([-0.3, -0.16, -0.07, 0, 0.07, 0.16, 0.3])  # as multiples of the sample's
_SHARES = np.array([1e-4, 2e-3, 0.01, 0.03, 0.07, 0.2, 0.5])
_BUMP_STARTS, _BUMP_WIDTH = np.log([5.0, 9, 16, 35, 150]), 2.0  # in medians, and in logarithms
# The inner half is one bin: a narrow peak of ties says nothing of the tail.
_BINS, _BIN_WIDTH = 40, 0.2
_EDGES = np.concatenate([[-np.inf], _BIN_WIDTH * np.arange(_BINS - 1), [np.inf]])
_PRIOR_CELLS, _PRIOR_LINES = 15, 2.0
_LINES_AT_ONCE = 2_000
_QUARTILE = float(ndtri(0.75))


class Tails(NamedTuple):
    """One entry for each line. From the normal score `cuts` on, a cell is more likely an outlier than not."""

    scales: NDArray
    heaviness: NDArray
    cuts: NDArray


def normal_scores(sizes: NDArray, heaviness: NDArray) -> NDArray:
    """asinh(heaviness * sizes) / heaviness, by functions that NumPy vectorises."""
    scaled = heaviness * sizes
    return np.log(scaled + np.sqrt(1 + scaled * scaled)) / heaviness


def fit_tails(sizes: NDArray, weights: NDArray, clean: NDArray) -> Tails:
    """For lines of `sizes`, which count by their `weights`. Those also `clean` set the scale."""
    clean = clean & (weights > 0.5)
    counts = clean.sum(axis=1)
    logs = np.log(line_medians(sizes, clean) + 1e-3)
    medians = np.exp(
        (counts * logs + _PRIOR_CELLS * np.average(logs, weights=counts + 1e-9)) / (counts + _PRIOR_CELLS)
    )
    histograms = _histograms(sizes, weights, medians)

    log_chances, cuts = _candidates(SETTINGS.outlier_handicap)
    likelihoods, best = np.empty((len(sizes), len(_HEAVINESS))), np.empty((len(sizes), len(_HEAVINESS)), int)
    for start in range(0, len(sizes), _LINES_AT_ONCE):
        lines = slice(start, start + _LINES_AT_ONCE)
        found = (histograms[lines] @ log_chances.reshape(-1, _BINS).T).reshape(-1, *log_chances.shape[:2])
        likelihoods[lines], best[lines] = found.max(axis=2), found.argmax(axis=2)
    chances = _pooled_chances(np.exp(likelihoods - likelihoods.max(axis=1, keepdims=True)))
    heaviness = chances @ _HEAVINESS * SETTINGS.tail_margin
    medians *= np.sum(chances * _MEDIANS[best // (len(_SHARES) * len(_BUMP_STARTS))], axis=1)
    return Tails(
        medians / _median_size(heaviness), heaviness, np.sum(chances * cuts[range(len(cuts)), best], axis=1)
    )


@line_by_line
def _histograms(sizes: NDArray, weights: NDArray, medians: NDArray) -> NDArray:
    logs = np.log(sizes / medians[:, None] + 1e-9, dtype=np.float32)
    bins = np.clip(logs / _BIN_WIDTH + 1, 0, _BINS - 1).astype(int) + _BINS * np.arange(len(logs))[:, None]
    return np.bincount(bins.ravel(), weights.ravel(), len(bins) * _BINS).reshape(-1, _BINS).astype(np.float32)


def _pooled_chances(likelihoods: NDArray) -> NDArray:
    """Of each heaviness in each line, under a prior learned from all lines, from which short lines borrow."""
    prior = first = np.exp(-_HEAVINESS) / np.exp(-_HEAVINESS).sum()
    for _ in range(10):
        chances = likelihoods * prior / (likelihoods @ prior)[:, None]
        prior = chances.sum(axis=0) + _PRIOR_LINES * first
    return chances


def _median_size(heaviness: NDArray) -> NDArray:
    return np.sinh(heaviness * _QUARTILE) / heaviness


@cache
def _candidates(handicap: float) -> tuple[NDArray, NDArray]:
    """For each heaviness and each (median, share, bump): the log chance of each bin, and the cut."""
    heaviness = _HEAVINESS[:, None, None, None, None]
    scores = normal_scores(
        np.exp(np.minimum(_EDGES, 100)) / _MEDIANS[:, None, None, None] * _median_size(heaviness), heaviness
    )
    noise = -2 * np.diff(ndtr(-scores)) * (1 - _SHARES[:, None, None])
    bumps = np.diff(np.clip((_EDGES - _BUMP_STARTS[:, None]) / _BUMP_WIDTH, 0, 1))
    anywhere = np.append(np.where(_EDGES[1:-1] > _BUMP_STARTS[0], 0.1 / _BINS, 0), 0.1)
    outliers = _SHARES[:, None, None] * (0.82 * bumps + anywhere)
    first = np.argmax((outliers > noise) | (np.arange(_BINS) == _BINS - 1), axis=-1)[..., None]
    cuts = np.take_along_axis(
        np.broadcast_to(scores[..., :-1], noise.shape[:3] + bumps.shape), first, axis=-1
    )
    log_chances = np.log(noise + np.exp(-handicap) * outliers + 1e-30).astype(np.float32)
    return log_chances.reshape(len(_HEAVINESS), -1, _BINS), cuts.reshape(len(_HEAVINESS), -1)
