"""New rows, solved against the columns of a fitted model."""

from dataclasses import astuple, replace
from typing import Any

import numpy as np

from steadyrank.core.matrices import as_observations, joined
from steadyrank.core.observations import Observations
from steadyrank.factor.limits import Limits
from steadyrank.factor.posterior import Posterior
from steadyrank.factor.posterior.folding import Fitted, fold_in
from steadyrank.model.detection import modelled_limits
from steadyrank.model.history import earlier_lines
from steadyrank.model.parts import ModelParts
from steadyrank.model.review import FALSE_ALARM, Review
from steadyrank.model.timing import continued
from steadyrank.model.walls import rows_past_walls
from steadyrank.tables.new_rows import read_new_rows
from steadyrank.tables.table import Table


def solve_new_rows(model: ModelParts, new_rows: Any) -> tuple[Table, Posterior]:
    """The rows as read, and their posterior."""
    table, _, fitted = _solved(model, new_rows, None, keep_pass=False)
    return table, fitted.posterior


def folded_in(model: ModelParts, new_rows: Any, long: Any) -> dict[str, Any]:
    """The parts that are new in the model of `new_rows`."""
    table, earlier, (posterior, surprise) = _solved(model, new_rows, long, keep_pass=True)
    modelled = model.scale.modelled(table)
    seen = as_observations(modelled) if model.clock else None
    clock, in_time = (
        continued(model, table, seen)
        if seen is not None and model.known_cols[seen.cols].all()
        else (None, None)
    )
    posterior, surprise = in_time or (posterior, surprise)
    reviewed = Review.of(posterior, modelled, FALSE_ALARM, surprise)
    scale = replace(
        model.scale, free_rows=rows_past_walls(model.scale.walls, table.matrix, reviewed.flagged.places)
    )
    return {
        "table": table,
        "posterior": posterior,
        "reviewed": reviewed,
        "scale": scale,
        "earlier": earlier,
        "clock": clock,
    }


def _limits(model: ModelParts, table: Table, earlier: Observations) -> Limits | None:
    """Of the new lines, and then of the earlier lines that were censored."""
    own, old = modelled_limits(table, model.scale, model.detection), model.posterior.limits
    if old is None or not len(earlier):
        return own
    seen = as_observations(model.scale.modelled(replace(table, matrix=earlier)))
    found = old.find(model.table.rows.find(table.rows.values, "new_rows")[seen.rows], seen.cols, seen.values)
    kept = [seen.rows[found >= 0], *(part[found[found >= 0]] for part in astuple(old)[1:])]
    parts = kept if own is None else list(map(np.append, astuple(own), kept))
    return Limits(*parts) if len(parts[0]) else None


def _solved(
    model: ModelParts, new_rows: Any, long: Any, keep_pass: bool
) -> tuple[Table, Observations, Fitted]:
    table = read_new_rows(new_rows, model.table, long, model.missing, model.absent, model.nondetect)
    table, posterior = model.with_limits(table), model.posterior
    earlier = earlier_lines(model, table)
    if posterior.limits or table.censored is not None:
        posterior = replace(posterior, limits=_limits(model, table, earlier))
    # The earlier lines come last, so that the pass begins with the table's own.
    whole = replace(table, matrix=joined(as_observations(table.matrix), earlier)) if len(earlier) else table
    seen = as_observations(model.scale.modelled(whole))
    known = model.known_cols[seen.cols]
    if known.all():
        return table, earlier, fold_in(posterior, seen, keep_pass=keep_pass)
    return table, earlier, fold_in(posterior, seen.take(known))
