"""A posterior whose gaps and faults are filled with the help of time."""

from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from steadyrank.core.observations import Observations
from steadyrank.factor.posterior import Posterior
from steadyrank.factor.posterior.calibration import at_score
from steadyrank.factor.rows import Surprise
from steadyrank.series.episodes import Episodes
from steadyrank.series.filling import Recipe


@dataclass(frozen=True, eq=False, kw_only=True)
class SeriesPosterior(Posterior):
    """In other cells it answers as the factor model does. Cells are numbered row by row."""

    recipe: Recipe
    cells: NDArray
    """The gaps and the outliers, in rising order."""
    cell_means: NDArray
    cell_sizes: NDArray
    """The means and the sizes of the errors there, in column units."""
    cell_scores: NDArray
    """For an outlier that only time shows, its score; else 0."""
    cell_departures: NDArray
    """For a gap in an episode, the part of its mean that follows the episode's own readings; else 0."""
    episodes: Episodes
    """With rows in the place of steps."""

    def mean(self, rows: NDArray, cols: NDArray) -> NDArray:
        means, (which, places) = super().mean(rows, cols), self._find(rows, cols)
        means[which] = self._in_units(self.cell_means[places], cols[which])
        return means

    def dense(self, rows: slice | NDArray = slice(None)) -> NDArray:
        means, width = super().dense(rows), self.shape[1]
        chosen = np.arange(*rows.indices(self.shape[0])) if isinstance(rows, slice) else rows.astype(np.int64)
        starts, ends = (np.searchsorted(self.cells, (chosen + end) * width) for end in (0, 1))
        lines = np.repeat(np.arange(len(chosen)), ends - starts)
        places = np.arange(len(lines)) + (ends - np.cumsum(ends - starts))[lines]
        cols = self.cells[places] % width
        means[lines, cols] = self._in_units(self.cell_means[places], cols)
        return means

    def quantiles(self, rows: NDArray, cols: NDArray, *probabilities: NDArray | float) -> list[NDArray]:
        (which, places), found = self._find(rows, cols), np.empty((len(probabilities), len(rows)))
        chances = [np.broadcast_to(probability, len(rows)) for probability in probabilities]
        if not which.all():
            found[:, ~which] = super().quantiles(
                rows[~which], cols[~which], *(each[~which] for each in chances)
            )
        for line, chance in zip(found, chances, strict=True):
            errors = at_score(
                self.recipe.blend.errors[None], np.zeros(len(places), int), ndtri(chance[which])
            )
            line[which] = self._in_units(
                self.cell_means[places] + self.cell_sizes[places] * errors, cols[which]
            )
        return list(found)

    def amend(self, seen: Observations, surprise: Surprise) -> None:
        which, places = self._find(seen.rows, seen.cols)
        surprise.expected[which] = self._in_units(self.cell_means[places], seen.cols[which])
        own = surprise.scores[which]
        surprise.scores[which] = np.where(
            np.abs(own) > self.cell_scores[places], own, self.cell_scores[places]
        )

    def without_episodes(self) -> "SeriesPosterior":
        return replace(self, cell_means=self.cell_means - self.cell_departures)

    def by_row_alone(self) -> Posterior:
        return Posterior(**{part.name: getattr(self, part.name) for part in fields(Posterior)})

    def _find(self, rows: NDArray, cols: NDArray) -> tuple[NDArray, NDArray]:
        """Which of these cells have an answer from time, and its place."""
        numbers = rows.astype(np.int64) * self.shape[1] + cols
        places = np.searchsorted(self.cells, numbers)
        which = (rows >= 0) & (cols >= 0) & (places < len(self.cells))
        which[which] = self.cells[places[which]] == numbers[which]
        return which, places[which]

    def _in_units(self, values: NDArray, cols: NDArray) -> NDArray:
        return self.col_centres[cols] + self.col_units[cols] * values
