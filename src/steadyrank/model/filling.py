"""The data with estimates in its gaps, in place of its outliers, or everywhere."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.errors import DataWarning, EmptyColumnWarning
from steadyrank.core.matrices import cell_numbers
from steadyrank.core.memory import require_memory
from steadyrank.core.observations import Observations
from steadyrank.model.blocks import row_blocks
from steadyrank.model.classes import CONTRADICTION, fill_classes
from steadyrank.model.gaps import in_long_gaps
from steadyrank.model.parts import ModelParts
from steadyrank.model.prediction import means
from steadyrank.model.review import Flagged
from steadyrank.series.posterior import SeriesPosterior


def filled(model: ModelParts, flagged: Flagged | None, every_cell: bool, max_gap: Any = None) -> Any:
    """Observed values as they are, but for `flagged`; estimates in the gaps up to `max_gap` long."""
    model.require_data("filling in the data")
    if flagged is not None and isinstance(model.posterior, SeriesPosterior):
        model = replace(model, posterior=model.posterior.without_episodes())
    table, matrix = model.table, model.table.matrix
    unfilled = np.broadcast_to(unfilled_columns(model), model.shape)
    if max_gap is not None:
        unfilled = unfilled | in_long_gaps(model, max_gap)
    if censored := model.censored_cells:
        matrix = table.with_values(censored.in_table())
    if not isinstance(matrix, Observations):
        values = _dense(model, matrix.dtype)
        np.copyto(values, np.nan, where=unfilled)
        np.copyto(values, matrix, where=~np.isnan(matrix))
    elif table.layout.long and not every_cell:
        values = matrix.values.copy()
        gaps = np.flatnonzero(np.isnan(values) & ~unfilled[matrix.rows, matrix.cols])
        values[gaps] = means(model, matrix.rows[gaps], matrix.cols[gaps])
        if flagged is None and not len(gaps) and len(matrix) < len(table.rows) * len(table.cols):
            warnings.warn(
                "no line has a gap; every_cell=True fills the cells that have no line",
                DataWarning,
                stacklevel=3,
            )
    else:
        return _from_triples(model, matrix, flagged, unfilled)
    if flagged is not None:
        values.flat[flagged.places] = model.scale.restored(flagged.expected, flagged.cols, flagged.rows)
    fill_classes(model, values, None if flagged is None else CONTRADICTION)
    return table.restore(values)


def estimated(model: ModelParts, every_cell: bool) -> Any:
    if model.table.layout.long and not every_cell:
        model.require_data("an estimate for each line", "pass the lines to predict")
    table, matrix = model.table, model.table.matrix
    if not isinstance(matrix, Observations):
        fill_classes(model, values := _dense(model, matrix.dtype), None, every=True)
        return table.restore(values)
    if table.layout.long and not every_cell:
        return table.restore(means(model, matrix.rows, matrix.cols))
    return _every_cell(model, _dense(model, matrix.values.dtype))


def _from_triples(model: ModelParts, seen: Observations, flagged: Flagged | None, unfilled: NDArray) -> Any:
    """A cell observed several times gets the mean of its observations that are kept."""
    values, keep = _dense(model, seen.values.dtype), ~np.isnan(seen.values)
    np.copyto(values, np.nan, where=unfilled)
    if flagged is not None:
        keep[flagged.places] = False
        values[flagged.rows, flagged.cols] = model.scale.restored(
            flagged.expected, flagged.cols, flagged.rows
        )
    cells, which, counts = np.unique(cell_numbers(seen)[keep], return_inverse=True, return_counts=True)
    values.flat[cells] = np.bincount(which, seen.values[keep], len(cells)) / counts
    return _every_cell(model, values)


def _every_cell(model: ModelParts, values: NDArray) -> Any:
    table = model.table
    if not table.layout.long:
        return values
    rows, cols = np.repeat(table.rows.values, values.shape[1]), np.tile(table.cols.values, len(values))
    return table.records(dict(zip(map(str, table.layout.long), (rows, cols, values.ravel()), strict=True)))


def _dense(model: ModelParts, dtype: np.dtype) -> NDArray:
    height, width = model.shape
    layout = model.table.layout
    copies = 8 if layout.long else 3 if layout.backend else 1.2
    require_memory(
        copies * dtype.itemsize * height * width,
        f"a dense result of {height:,} x {width:,} cells",
        "ask for chosen cells with predict, or for the best ones with recommend",
    )
    values = np.empty((height, width), dtype)
    for block in row_blocks(height, width):
        values[block] = model.scale.restored(
            model.posterior.dense(block), rows=np.arange(*block.indices(height))[:, None]
        )
    return values


def unfilled_columns(model: ModelParts) -> NDArray[np.bool_]:
    """Columns that were never observed. Only in a log of ratings do the offsets speak for them."""
    empty = ~model.known_cols
    if model.kind == "ratings" and isinstance(model.table.matrix, Observations):
        return np.zeros_like(empty)
    if empty.any():
        names = ", ".join(repr(model.table.cols.name(col)) for col in np.flatnonzero(empty)[:10])
        more = f" and {empty.sum() - 10:,} more" if empty.sum() > 10 else ""
        warnings.warn(
            f"nothing was observed in column {names}{more}; left empty", EmptyColumnWarning, stacklevel=4
        )
    return empty
