"""A sample of cells laid out with a line for each column, so that all columns are described at once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.sparse import sort_by_row
from steadyrank.backends.cpu.threads import line_by_line, parallel_map
from steadyrank.core.team import current_team
from steadyrank.factor.cavity import Cavity

_MOST_UNEVEN = 4  # times the mean count, at which a column's line is cut


class ColumnSample(NamedTuple):
    """The arrays are columns x cells, but for `cells.cols`, which broadcasts. Short lines repeat a cell."""

    cells: Cavity
    present: NDArray
    """False for those repeats."""
    clean: NDArray
    """The cells that are present and no outliers."""

    @classmethod
    def of(cls, cells: Cavity, clean: NDArray, least_noise: NDArray) -> "ColumnSample":
        """Pooled over the team, so that all its members learn the same.

        No residual is below the least noise.
        """
        width, least = len(least_noise), np.sqrt(least_noise).astype(np.float32)[cells.cols]
        cells = cells._replace(
            residuals=np.copysign(np.maximum(np.abs(cells.residuals), least), cells.residuals)
        )
        cols, *others = map(current_team().concatenate, (*cells, clean))
        places, present = as_lines(cols, width)
        *lines, clean = parallel_map(lambda array: array.take(places), others)
        return cls(Cavity(np.arange(width)[:, None], *lines), present, present & (clean > 0.5))


def as_lines(cols: NDArray, width: int) -> tuple[NDArray, NDArray]:
    """For each column a line of the places of its cells, thinned evenly if they are many; and which
    are real.
    """
    edges, order = sort_by_row(cols, width)
    counts = np.diff(edges)
    length = min(counts.max(), _MOST_UNEVEN * len(cols) // width + 1)
    steps = np.arange(length) * np.maximum(counts / length, 1)[:, None]
    present = steps < counts[:, None]
    return order[np.where(present, edges[:-1, None] + steps.astype(int), 0)], present


@line_by_line
def line_quantiles(lines: NDArray, chosen: NDArray, *, at: NDArray | list[float]) -> NDArray:
    """Of each line's `chosen` entries, such that a new one falls below with the chances `at`; 0 if none."""
    ordered, counts = np.sort(np.where(chosen, lines, np.inf), axis=1), chosen.sum(axis=1, keepdims=True)
    ordered[counts[:, 0] == 0] = 0
    last = np.maximum(counts - 1, 0)
    places = np.clip(np.asarray(at) * (counts + 1) - 1, 0, last)
    below = places.astype(int)
    low, high = (np.take_along_axis(ordered, end, axis=1) for end in (below, np.minimum(below + 1, last)))
    return low + (places - below) * (high - low)


def line_medians(lines: NDArray, chosen: NDArray) -> NDArray:
    return line_quantiles(lines, chosen, at=[0.5])[:, 0]


@line_by_line
def line_means(lines: NDArray, weights: NDArray) -> NDArray:
    """0 for a line without weight."""
    return (lines * weights).sum(axis=1, dtype=float) / (weights.sum(axis=1, dtype=float) + 1e-300)
