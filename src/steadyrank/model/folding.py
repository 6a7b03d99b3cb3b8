"""New rows, solved against the columns of a fitted model."""

from dataclasses import replace
from typing import Any

from steadyrank.core.matrices import as_observations
from steadyrank.factor.posterior import Posterior
from steadyrank.factor.posterior.folding import Fitted, fold_in
from steadyrank.model.parts import ModelParts
from steadyrank.model.review import FALSE_ALARM, Review
from steadyrank.model.walls import rows_past_walls
from steadyrank.tables.new_rows import read_new_rows
from steadyrank.tables.table import Table


def solve_new_rows(model: ModelParts, new_rows: Any) -> tuple[Table, Posterior]:
    """The rows as read, and their posterior."""
    table, fitted = _solved(model, new_rows, None, keep_pass=False)
    return table, fitted.posterior


def folded_in(model: ModelParts, new_rows: Any, long: Any) -> dict[str, Any]:
    """The parts that are new in the model of `new_rows`."""
    table, (posterior, surprise) = _solved(model, new_rows, long, keep_pass=True)
    reviewed = Review.of(posterior, model.scale.modelled(table), FALSE_ALARM, surprise)
    scale = replace(
        model.scale, free_rows=rows_past_walls(model.scale.walls, table.matrix, reviewed.flagged.places)
    )
    return {"table": table, "posterior": posterior, "reviewed": reviewed, "scale": scale}


def _solved(model: ModelParts, new_rows: Any, long: Any, keep_pass: bool) -> tuple[Table, Fitted]:
    table = read_new_rows(new_rows, model.table, long, model.missing, model.absent)
    seen = as_observations(model.scale.modelled(table))
    known = model.known_cols[seen.cols]
    if known.all():
        return table, fold_in(model.posterior, seen, keep_pass=keep_pass)
    return table, fold_in(model.posterior, seen.take(known))
