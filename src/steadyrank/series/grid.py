"""A table's readings laid out with a line for each step."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.observations import Observations
from steadyrank.factor.posterior import Posterior
from steadyrank.factor.rows import Surprise

FALSE_ALARM = 1e-4
_BATCH = 1 << 20  # observations


class Grid(NamedTuple):
    """In column units, with NaN in the gaps. Rows of one step are averaged."""

    values: NDArray
    expected: NDArray
    """From the other columns."""
    outliers: NDArray

    @classmethod
    def of(cls, posterior: Posterior, seen: Observations, surprise: Surprise, places: NDArray) -> "Grid":
        """`places` has each row's step, or -1.

        A step whose readings are all outliers keeps them, since a run of them may be an episode.
        """
        shape, threshold = (places.max() + 1, seen.shape[1]), posterior.likelihood.threshold(FALSE_ALARM)
        values, expected, weights = (np.zeros(shape[0] * shape[1], np.float32) for _ in range(3))
        for start in range(0, len(seen), _BATCH):
            part = start + np.flatnonzero(places[seen.rows[start : start + _BATCH]] >= 0)
            cols = seen.cols[part]
            cells = places[seen.rows[part]] * shape[1] + cols
            weight = np.where(np.abs(surprise.scores[part]) > threshold, np.float32(1e-20), np.float32(1))
            np.add.at(weights, cells, weight)
            for sums, terms in (values, seen.values[part]), (expected, surprise.expected[part]):
                terms = np.clip((terms - posterior.col_centres[cols]) / posterior.col_units[cols], -1e6, 1e6)
                np.add.at(sums, cells, weight * terms.astype(np.float32))
        with np.errstate(invalid="ignore"):
            values, expected = (
                np.divide(each, weights, out=each).reshape(shape) for each in (values, expected)
            )
        return cls(values, expected, ((weights > 0) & (weights < 0.5)).reshape(shape))


class Gaps(NamedTuple):
    """The unknown cells of a grid, or some of them, in the order of their steps."""

    mask: NDArray
    """Of all that are unknown."""
    places: NDArray
    before: NDArray
    after: NDArray
    """The last step at which the column was read, and the next; -1 and the length where there is none."""

    @classmethod
    def of(cls, mask: NDArray) -> "Gaps":
        length, places = len(mask), np.flatnonzero(mask)
        steps, cols = np.divmod(places, mask.shape[1])
        edges = np.flatnonzero(np.diff(mask.T, axis=1, prepend=False, append=False))  # runs' starts and ends
        runs = np.searchsorted(edges[1::2], cols * (length + 1) + steps, "right")
        edges = (edges % (length + 1)).astype(np.int32)
        return cls(mask, places, edges[::2][runs] - 1, edges[1::2][runs])

    def take(self, which: NDArray | slice) -> "Gaps":
        return Gaps(self.mask, self.places[which], self.before[which], self.after[which])

    @property
    def steps(self) -> NDArray:
        return (self.places // self.mask.shape[1]).astype(np.int32)

    @property
    def cols(self) -> NDArray:
        return (self.places % self.mask.shape[1]).astype(np.int32)

    @property
    def blank(self) -> NDArray:
        """Whether nothing at all was read at that step."""
        return np.asarray(self.mask.all(axis=1))[self.steps]

    @property
    def distances(self) -> NDArray:
        """To the reading before and to the one after; the series' length where there is none."""
        length, steps = len(self.mask), self.steps
        back, ahead = steps - self.before, self.after - steps
        return np.stack(
            [np.where(self.before < 0, length, back), np.where(self.after == length, length, ahead)]
        )

    def bridged(self, series: NDArray) -> NDArray:
        """Straight lines between the readings around; 0 in a column that was never read."""
        before = np.where(self.before < 0, self.after, self.before)
        after = np.where(self.after == len(series), self.before, self.after)
        read, cols = after >= 0, self.cols
        first, last = series[before * read, cols], series[after * read, cols]
        shares = np.divide(self.steps - before, np.maximum(after - before, 1), dtype=np.float32)
        return np.where(read, first + (last - first) * shares, 0)
