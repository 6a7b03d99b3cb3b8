"""Censored observations: those of which it is known only that they lie beyond a limit."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import erfcx, log_ndtr, ndtri_exp

from steadyrank.backends.cpu.kernels.sparse import by_column
from steadyrank.core.hashing import scrambled
from steadyrank.core.observations import Observations
from steadyrank.factor.scaling import ColumnScales

_EM_STEPS, _PRIOR_CELLS = 30, 2.0
_FARTHEST = 1e3  # deviations
CELL = np.dtype([("side", np.int8), ("end", float), ("softness", np.float32), ("chance", np.float32)])
"""A stored observation: -1 below its limit, 1 above, else 0; the limit; and a fixed uniform number."""


@dataclass(frozen=True, eq=False)
class Limits:
    """Observation (rows[k], cols[k], values[k]) only says that the truth is on `sides[k]` of `ends[k]`.

    A soft limit is itself Gaussian about its end, with the deviation `softness[k]`.
    """

    rows: NDArray
    cols: NDArray
    values: NDArray
    ends: NDArray
    sides: NDArray
    softness: NDArray

    def find(self, rows: NDArray, cols: NDArray, values: NDArray) -> NDArray:
        """Which of these each observation is, or -1."""
        found, maybe = np.full(len(rows), -1), np.flatnonzero(self._sieve[self._slots(rows, cols)])
        (keys, order), asked = self._sorted, _keys(rows[maybe], cols[maybe], values[maybe])
        at = np.minimum(np.searchsorted(keys, asked), len(keys) - 1)
        found[maybe] = np.where(keys[at] == asked, order[at], -1)
        return found

    def cells(self, found: NDArray, centres: NDArray, units: NDArray) -> NDArray:
        """A `CELL` in column units for each entry of `found`."""
        cells, own = np.zeros(len(found), CELL), found[found >= 0]
        cols = self.cols[own]
        parts = self.sides[own], (self.ends[own] - centres[cols]) / units[cols]
        for name, part in zip(
            CELL.names or (), (*parts, self.softness[own] / units[cols], self._chances[own]), strict=True
        ):
            cells[name][found >= 0] = part
        return cells

    def spread_out(self, seen: Observations) -> tuple[Observations, "Limits"]:
        """With a draw from its column's distribution for each censored value, to start a fit from."""
        found = self.find(seen.rows, seen.cols, seen.values)
        means, deviations = (each[self.cols] for each in column_gaussians(seen.take(found < 0), self))
        drawn = means + draws_beyond(self.ends - means, deviations, self.sides, self.softness, self._chances)
        drawn = drawn.astype(seen.values.dtype)
        values = np.where(found < 0, seen.values, drawn[found])
        return Observations(seen.rows, seen.cols, values, seen.shape), replace(self, values=drawn)

    def with_floors(self, scales: ColumnScales, seen: Observations) -> ColumnScales:
        """Where most of a column is censored, its detections are its other state, and no outliers."""
        exact, width = seen.take(self.find(seen.rows, seen.cols, seen.values) < 0), seen.shape[1]
        counts, censored = (np.bincount(cols, minlength=width) for cols in (exact.cols, self.cols))
        distances = np.log(
            np.abs(exact.values - scales.centres[exact.cols]) / scales.divisors[exact.cols] + 0.1
        )
        typical = np.exp(np.bincount(exact.cols, distances, width) / np.maximum(counts, 1))
        lead = np.maximum(censored - counts, 0) / np.maximum(censored + counts, 1)
        return replace(scales, floors=np.maximum(scales.floors, (lead * typical) ** 2))

    def _slots(self, rows: NDArray, cols: NDArray) -> NDArray:
        return (rows * np.int64(1_000_003) + cols) & ((16 << len(self.rows).bit_length()) - 1)

    @cached_property
    def _sieve(self) -> NDArray:
        """It stops most other cells before the search, which is slow."""
        sieve = np.zeros(16 << len(self.rows).bit_length(), bool)
        sieve[self._slots(self.rows, self.cols)] = True
        return sieve

    @cached_property
    def _sorted(self) -> tuple[NDArray, NDArray]:
        keys = _keys(self.rows, self.cols, self.values)
        return keys[order := np.argsort(keys)], order

    @cached_property
    def _chances(self) -> NDArray:
        hashes = scrambled((self.rows.astype(np.int64) << 32) + self.cols + 1)
        return ((hashes & 0xFFFF) + 0.5) / 0x10000


def hazard(scores: NDArray) -> NDArray:
    """The mean of a standard Gaussian above each score."""
    return np.sqrt(2 / np.pi) / erfcx(np.clip(scores, -20, _FARTHEST) / np.sqrt(2))


def moments_beyond(
    gaps: NDArray, deviations: NDArray, sides: NDArray, softness: NDArray
) -> tuple[NDArray, NDArray]:
    """For Gaussians whose limits lie `gaps` from their means: how many deviations the mean moves, and
    the share of the variance that goes.
    """
    total = np.hypot(deviations, softness, dtype=float)
    scores, own = np.clip(sides * gaps / total, -20, _FARTHEST), deviations / total
    means = hazard(scores)
    return sides * means * own, np.clip(means * (means - scores), 0, 1) * own**2


def draws_beyond(
    gaps: NDArray, deviations: NDArray, sides: NDArray, softness: NDArray, chances: NDArray
) -> NDArray:
    """Distances from the means at these chances. Beyond a soft limit they are close to Gaussian."""
    hard = -sides * deviations * ndtri_exp(np.log(chances) + log_ndtr(-sides * gaps / deviations))
    if not softness.any():
        return hard
    moves, lost = moments_beyond(gaps, deviations, sides, softness)
    soft = deviations * (moves - sides * np.sqrt(1 - lost) * ndtri_exp(np.log(chances)))
    return np.where(softness > 0, soft, hard)


def column_gaussians(exact: Observations, limits: Limits, steps: int = _EM_STEPS) -> tuple[NDArray, NDArray]:
    """Each column's mean and deviation, by expectation-maximisation, with far values pulled in."""
    width = exact.shape[1]
    cols, values = np.append(exact.cols, limits.cols), np.append(exact.values, limits.ends).astype(float)
    counts, (low, middle, high) = np.maximum(np.bincount(cols, minlength=width), 1), np.zeros((3, width))
    for col, own in enumerate(by_column(values, cols, width)):
        if len(own):
            low[col], middle[col], high[col] = np.sort(own)[
                (np.array([0.03, 0.5, 0.97]) * len(own)).astype(int)
            ]
    tamed = (
        np.clip(exact.values, (2 * low - high)[exact.cols], (2 * high - low)[exact.cols]) - middle[exact.cols]
    )
    exact_sums, exact_squares = (np.bincount(exact.cols, terms, width) for terms in (tamed, tamed**2))
    prior = np.where(
        high > low, (high - low) / 3, np.where(middle == 0, 1, np.minimum(np.abs(middle) / 4, 1))
    )
    np.maximum.at(prior, limits.cols, limits.softness)
    ends, shifts, deviations = limits.ends - middle[limits.cols], np.zeros(width), prior
    for _ in range(steps):
        at, sizes = shifts[limits.cols], deviations[limits.cols]
        moves, lost = moments_beyond(ends - at, sizes, limits.sides, limits.softness)
        filled = at + sizes * moves
        shifts = (exact_sums + np.bincount(limits.cols, filled, width)) / counts
        squares = exact_squares + np.bincount(limits.cols, filled**2 + sizes**2 * (1 - lost), width)
        scatter = np.maximum(squares - counts * shifts**2, 0)
        deviations = np.sqrt((scatter + _PRIOR_CELLS * prior**2) / (counts + _PRIOR_CELLS))
    return middle + shifts, deviations


def _keys(rows: NDArray, cols: NDArray, values: NDArray) -> NDArray:
    """Complex numbers sort by their real parts, and then by their imaginary parts."""
    return rows * float(1 << 26) + cols + 1j * values.astype(float)
