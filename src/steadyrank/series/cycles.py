"""Cycles: their periods, their mean shape, and how each turn of a strong cycle resembles the others."""

import numpy as np
import scipy  # its parts load on first use
from numpy.typing import NDArray
from scipy.sparse import csr_array

from steadyrank.series.clock import DAY, Clock

_FEWEST_TURNS, _MANY_TURNS = 6, 50
_LEAST_SHARE = 0.01  # of the variance, that a cycle must add
_MOST_STEPS, _MOST_COLUMNS = 40_000, 32  # from which periods are found
_TURN_FACTORS, _TURNS_AT_ONCE, _EM_STEPS = 6, 60, 8


def find_periods(series: NDArray, clock: Clock) -> list[int]:
    """The main period in steps, and a multiple of it if that adds to it, such as a week beside a day."""
    series = series[:_MOST_STEPS, :: series.shape[1] // _MOST_COLUMNS + 1]
    ticks, changes = clock.ticks[: len(series)], np.diff(series, axis=0, prepend=series[:1])
    calendar = [days * DAY / clock.step for days in (1, 7, 365.25)] if clock.dated else []
    whole = [round(period) for period in calendar if abs(period - round(period)) < 0.005 * period]
    found: list[int] = []
    for period in sorted({*whole, *_repeats(series)}):
        if 2 <= period <= len(series) / _FEWEST_TURNS and (not found or period % found[0] == 0):
            # Slow wandering would pass for a long cycle in the values, but not in their changes.
            gain = min(
                explained(each, ticks, period) - (explained(each, ticks, found[-1]) if found else 0) + slack
                for each, slack in ((series, _LEAST_SHARE), (changes, 0))
            )
            if gain > _LEAST_SHARE:
                found = [*found[:1], period]
    # However faint, a day's cycle costs little, and its lags help.
    return found or [
        period for period in whole[:1] if 2 <= period <= len(series) / _MANY_TURNS and clock.step < DAY
    ]


def explained(series: NDArray, ticks: NDArray, period: int) -> float:
    """The share of the columns' variance that the other turns' mean predicts."""
    phases = ticks % period
    counts = np.bincount(phases)[phases, None]
    misses = (series - mean_shape(series, ticks, period)) * (counts / np.maximum(counts - 1, 0.5))
    return float(1 - np.mean(np.mean(misses**2, axis=0) / (series.var(axis=0) + 1e-12)))


def mean_shape(series: NDArray, ticks: NDArray, period: int) -> NDArray:
    """At each step, the mean of the series at that phase."""
    phases, steps = ticks % period, np.arange(len(ticks))
    weights = (1 / np.bincount(phases)[phases]).astype(series.dtype)
    return (csr_array((weights, (phases, steps)), (period, len(steps))) @ series)[phases]


def like_other_turns(series: NDArray, gaps: NDArray, ticks: NDArray, period: int) -> NDArray:
    """Each cell as predicted by the same phase and column in the turns around, such as by like weekdays.

    A factor model of (phase, column) x turn gives it. `series` has first guesses in its `gaps`.
    """
    turns, phases = np.unique(ticks // period, return_inverse=True)[1], ticks % period
    out, count = np.empty_like(series), turns.max() + 1
    for group in np.array_split(np.arange(count), count // _TURNS_AT_ONCE + 1):
        steps = np.flatnonzero((turns >= group[0]) & (turns <= group[-1]))
        at = turns[steps] - group[0], phases[steps]
        values, seen = np.zeros((2, len(group), period, series.shape[1]))
        values[:, phases[steps]] = mean_shape(series[steps], ticks[steps], period)
        values[at], seen[at] = series[steps], ~gaps[steps]
        found = _left_out(*(each.reshape(len(group), -1).T for each in (values, seen)))
        out[steps] = found.T.reshape(values.shape)[at]
    return out


def _left_out(values: NDArray, seen: NDArray) -> NDArray:
    """Probabilistic PCA by expectation-maximisation; a seen cell gets its prediction from the others."""
    rank = min(_TURN_FACTORS, max(values.shape[1] // 4, 1))
    moments = values.T @ values / len(values)
    for _ in range(_EM_STEPS):
        sizes, axes = np.linalg.eigh(moments)
        rest = sizes[:-rank].mean() + 1e-9
        loadings = axes[:, -rank:] * np.sqrt(np.maximum(sizes[-rank:] - rest, 1e-9))
        noise = np.maximum(moments.diagonal() - np.sum(loadings**2, axis=1), 0.3 * rest)
        squares = (loadings[:, :, None] * loadings[:, None]).reshape(len(noise), -1)
        covariances = np.linalg.inv((seen / noise @ squares).reshape(-1, rank, rank) + np.eye(rank))
        fitted = (covariances @ (seen * values / noise @ loadings)[..., None])[..., 0] @ loadings.T
        doubts, values = covariances.reshape(len(values), -1) @ squares.T, np.where(seen, values, fitted)
        moments = values.T @ values / len(values) + np.diag(np.mean((doubts + noise) * (1 - seen), axis=0))
    leverages = np.minimum(doubts / noise, 0.9) * seen
    return fitted - (values - fitted) * leverages / (1 - leverages)


def _repeats(series: NDArray) -> list[int]:
    """The lag at which the series is most like itself, after it has first been unlike; and seven
    times that.
    """
    length, centred = len(series), (series - series.mean(axis=0)) / (series.std(axis=0) + 1e-12)
    size = scipy.fft.next_fast_len(2 * length)
    likeness = scipy.fft.irfft(np.mean(np.abs(scipy.fft.rfft(centred, size, axis=0)) ** 2, axis=1), size)[
        : length // _FEWEST_TURNS + 2
    ]
    likeness /= length - np.arange(len(likeness))
    rises = likeness - np.minimum.accumulate(likeness)
    peaks = (
        np.flatnonzero(
            (likeness[1:-1] > likeness[:-2])
            & (likeness[1:-1] >= likeness[2:])
            & (rises[1:-1] >= 0.7 * rises.max())
        )
        + 1
    )
    return [int(peaks[0]), 7 * int(peaks[0])] if len(peaks) and rises.max() > 0.05 else []
