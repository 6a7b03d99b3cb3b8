"""Gross errors that strike a whole table: as often, and as large in column units, in every column."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_NARROWEST = 0.3
_CHANCE, _SLACK = 3.5, 0.1  # deviations of a count, and a share of it
_FEWEST_COLUMNS, _MOST_COLUMNS = 6, 0.8  # a few columns may have states of one rate by chance


class Contamination(NamedTuple):
    """The errors' sizes are lognormal, with a heavy upper tail: a still larger one is no more plausible as
    noise.
    """

    share: float = 0.0
    log_size: float = 0.0
    log_deviation: float = 1.0

    @classmethod
    def of(cls, log_sizes: NDArray, struck: NDArray, present: NDArray) -> "Contamination":
        """From lines of residuals and each one's chance of being such an error.

        The share is the median column's, so that a few columns with far values of their own do not count.
        """
        shares = struck.sum(axis=1) / np.maximum(present.sum(axis=1), 1)
        if not (share := float(np.quantile(shares, 0.5, method="lower"))):
            return cls()
        weights = struck * (share / np.maximum(shares, share))[:, None]
        chosen = weights > 0.05 * weights.max()
        low, middle, high = np.quantile(
            log_sizes[chosen], [0.16, 0.5, 0.84], weights=weights[chosen], method="inverted_cdf"
        )
        return cls(share, float(middle), max(float(high - low) / 2, _NARROWEST))

    def explains(self, counts: NDArray, totals: NDArray) -> NDArray:
        """Whether each column's far values are no more than these errors, which most columns bear out."""
        expected = self.share * totals
        misses = (counts - expected) / (_CHANCE * np.sqrt(expected) + _SLACK * expected + 1e-9)
        throughout = len(counts) >= _FEWEST_COLUMNS and np.mean(np.abs(misses) < 1) >= _MOST_COLUMNS
        return throughout & (misses < 1)

    @property
    def log_peak(self) -> float:
        """Of a log size's density, times the odds of an error, without the constant of a Gaussian."""
        return float(np.log(self.share / (1 - self.share) / self.log_deviation + 1e-30))


def log_falloff(distances: NDArray) -> NDArray:
    """Of that density from its peak, at so many deviations from the usual log size."""
    return np.minimum(distances, 0) ** 2 / 2 + np.log(1 + np.maximum(distances, 0) ** 2 / 2)
