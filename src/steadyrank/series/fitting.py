"""From a table's factor model and its clock to a posterior that uses time."""

from dataclasses import fields, replace

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.threads import parallel_map, serial_blas
from steadyrank.core.matrices import cell_numbers
from steadyrank.core.memory import require_memory
from steadyrank.core.observations import Observations
from steadyrank.core.sets import among
from steadyrank.factor.posterior import Posterior
from steadyrank.factor.posterior.folding import Fitted, judge
from steadyrank.series.clock import Clock
from steadyrank.series.episodes import Episodes, runs_of, strongest
from steadyrank.series.faults import borne_out, by_regression, departures, lone_spikes
from steadyrank.series.filling import GridFiller, Recipe
from steadyrank.series.grid import FALSE_ALARM, Grid
from steadyrank.series.posterior import SeriesPosterior

FEWEST_STEPS, MOST_COLUMNS = 30, 3_000
_SPIKE_SCORE, _MOSTLY = 5.0, 2 / 3
_STEPS_AT_ONCE = 10_000
_LEAST_MEMORY = 0.1  # the correlation of successive steps in the most persistent columns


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
    require_memory(40 * length * width, f"a series of {length:,} steps", "fit without time")
    places = np.full(seen.shape[0], -1)
    places[clock.rows] = clock.places
    values, residuals, faulty = Grid.of(posterior, seen, surprise or judge(posterior, seen), places)
    if recipe is None and not periods and not _persists(values):
        return fitted
    with serial_blas():
        episodes, scores = _faults(Grid(values, residuals, faulty), posterior, clock)
        np.subtract(values, residuals, out=residuals)
        rows = _lone_rows(clock, scores.max(axis=1) > 0)
        faulty[borne_out(residuals, faulty)] = False
        faulty |= scores > 0
        cells = np.flatnonzero(faulty | np.isnan(values))
        readings, scores = values.flat[cells], scores.flat[cells]
        values[faulty] = residuals[faulty] = np.nan
        del faulty
        filler = GridFiller(values, residuals, clock, posterior, rows, np.random.default_rng(seed))
        del residuals
        held_out = posterior.held_out
        if recipe is None:
            wanted = np.isnan(readings) & (np.bincount(clock.places) > 0)[filler.gaps.steps]
            if (learned := filler.learn(wanted, periods)) is None:
                return fitted
            recipe, held_out = learned
        means, sizes = filler.fills(recipe)
    aside = departures(episodes, filler.gaps.steps, filler.gaps.cols, readings - means)

    unknown = filler.gaps.mask
    del filler, readings
    asked = unknown[places] & (places >= 0)[:, None] & ~unknown.all(axis=0)
    borrowed = _read_by_twins(seen, places, unknown)
    asked.flat[borrowed] = True
    rows, cols = np.nonzero(asked)
    at = np.where(unknown[places[rows], cols], np.searchsorted(cells, places[rows] * width + cols), -1)
    means, sizes, scores, aside = (
        np.append(each, 0)[at].astype(np.float32) for each in (means, sizes, scores, aside)
    )
    means[at < 0] = values[places[rows[at < 0]], cols[at < 0]]
    sizes[at < 0] = np.sqrt(posterior.likelihood.variances())[cols[at < 0]]
    ends = (clock.rows[np.searchsorted(clock.places, steps)] for steps in (episodes.starts, episodes.ends))
    timed = SeriesPosterior(
        **{part.name: getattr(posterior, part.name) for part in fields(Posterior)},
        recipe=recipe,
        cells=rows * width + cols,
        cell_means=means + aside,
        cell_sizes=np.hypot(sizes, aside / 4),
        cell_scores=scores,
        cell_departures=aside,
        episodes=Episodes(episodes.cols, next(ends), next(ends), episodes.kinds, episodes.scores),
    )
    if surprise:
        timed.amend(seen, surprise)
    return Fitted(replace(timed, held_out=held_out), surprise)


def _read_by_twins(seen: Observations, places: NDArray, unknown: NDArray) -> NDArray:
    """The numbers of the empty cells for which another row of the same step has a reading."""
    twins = (places >= 0) & (np.bincount(places + 1) > 1)[places + 1]
    rows, cols = np.nonzero(~unknown[places[twins]])
    read = cell_numbers(seen.take(twins[seen.rows]))
    cells = np.flatnonzero(twins)[rows] * seen.shape[1] + cols
    return cells[~among(cells, read)]


def _lone_rows(clock: Clock, changed: NDArray) -> NDArray:
    """For each step the one row whose fit stands for it, or -1."""
    rows = np.full(len(changed), -1)
    rows[clock.places] = clock.rows
    return np.where(changed | (np.bincount(clock.places) != 1), -1, rows)


def _persists(values: NDArray) -> bool:
    """A quick way out for tables whose dates are just labels."""
    sample = np.clip(values[:20_000], -3, 3)
    known = ~np.isnan(sample)
    sample = np.nan_to_num(sample - np.nansum(sample, axis=0) / np.maximum(known.sum(axis=0), 1))
    likeness = np.abs(np.einsum("tj,tj->j", sample[1:], sample[:-1])) / (
        np.einsum("tj,tj->j", sample, sample) + 1e-9
    )
    return bool(np.quantile(likeness, 0.9) > _LEAST_MEMORY)


def _linear(grid: Grid, posterior: Posterior, clock: Clock) -> NDArray:
    """Expectations without the mixture, in which a long fault can win a component of its own."""
    if len(posterior.prior.weights) == 1:
        return grid.expected
    whole = np.zeros_like(grid.values)
    for start in range(0, len(clock.rows), _STEPS_AT_ONCE):
        part = slice(start, start + _STEPS_AT_ONCE)
        whole[clock.places[part]] = (
            posterior.dense(clock.rows[part]) - posterior.col_centres
        ) / posterior.col_units
    np.copyto(whole, np.where(grid.outliers, grid.expected, grid.values), where=~np.isnan(grid.values))
    return by_regression(whole)


def _faults(grid: Grid, posterior: Posterior, clock: Clock) -> tuple[Episodes, NDArray]:
    """The episodes, and a score for each reading that only time shows to be wrong."""
    (values, expected, outliers), linear = grid, _linear(grid, posterior, clock)
    least, scores = posterior.likelihood.threshold(FALSE_ALARM), np.zeros(values.shape, np.float16)
    unread = np.count_nonzero(np.isnan(values), axis=1)
    unsure = outliers.max(axis=1) | (unread >= _MOSTLY * values.shape[1])
    zeros = -posterior.col_centres / posterior.col_units

    def search(col: int) -> list:
        own, others = values[:, col].copy(), expected[:, col].copy()
        spikes = lone_spikes(own, others, unsure)
        scores[spikes, col], own[spikes] = least + _SPIKE_SCORE, np.nan  # a few of them are no episode
        return runs_of(col, own, linear[:, col], zeros[col])

    episodes = strongest([run for runs in parallel_map(search, range(values.shape[1])) for run in runs])
    for col, first, last, _, score in zip(*episodes, strict=True):
        run = slice(first, last + 1), col
        scores[run] = ~np.isnan(values[run]) * min(max(score, least + 1), 6e4)
    return episodes, scores
