"""What time adds to the rows' verdicts on single readings."""

import numpy as np
import scipy  # its parts load on first use
from numpy.typing import NDArray

from steadyrank.series.episodes import DEAD, Episodes

_FEWEST_READINGS = 25
_BORNE_OUT, _MODERATE = 0.3, 4.0  # of an outlier's residual, in a neighbour; in column units
_SPIKE, _SPIKE_CHANGES, _SMOOTH = 2.5, 8.0, 0.3  # in column units; in local changes; a usual change
_MOST_ROWS, _EM_STEPS, _RIDGE, _DOF = 20_000, 4, 0.01, 4.0
_FADING = 2.5  # steps


def borne_out(residuals: NDArray, outliers: NDArray) -> tuple[NDArray, NDArray]:
    """The steps and columns of the moderate outliers that a neighbour in time shares, as in a local event."""
    steps, cols = np.nonzero(outliers)
    own = residuals[steps, cols]
    around = residuals[np.abs(len(residuals) - 1 - np.abs(len(residuals) - 1 - steps + [[-1], [1]])), cols]
    shared = (np.abs(own) < _MODERATE) & (around * own > _BORNE_OUT * own**2).any(axis=0)
    return steps[shared], cols[shared]


def by_regression(series: NDArray) -> NDArray:
    """Each cell as its row's other cells predict it, if the rows follow one multivariate t distribution."""
    sample = series[:: len(series) // _MOST_ROWS + 1].astype(float)
    weights = np.ones(len(sample))
    for _ in range(_EM_STEPS):
        centred = sample - (centre := weights @ sample / weights.sum())
        scatter = centred.T * weights @ centred / weights.sum()
        precision = np.linalg.inv(scatter + np.diag(_RIDGE * scatter.diagonal() + 1e-9))
        weights = 1 / (_DOF + np.sum(centred @ precision * centred, axis=1))
    slopes = np.eye(len(centre)) - precision / precision.diagonal()
    return series @ slopes.astype(series.dtype) + (centre - centre @ slopes).astype(series.dtype)


def lone_spikes(values: NDArray, expected: NDArray, unsure: NDArray) -> NDArray:
    """The steps of a column's readings that are far from their neighbours and, if it is smooth, their rows.

    An `unsure` row has no say: with outliers or few readings, it may have sided with spikes that agree.
    """
    steps = np.flatnonzero(~np.isnan(values))
    changes = np.abs(np.diff(own := values[steps], prepend=0))
    if len(steps) <= _FEWEST_READINGS or not (usual := np.median(changes)):
        return steps[:0]
    jumps = own - scipy.ndimage.median_filter(own, 5, mode="mirror")
    alone = unsure[steps] | (((own - expected[steps]) * jumps > jumps**2 / 2) & (usual < _SMOOTH))
    far = np.flatnonzero((np.abs(jumps) > _SPIKE) & alone)
    around = changes[np.clip(far[:, None] + np.arange(-10, 11), 0, len(own) - 1)]
    return steps[far[np.abs(jumps[far]) > _SPIKE_CHANGES * np.median(around, axis=1)]]


def departures(episodes: Episodes, steps: NDArray, cols: NDArray, excesses: NDArray) -> NDArray:
    """For the gaps in and beside an episode that is not flat, how far the sensor's own course lies off.

    Such a run may be a real local event, and a fill must suit the readings that stay around it. The cells
    come in the order of their steps. `excesses` are the readings less their estimates, NaN in a gap.
    """
    out = np.zeros(len(steps), np.float32)
    for col, first, last, kind, _ in zip(*episodes, strict=True):
        start, stop = np.searchsorted(steps, [first - _FADING, last + _FADING])
        own = start + np.flatnonzero(cols[start:stop] == col)
        read = ~np.isnan(excesses[own])
        inside = own[read & (steps[own] >= first) & (steps[own] <= last)]
        if kind > DEAD and len(inside) > 2:
            course = scipy.ndimage.median_filter(excesses[inside], 5, mode="mirror")  # without its spikes
            out[own[~read]] = np.interp(
                steps[own[~read]], np.r_[first - _FADING, steps[inside], last + _FADING], np.r_[0, course, 0]
            )
    return out
