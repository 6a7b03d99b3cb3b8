"""A model that also knows new lines or rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from steadyrank.core.errors import InputError
from steadyrank.core.matrices import as_observations
from steadyrank.core.observations import Observations
from steadyrank.factor.posterior.updating import absorb
from steadyrank.model.detection import modelled_limits
from steadyrank.model.parts import ModelParts
from steadyrank.model.scale import Scale
from steadyrank.model.timing import extended
from steadyrank.model.walls import rows_past_walls
from steadyrank.tables.table import Table


def grown_table(model: ModelParts, new: Any, long: Any) -> tuple[Table, Observations]:
    """The model's table with `new` after it, and the new observations, without gaps."""
    from steadyrank.tables.appending import appended

    model.require_data("update", "fit again with all the lines")
    if model.is_folded:
        raise InputError(
            "a model from fold_in has not fitted its columns; update the model that fit returned"
        )
    table, added = appended(model.table, new, long, model.missing, model.absent, model.nondetect)
    if table.censored is not None:
        table = model.with_limits(table)
        whole = as_observations(table.matrix)
        added = whole.take(np.arange(np.count_nonzero(~np.isnan(model.table.values)), len(whole)))
    return table, as_observations(added)


def updated(model: ModelParts, new: Any, long: Any) -> dict[str, Any]:
    """The parts that change."""
    if model.search is not None:
        raise InputError("a convex model is certified for the data that it was fitted to; fit it again")
    table, added = grown_table(model, new, long)
    if not len(added) and added.shape == model.shape:
        return {"table": table, "choices": replace(model.choices, log=None), "reviewed": None}
    _require_units(model, table, added)
    scale = _widened(model.scale, added.shape[1])
    seen = as_observations(
        scale.modelled(table if isinstance(table.matrix, Observations) else replace(table, matrix=added))
    )
    touched = np.zeros(added.shape[0], bool)
    touched[added.rows] = True
    lines = np.flatnonzero(touched[seen.rows])
    posterior = model.posterior
    if table.censored is not None:
        posterior = replace(posterior, limits=modelled_limits(table, scale, model.detection))
    col_counts = np.bincount(added.cols, minlength=added.shape[1])
    col_counts[: model.shape[1]] += model.col_counts
    posterior = absorb(posterior, seen.take(lines), lines >= len(seen) - len(added), col_counts)
    free_rows = np.union1d(scale.free_rows, rows_past_walls(scale.walls, added, np.empty(0, int)))
    return {
        "table": table,
        **extended(model, table, posterior),
        "scale": replace(scale, free_rows=free_rows),
        "fixed_subspace": None,
        "col_counts": col_counts,
        "choices": model.choices.successor(),
        "reviewed": None,
    }


def _require_units(model: ModelParts, table: Table, added: Observations) -> None:
    known = np.pad(model.known_cols, (0, added.shape[1] - model.shape[1]))
    if model.kind == "table" and (len(known) > model.shape[1] or not known[added.cols].all()):
        col = added.cols[~known[added.cols]]
        name = table.cols.name(col[0] if len(col) else model.shape[1])
        raise InputError(f"the fit saw no value in column {name!r}, so its unit is unknown; fit again")


def _widened(scale: Scale, width: int) -> Scale:
    """A new column is on the log scale if all are, and is then shifted as little as any."""
    more = 0, width - len(scale.logged)
    return replace(
        scale,
        logged=np.pad(scale.logged, more, constant_values=scale.logged.all()),
        shifts=np.pad(scale.shifts, more, constant_values=scale.shifts.min()),
        floors=np.pad(scale.floors, more, constant_values=np.median(scale.floors) or 0.5),
    )
