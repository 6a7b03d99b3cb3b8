"""Items whose lines are unlike those of other items as popular, and the lines that make them so."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc, ndtri

from steadyrank.backends.cpu.kernels.sparse import by_column

_MARGIN = 2.2  # above the largest score that chance gives, for an item to count as pushed
_ORDINARY = 1.0  # the score that the remaining lines may have
_FEWEST_LINES = 5  # for an item to count as a peer
_SMALLEST_PUSH = 8  # lines; a few friends can be alike by chance
_FEWEST_PEERS = 40
_FEWEST_JUDGED = 1000  # few peers give a rough norm, so the bar drops no further


class Pushes(NamedTuple):
    """`scores` and their `parts` are by item, and `suspect` is by line.

    `suspicion` holds each suspect line's own score, up to that of its item.
    """

    scores: NDArray
    parts: dict[str, NDArray]
    suspect: NDArray
    suspicion: NDArray


def judge(cols: NDArray, width: int, traits: dict[str, NDArray]) -> Pushes:
    """A part is the mean of a trait over an item's lines, in deviations above that of its peers.

    The score is the length of the positive parts. Lockstep counts both ways: copies are closer to others than
    people are, and profiles drawn at random less close. New releases are bursts too, so that part is scaled
    by its own tail, and counts for no more than the others do together.
    """
    counts = np.bincount(cols, minlength=width)
    norms = {name: _Norm.of(trait, cols, counts) for name, trait in traits.items()}
    parts = {name: norm.deviations for name, norm in norms.items()}
    if "burst" in parts and (counts >= _FEWEST_LINES).any():
        parts["burst"] = parts["burst"] / max(
            np.quantile(parts["burst"][counts >= _FEWEST_LINES], 0.99) / 2.33, 1
        )
    evidence = {name: part if name == "lockstep" else part.clip(0) for name, part in parts.items()}
    if "burst" in evidence:
        others = np.linalg.norm([part for name, part in evidence.items() if name != "burst"], axis=0)
        evidence["burst"] = np.minimum(evidence["burst"], others)
    scores = np.linalg.norm(list(evidence.values()), axis=0)

    judged = max(int(np.sum(counts >= _FEWEST_LINES)), _FEWEST_JUDGED)
    suspicion, pushed = np.zeros(len(cols), np.float32), scores >= np.sqrt(2 * np.log(judged)) + _MARGIN
    lines = np.flatnonzero(pushed[cols])
    ranks = (np.cumsum(pushed) - 1)[cols[lines]]
    for col, own in zip(np.flatnonzero(pushed), by_column(lines, ranks, pushed.sum()), strict=True):
        shares: Any = sum(
            evidence[name][col] / scores[col] * (traits[name][own] - norm.centres[col]) / norm.spreads[col]
            for name, norm in norms.items()
        )
        if len(dropped := _fewest_to_drop(shares)) >= _SMALLEST_PUSH:
            suspicion[own[dropped]] = np.minimum(shares[dropped], scores[col])
    suspect = suspicion > 0
    return Pushes(scores, parts, suspect, suspicion[suspect])


def _fewest_to_drop(shares: NDArray) -> NDArray:
    """The largest of `shares`, whose mean is an item's score, without which the rest are ordinary.

    An item may stand a little high on its own, so shares far below the others that are dropped stay.
    """
    order = np.argsort(shares, kind="stable")
    means = np.cumsum(shares[order]) / np.arange(1, len(order) + 1)
    dropped = order[min(int(np.sum(means <= _ORDINARY)), len(order) - 1) :]
    return dropped[shares[dropped] >= np.median(shares[dropped]) / 3]


class _Norm(NamedTuple):
    """For each item, its peers' typical mean of a trait, their spread, and its own distance from them."""

    centres: NDArray
    spreads: NDArray
    deviations: NDArray

    @classmethod
    def of(cls, trait: NDArray, cols: NDArray, counts: NDArray) -> "_Norm":
        sizes = counts.clip(1)
        means = np.bincount(cols, trait, len(counts)) / sizes
        bands = _bands(counts)
        if not bands:
            return cls(means, np.ones(len(counts)), np.zeros(len(counts)))
        variance = max(float(np.var(trait, dtype=float)), 1e-12)
        middles, medians, betweens = np.array(
            [
                (np.median(np.log(sizes[band])), *_typical(means[band], variance / sizes[band]))
                for band in bands
            ]
        ).T
        centres = np.interp(np.log(sizes), middles, medians)
        spreads = np.sqrt(np.interp(np.log(sizes), middles, betweens) + variance / sizes)
        if trait.dtype == bool:
            deviations = _beta_deviations((means * sizes + 0.5) / (sizes + 1), centres, spreads)
        else:
            deviations = (means - centres) / spreads
        return cls(centres, spreads, np.where(counts >= _FEWEST_LINES, deviations, 0))


def _beta_deviations(shares: NDArray, centres: NDArray, spreads: NDArray) -> NDArray:
    """A share cannot pass 1, so its tail is that of a beta distribution, given as a Gaussian deviate."""
    centres = centres.clip(0.01, 0.99)
    size = np.maximum(centres * (1 - centres) / spreads**2 - 1, 1)
    return -ndtri(betainc((1 - centres) * size, centres * size, 1 - shares).clip(1e-300, 1 - 1e-9))


def _typical(means: NDArray, sampling: NDArray) -> tuple[float, float]:
    """The median, and the variance between items beyond that of sampling."""
    median = np.median(means)
    return median, max((1.4826 * np.median(np.abs(means - median))) ** 2 - np.median(sampling), 0)


def _bands(counts: NDArray) -> list[NDArray]:
    """Peers: items whose counts are within a factor of two, or more where those are few."""
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= _FEWEST_LINES)]
    bands: list[NDArray] = []
    while len(order) >= _FEWEST_PEERS:
        size = max(int(np.sum(2 * counts[order] > counts[order[0]])), _FEWEST_PEERS)
        size = size if len(order) - size >= _FEWEST_PEERS else len(order)
        bands.insert(0, order[:size])
        order = order[size:]
    return bands
