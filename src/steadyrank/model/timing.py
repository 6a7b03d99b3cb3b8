"""Time in a model: whether a table has any, its use in the fit, and new rows that continue a series."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from steadyrank.core.errors import InputError, option
from steadyrank.core.matrices import as_observations, joined
from steadyrank.core.observations import Observations
from steadyrank.core.sets import distinct
from steadyrank.factor.posterior import Posterior
from steadyrank.factor.posterior.folding import Fitted, fold_in
from steadyrank.factor.posterior.posterior import ROW_FIELDS
from steadyrank.factor.rows import Surprise
from steadyrank.model.parts import ModelParts
from steadyrank.series.clock import Clock, as_steps
from steadyrank.series.episodes import Episodes
from steadyrank.series.fitting import FEWEST_STEPS, MOST_COLUMNS, with_time
from steadyrank.series.posterior import SeriesPosterior
from steadyrank.tables.table import Table, as_list

_IN_ORDER = "the order of the rows"
_MOST_SHARED = 0.2  # of the rows; beyond it they are many things measured at each time, not one series
_CONTEXT = 5_000  # steps around new rows
_LEAST_FILLED = 0.05


def clock_of(table: Table, time: Any, first: float = 0) -> Clock | None:
    """`time` is as in `fit`. Rows taken in their order count from `first`."""
    if time is True:
        return Clock.of(_IN_ORDER, first + np.arange(len(table.rows), dtype=float), dated=False)
    if time is False or (time is None and table.layout.backend is None):
        return None
    from steadyrank.tables.row_times import row_times

    found = row_times(table, time)
    return None if found is None or np.isnan(found.times).all() else Clock.of(*found)


def is_a_column(time: Any, data: Any, long: Any) -> bool:
    """Whether `time` names a column of a wide frame."""
    if time is None or isinstance(time, bool) or long or isinstance(data, Table | np.ndarray):
        return False
    return time in list(
        getattr(data, "column_names" if hasattr(type(data), "column_names") else "columns", ())
    )


def hindrance(clock: Clock, table: Table, kind: str, method: str, count: int) -> str | None:
    """Why this time cannot be used, if there is a reason."""
    shape = table.matrix.shape
    reasons = {
        f"{option('method', 'convex')} does not take time": method != "auto",
        "these are not the readings of sensors": kind != "table",
        "the table has categories or censored cells": bool(table.layout.categories)
        or table.censored is not None,
        "many rows share each time": clock.shared > _MOST_SHARED,
        f"there are fewer than {FEWEST_STEPS} steps": len(distinct(clock.places)) < FEWEST_STEPS,
        f"there are over {MOST_COLUMNS:,} columns": shape[1] > MOST_COLUMNS,
        f"under {_LEAST_FILLED:.0%} of the cells are observed": count < _LEAST_FILLED * shape[0] * shape[1],
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


def fitted_in_time(fitted: Fitted, seen: Observations, clock: Clock, period: Any, seed: int) -> Fitted:
    periods = (
        None if period is None else sorted(round(as_steps(each, clock, "period")) for each in as_list(period))
    )
    length = clock.places[-1] + 1
    if periods and not (periods[0] >= 2 and 3 * periods[-1] <= length and periods[-1] % periods[0] == 0):
        raise InputError(
            f"{option('period')} must be from 2 steps to a third of the {length:,} steps, and a longer one a "
            f"multiple of the shortest; it is {periods} steps"
        )
    return with_time(fitted, seen, clock, periods, seed if isinstance(seed, Integral) else 0)


def continued(model: ModelParts, table: Table, seen: Observations) -> tuple[Clock | None, Fitted | None]:
    """The clock of new rows and, if they can go on from the model's series, their posterior."""
    if (old := model.clock) is None or (clock := _like(old, table, np.nanmax(old.times) + 1)) is None:
        return None, None
    if not isinstance(series := model.posterior, SeriesPosterior):
        return clock, None
    height, reach = len(table.rows), _CONTEXT * old.step
    near = (old.times > np.nanmin(clock.times) - reach) & (old.times < np.nanmax(clock.times) + reach)
    rows = np.flatnonzero(near & ~np.isin(old.times, clock.times))
    if len(rows) + height < FEWEST_STEPS:  # far from all that it knows, so the model's last steps must teach
        rows = old.rows[-_CONTEXT:]
        rows = np.sort(rows[~np.isin(old.times[rows], clock.times)])
    places = np.full(model.shape[0], -1)
    places[rows] = height + np.arange(len(rows))
    matrix, shape = model.scale.modelled(model.table), (height + len(rows), seen.shape[1])
    if isinstance(matrix, Observations):
        context = as_observations(matrix.take(places[matrix.rows] >= 0))
        context = Observations(places[context.rows], context.cols, context.values, shape)
    else:
        lines, cols = np.nonzero(~np.isnan(earlier := matrix[rows]))
        context = Observations(height + lines, cols, earlier[lines, cols], shape)
    whole = joined(Observations(seen.rows, seen.cols, seen.values, shape), context)
    offsets = (
        np.append(clock.offsets, old.offsets[rows])
        if clock.offsets.size and old.offsets.size
        else np.empty(0)
    )
    both = replace(old, times=np.append(clock.times, old.times[rows]), offsets=offsets)
    posterior, surprise = with_time(
        fold_in(series, whole, keep_pass=True), whole, both, None, 0, series.recipe
    )
    return clock, Fitted(
        _first_rows(posterior, clock), surprise and Surprise(*(each[: len(seen)] for each in surprise))
    )


def extended(model: ModelParts, table: Table, posterior: Posterior) -> dict[str, Any]:
    """The `clock` and `posterior` of a model whose `table` has grown, given its factor model."""
    clock = model.clock and _like(model.clock, table, 0)
    if clock and isinstance(model.posterior, SeriesPosterior):
        seen = as_observations(model.scale.modelled(table))
        posterior = with_time(Fitted(posterior, None), seen, clock, None, 0, model.posterior.recipe).posterior
    return {"clock": clock, "posterior": posterior}


def _like(old: Clock, table: Table, first: float) -> Clock | None:
    """The times of another table, found where the model's were, and in its steps."""
    named = table.frame is not None and old.name in table.frame.positions and not table.layout.long
    clock = clock_of(table, True if old.name == _IN_ORDER else old.name if named else None, first)
    if (
        clock is None
        and not old.dated
        and table.layout.backend == "pandas"
        and table.frame.axes[0].name == old.name
    ):
        clock = clock_of(table, old.name)
    return replace(clock, step=old.step) if clock and clock.dated == old.dated else None


def _first_rows(posterior: Posterior, clock: Clock) -> Posterior:
    """Those that the clock is of."""
    height = len(clock.times)
    assert isinstance(posterior, SeriesPosterior)
    parts: dict[str, Any] = {name: getattr(posterior, name)[:height] for name in ROW_FIELDS}
    count = np.searchsorted(posterior.cells, height * posterior.shape[1])
    parts |= {
        name: getattr(posterior, name)[:count]
        for name in ("cells", "cell_means", "cell_sizes", "cell_scores", "cell_departures")
    }
    cols, starts, ends, *rest = posterior.episodes
    own = (starts < height) | (ends < height)
    starts, ends = (
        np.where(starts < height, starts, clock.rows[0]),
        np.where(ends < height, ends, clock.rows[-1]),
    )
    return replace(
        posterior, **parts, episodes=Episodes(*(each[own] for each in (cols, starts, ends, *rest)))
    )
