"""For each account, the few others that did most nearly the same."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from steadyrank.backends.cpu.kernels.overlaps import closest_rows
from steadyrank.backends.cpu.threads import parallel_map, thread_count

PARTNERS = 5
_CANDIDATES = 10
_HASHES = 6
_LEAST_SPREAD = 0.02
_EFFORT = 32, 16, 8  # an account's rarest acts that are followed, the reach in each, and a ratio of lengths


class Partners(NamedTuple):
    """A line for each account, closest first. Where `closeness` is 0 there is no partner."""

    rows: NDArray
    closeness: NDArray


def closest_accounts(rows: NDArray, acts: NDArray, height: int) -> Partners:
    """Account `rows[k]` did `acts[k]`, such as giving some item some mark.

    An act that c of m accounts did carries log(m / c) nats. Two accounts' closeness is the information that
    they share, less the log m that the best of m strangers shares by chance, over the geometric mean of
    their own. It is near 1 for long copies, and 0 for accounts too short to tell.
    """
    counts = np.bincount(acts)
    by_rarity = np.empty(len(counts), np.int32)
    by_rarity[np.argsort(counts, kind="stable")] = np.arange(len(counts))
    pattern = csr_array(
        (np.ones(len(rows), bool), (by_rarity[acts], rows.astype(np.int32, copy=False))),
        (len(counts), height),
    ).T.tocsr()
    order = _alike_together(pattern)
    pattern = pattern[order]
    by_act = pattern.T.tocsr()
    counts, accounts = np.diff(by_act.indptr), len(order)
    weights = np.log((accounts + 1) / counts.clip(1)).astype(np.float32)
    totals = np.add.reduceat(weights[pattern.indices], pattern.indptr[:-1])

    partners, shared = (
        np.zeros((accounts, _CANDIDATES), np.int32),
        np.zeros((accounts, _CANDIDATES), np.float32),
    )
    by_row, by_col = ((m.indptr.astype(np.int64), m.indices.astype(np.uint32)) for m in (pattern, by_act))
    edges = np.linspace(0, accounts, 4 * thread_count() + 1).astype(int)
    parallel_map(
        lambda k: closest_rows(*edges[k : k + 2], by_row, by_col, weights, totals, _EFFORT, partners, shared),
        range(len(edges) - 1),
    )
    closeness = (shared - np.float32(np.log(accounts + 1))).clip(0) / np.sqrt(
        totals[:, None] * totals[partners]
    )
    best = np.argsort(-closeness, axis=1, kind="stable")[:, :PARTNERS]
    found = Partners(np.zeros((height, PARTNERS), np.int32), np.zeros((height, PARTNERS), np.float32))
    found.rows[order] = order[np.take_along_axis(partners, best, axis=1)]
    found.closeness[order] = np.take_along_axis(closeness, best, axis=1)
    return found


def _alike_together(pattern: csr_array) -> NDArray:
    """The rows that are not empty, sorted by min-hashes, which near copies mostly share."""
    active = np.flatnonzero(np.diff(pattern.indptr))
    hashes = np.random.default_rng(0).integers(2**32, size=(_HASHES, pattern.shape[1]), dtype=np.uint32)
    least = [np.minimum.reduceat(each[pattern.indices], pattern.indptr[active]) for each in hashes]
    return active[np.lexsort(least)]


def lockstep_scores(partners: Partners, active: NDArray) -> NDArray:
    """Each account's mean closeness to its partners, in deviations above the ordinary.

    The ordinary accounts are the tightest half, which holds even if two in five are fake.
    """
    means = partners.closeness.mean(axis=1, dtype=float)
    ordered = np.sort(means[active])
    half = len(ordered) // 2
    widths = ordered[half:] - ordered[: len(ordered) - half]
    start = widths.argmin()
    return (means - ordered[start + half // 2]) / max(widths[start] / 1.349, _LEAST_SPREAD)
