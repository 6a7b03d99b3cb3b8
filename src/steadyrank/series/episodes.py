"""Runs of faulty readings in one sensor: stuck, dead, rescaled, shifted or drifting.

They are found in the differences from what the other sensors say, so an event that all share is none.
"""

from typing import NamedTuple

import numpy as np
import scipy  # its parts load on first use
from numpy.typing import NDArray

KINDS = np.array(["stuck", "dead", "rescaled", "shifted", "drifting"])
STUCK, DEAD, RESCALED, SHIFTED, DRIFTING = range(5)
_SHORTEST_FLAT, _FLAT_FALSE_ALARM = 6, 1e-3
# How far a run must be off, in the column's usual differences. A flat run needs less, the longer it is.
_FLAT_DISAGREEMENT, _DISAGREEMENT = 8.0, 6.0
_WINDOWS = 16 * 2 ** np.arange(10)
_FEWEST_WINDOWS = 25
_THRESHOLD = 5.0  # deviations of such windows' means
_SHORTEST_HANDICAP = 1.2  # those windows are the most numerous, and weather fills them
_LEAST_EXPLAINED = 0.6  # the share of a column's spread that the others may leave


class Episodes(NamedTuple):
    """`starts` and `ends` are the first and the last step of each, and `kinds` index `KINDS`."""

    cols: NDArray
    starts: NDArray
    ends: NDArray
    kinds: NDArray
    scores: NDArray


Run = tuple[int, int, int, int, float]


def runs_of(col: int, values: NDArray, expected: NDArray, zero: float) -> list[Run]:
    """Of one column. `values` is NaN in gaps, `expected` comes from the others, and `zero` is its 0."""
    if len(steps := np.flatnonzero(~np.isnan(values))) < 2 * _SHORTEST_FLAT:
        return []
    own, others = (each[steps].astype(float) - zero for each in (values, expected))
    flat = _flat_runs(own, others)
    found = flat + _departures(own, others, flat)
    return [(col, steps[first], steps[last], kind, score) for _, first, last, kind, score in found]


def strongest(runs: list[Run]) -> Episodes:
    """A faulty sensor drags at what is expected of the others, so of runs at one time only one is kept."""
    kept: list[Run] = []
    for run in sorted(runs, key=lambda run: (run[3] > DEAD, -run[4])):
        if run[3] <= DEAD or not any(
            2 * _overlap(run, other) > run[2] - run[1] and other[4] > run[4] for other in kept
        ):
            kept.append(run)
    parts = np.array(sorted(kept, key=lambda run: (run[1], run[0]))).reshape(-1, 5).T
    return Episodes(
        parts[0].astype(int), parts[1].astype(int), parts[2].astype(int), parts[3].astype(int), parts[4]
    )


def _flat_runs(own: NDArray, others: NDArray) -> list[Run]:
    """The same value for far longer than the column's habit, while the other sensors say otherwise."""
    starts = np.flatnonzero(np.diff(own, prepend=np.inf))
    lengths, misses = np.diff(starts, append=len(own)), np.abs(own - others)
    repeats = np.clip(1 - len(starts) / np.minimum(lengths, 4 * _SHORTEST_FLAT).sum(), 0.05, 0.999)
    shortest = max(_SHORTEST_FLAT, np.log(_FLAT_FALSE_ALARM / len(own)) / np.log(repeats))
    long, usual, found = np.flatnonzero(lengths >= shortest), _usual(misses), []
    for first, last in zip(starts[long], starts[long] + lengths[long] - 1, strict=True):
        if (disagreement := np.sqrt(np.mean(misses[first : last + 1] ** 2)) / usual) > max(
            _FLAT_DISAGREEMENT * shortest / (last - first + 1), 1.5
        ):
            kind = DEAD if abs(own[first]) < 1e-6 * max(np.abs(others).mean(), 1) else STUCK
            found.append((0, first, last, kind, _THRESHOLD + disagreement))
    return found


def _departures(own: NDArray, others: NDArray, known: list[Run]) -> list[Run]:
    """Stretches whose mean difference stands far out among those of all stretches as long."""
    centre = np.median(own)
    if np.abs(own - others).mean() > _LEAST_EXPLAINED * np.abs(own - centre).mean():
        return []
    # Readings that come near 0 differ by ratios; the offset keeps the faintest from counting most.
    by_ratio, offset = np.quantile(own, 0.01) >= 0 and np.quantile(own, 0.1) < centre / 2, own.mean() / 10
    differences = (
        np.log((np.maximum(own, 0) + offset) / (np.maximum(others, 0) + offset)) if by_ratio else own - others
    )
    differences -= np.median(differences)
    usual = np.quantile(np.abs(differences), 0.9) + 1e-9
    usual_miss = _usual(np.abs(own - others))
    capped = np.clip(differences, -3 * usual, 3 * usual)  # a spike is no episode
    for _, first, last, _, _ in known:
        capped[first : last + 1] = 0
    windows = _WINDOWS[len(own) >= _FEWEST_WINDOWS * _WINDOWS]
    found: list[Run] = []
    means = np.array(
        [scipy.ndimage.uniform_filter1d(capped, window, mode="constant") for window in windows], np.float32
    )
    scores = (
        means / (np.quantile(np.abs(means), 0.85, axis=-1, keepdims=True) / 1.44 + 1e-9)
        if len(windows)
        else means
    )
    scores[:1] /= _SHORTEST_HANDICAP
    while (
        scores.size
        and abs(score := scores.flat[best := np.abs(scores).argmax()]) > _THRESHOLD
        and len(found) < len(own) / 100
    ):
        which, middle = divmod(int(best), len(own))
        first, last = _extent(
            np.sign(score) * capped - abs(means[which, middle]) / 2, middle, 4 * windows[which]
        )
        far = abs(np.mean((own - others)[first : last + 1])) > _DISAGREEMENT * usual_miss
        if far and last - first >= _WINDOWS[0] // 2:
            found.append(
                (0, first, last, _kind(own[first : last + 1], others[first : last + 1]), float(abs(score)))
            )
        for line, window in zip(scores, windows, strict=True):
            line[max(min(first, middle) - window // 2, 0) : max(last, middle) + window // 2 + 1] = 0
    return found


def _usual(misses: NDArray) -> float:
    return float(np.minimum(misses, np.quantile(misses, 0.9)).mean()) + 1e-9


def _extent(gains: NDArray, middle: int, reach: int) -> tuple[int, int]:
    """The stretch around `middle` with the largest sum."""
    first = middle - np.argmax(np.cumsum(gains[max(middle - reach, 0) : middle + 1][::-1]))
    return int(first), int(middle + np.argmax(np.cumsum(gains[middle : middle + reach])))


def _kind(own: NDArray, others: NDArray) -> int:
    """The simplest description that leaves least: a factor, a constant, or a difference that grows."""
    ramp, differences = np.linspace(0.2, 1, len(own)), own - others
    if np.abs(own).mean() < 0.05 * np.abs(others).mean():
        return DEAD
    shapes = {RESCALED: others, SHIFTED: np.ones(len(own)), DRIFTING: ramp}
    return max(
        shapes, key=lambda kind: (shapes[kind] @ differences) ** 2 / (shapes[kind] @ shapes[kind] + 1e-30)
    )


def _overlap(first: Run, second: Run) -> int:
    return min(first[2], second[2]) - max(first[1], second[1])
