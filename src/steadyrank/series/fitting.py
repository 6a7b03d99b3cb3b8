"""From a table's factor model and its clock to a posterior that uses time."""

from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.threads import serial_blas
from steadyrank.core.memory import require_memory
from steadyrank.core.observations import Observations
from steadyrank.factor.posterior import Posterior
from steadyrank.factor.posterior.folding import Fitted, judge
from steadyrank.factor.rows import Surprise
from steadyrank.series.clock import Clock
from steadyrank.series.episodes import Episodes, find_episodes
from steadyrank.series.filling import GridFiller, Recipe, borne_out, in_column_units, lone_spikes
from steadyrank.series.posterior import SeriesPosterior

FEWEST_STEPS, MOST_COLUMNS = 30, 3_000
_OUTLIER = 1e-4  # as a false-alarm rate
_SPIKE_SCORE = 5.0
_LEAST_MEMORY = 0.1  # the correlation of successive steps in the most persistent columns
_BATCH = 1 << 21  # observations


class _Grid(NamedTuple):
    """A line for each step, in column units. Rows of one step are averaged."""

    values: NDArray
    expected: NDArray
    """From the other columns."""
    outliers: NDArray


def with_time(
    fitted: Fitted,
    seen: Observations,
    clock: Clock,
    periods: list[int] | None,
    seed: int,
    recipe: Recipe | None = None,
) -> Fitted:
    """`fitted` itself if time does not help.

    `periods` pins the cycles, and a `recipe` all that would be chosen.
    """
    (posterior, surprise), width = fitted, seen.shape[1]
    length = int(clock.places[-1]) + 1
    require_memory(60 * length * width, f"a series of {length:,} steps", "fit without time")
    places = np.full(seen.shape[0], -1)
    places[clock.rows] = clock.places
    grid = _on_grid(posterior, seen, surprise, places, length)
    if recipe is None and not periods and not _persists(grid.values):
        return fitted
    with serial_blas():
        episodes, scores = _faults(grid, posterior)
        values, residuals = grid.values, np.subtract(grid.values, grid.expected, out=grid.expected)
        wanted = np.isnan(values) & (np.bincount(clock.places) > 0)[:, None] & ~np.isnan(values).all(axis=0)
        grid.outliers[borne_out(residuals, grid.outliers)] = False
        faulty = grid.outliers | (scores > 0)
        values[faulty] = residuals[faulty] = np.nan
        filler, held_out = (
            GridFiller(values, clock, in_column_units(posterior), np.random.default_rng(seed)),
            posterior.held_out,
        )
        if recipe is None:
            if (learned := filler.learn(wanted, periods)) is None:
                return fitted
            recipe, held_out = learned
        means, sizes = filler.fills(recipe, residuals)

    rows, cols = np.nonzero(filler.gaps[places] & (places >= 0)[:, None] & ~filler.gaps.all(axis=0))
    at = np.searchsorted(np.flatnonzero(filler.gaps), places[rows] * width + cols)
    ends = (clock.rows[np.searchsorted(clock.places, steps)] for steps in (episodes.starts, episodes.ends))
    timed = SeriesPosterior(
        **{part.name: getattr(posterior, part.name) for part in fields(Posterior)},
        recipe=recipe,
        cells=rows * width + cols,
        cell_means=means[at].astype(np.float32),
        cell_sizes=sizes[at].astype(np.float32),
        cell_scores=scores[places[rows], cols].astype(np.float32),
        episodes=Episodes(episodes.cols, next(ends), next(ends), episodes.kinds, episodes.scores),
    )
    if surprise:
        timed.amend(seen, surprise)
    return Fitted(replace(timed, held_out=held_out), surprise)


def _on_grid(
    posterior: Posterior, seen: Observations, surprise: Surprise | None, places: NDArray, length: int
) -> _Grid:
    """A step whose readings are all outliers keeps them, since a run of them may be an episode."""
    shape, threshold = (length, seen.shape[1]), posterior.likelihood.threshold(_OUTLIER)
    values, expected, weights = np.zeros((3, length * shape[1]), np.float32)
    surprise = surprise or judge(posterior, seen)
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
        values, expected = ((each / weights).reshape(shape) for each in (values, expected))
    return _Grid(values, expected, ((weights > 0) & (weights < 0.5)).reshape(shape))


def _persists(values: NDArray) -> bool:
    """A quick way out for tables whose dates are just labels."""
    sample = np.clip(values[:20_000], -3, 3)
    known = ~np.isnan(sample)
    sample = np.nan_to_num(sample - np.nansum(sample, axis=0) / np.maximum(known.sum(axis=0), 1))
    likeness = np.abs(np.einsum("tj,tj->j", sample[1:], sample[:-1])) / (
        np.einsum("tj,tj->j", sample, sample) + 1e-9
    )
    return bool(np.quantile(likeness, 0.9) > _LEAST_MEMORY)


def _faults(grid: _Grid, posterior: Posterior) -> tuple[Episodes, NDArray]:
    """The episodes, and a score for each reading that only time shows to be wrong."""
    least = posterior.likelihood.threshold(_OUTLIER)
    scores = lone_spikes(grid.values, grid.values - grid.expected) * np.float16(least + _SPIKE_SCORE)
    episodes = find_episodes(grid.values, grid.expected, -posterior.col_centres / posterior.col_units)
    for col, first, last, _, score in zip(*episodes, strict=True):
        scores[first : last + 1, col] = min(max(score, least + 1), 6e4)
    return episodes, scores * ~np.isnan(grid.values)
