"""What was filled and not measured: the gaps, their lengths in time, and the runs of faulty readings."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.errors import InputError, option
from steadyrank.core.matrices import as_observations
from steadyrank.core.observations import Observations
from steadyrank.model import prediction
from steadyrank.model.parts import ModelParts
from steadyrank.series.clock import as_steps
from steadyrank.series.episodes import KINDS, Episodes
from steadyrank.series.posterior import SeriesPosterior


def gap_cells(model: ModelParts) -> tuple[NDArray, NDArray]:
    """The rows and columns of the gaps that `impute` fills; for triples, of those that have a line."""
    model.require_data("listing the fills")
    matrix = model.table.matrix
    if isinstance(matrix, Observations):
        lines = np.flatnonzero(
            np.isnan(matrix.values) & (model.known_cols[matrix.cols] | (model.kind != "table"))
        )
        return matrix.rows[lines], matrix.cols[lines]
    rows, cols = np.nonzero(np.isnan(matrix) & model.known_cols & ~model.table.indicators)
    return rows, cols


def fills(model: ModelParts, level: float, max_gap: Any) -> Any:
    """The table of `Model.fills`."""
    rows, cols = gap_cells(model)
    if max_gap is not None:
        kept = ~in_long_gaps(model, max_gap)[rows, cols]
        rows, cols = rows[kept], cols[kept]
    (low, high), table = prediction.interval(model, rows, cols, level), model.table
    labels = {"row": table.rows.take(rows), "col": table.cols.take(cols)}
    return table.records(labels | {"value": prediction.means(model, rows, cols), "low": low, "high": high})


def in_long_gaps(model: ModelParts, max_gap: Any) -> NDArray[np.bool_]:
    """For each cell, whether its column has no reading for longer than `max_gap` around it."""
    if (clock := model.clock) is None:
        raise InputError(f"{option('max_gap')} needs the rows' times; fit with {option('time')}")
    if (longest := as_steps(max_gap, clock, "max_gap")) < 0:
        raise InputError(f"{option('max_gap')} must not be negative; it is {max_gap!r}")
    seen, times = as_observations(model.table.matrix), clock.times / clock.step
    known, long = np.zeros(model.shape, bool), np.zeros(model.shape, bool)
    known[seen.rows, seen.cols] = True
    start, end = np.nanmin(times) - 1, np.nanmax(times) + 1
    for col in range(model.shape[1]):
        read = known[clock.rows, col]
        readings, gaps = np.r_[start, times[clock.rows[read]], end], clock.rows[~read]
        after = np.searchsorted(readings, times[gaps])
        long[gaps, col] = (np.round(readings[after] - readings[after - 1]) - 1 > longest) & (
            readings[after] > times[gaps]
        )
    return long


def episodes(model: ModelParts) -> Any:
    """The table of `Model.episodes`."""
    if model.clock is None:
        raise InputError(f"episodes need the rows' times; fit with {option('time')}")
    none, table = np.empty(0, int), model.table
    found = (
        model.posterior.episodes
        if isinstance(model.posterior, SeriesPosterior)
        else Episodes(none, none, none, none, np.empty(0))
    )
    ends = {"start": table.rows.take(found.starts), "end": table.rows.take(found.ends)}
    return table.records(
        {"col": table.cols.take(found.cols)} | ends | {"kind": KINDS[found.kinds], "score": found.scores}
    )


def about_time(model: ModelParts) -> str | None:
    """In words, for the summary."""
    if (clock := model.clock) is None:
        return None
    if not isinstance(series := model.posterior, SeriesPosterior):
        return f"{clock.name} was not used: {model.timeless or 'it did not help on held-out gaps'}"
    periods, count = series.recipe.periods, len(series.episodes.cols)
    facts = [clock.name + f", in steps of {clock.step_in_words}" * (clock.dated or clock.step != 1)]
    facts += [f"cycles of {' and '.join(f'{period:,}' for period in periods)} steps"] * bool(periods)
    return "; ".join([*facts, f"{count:,} episode{'s' * (count != 1)} of faulty readings"])
