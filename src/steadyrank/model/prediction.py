"""Estimates and intervals for cells that are asked for by label."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.errors import DataWarning, InputError
from steadyrank.model.parts import ModelParts
from steadyrank.tables.labels import UNSEEN


class AskedCells:
    """Pairs of labels, broadcast to `shape`. `rows` and `cols` hold their positions, flattened."""

    def __init__(self, model: ModelParts, rows: Any, cols: Any) -> None:
        i, j = model.table.rows.find(rows, "rows"), model.table.cols.find(cols, "cols")
        try:
            i, j = np.broadcast_arrays(i, j)
        except ValueError:
            raise InputError(
                f"rows and cols must pair up; their shapes are {i.shape} and {j.shape}"
            ) from None
        if model.kind == "table" and (j == UNSEEN).any():
            label = np.broadcast_to(model.table.cols.asked(cols), j.shape)[j == UNSEEN].tolist()[0]
            raise InputError(f"cols holds {label!r}, which is not a modelled column, so its unit is unknown")
        self.rows, self.cols, self.shape = i.ravel(), j.ravel(), i.shape
        self._labels = rows, cols

    def warn_of_unseen(self) -> None:
        if unseen := np.count_nonzero((self.rows == UNSEEN) | (self.cols == UNSEEN)):
            message = f"{unseen:,} of {self.rows.size:,} pairs have an unseen label and get the offsets alone"
            warnings.warn(f"{message}; `predictions` marks them", DataWarning, stacklevel=3)

    def table(self, model: ModelParts, figures: dict[str, NDArray]) -> Any:
        """The figures, between the labels and whether those are known."""
        table, (rows, cols) = model.table, self._labels
        rows, cols = np.broadcast_arrays(table.rows.asked(rows), table.cols.asked(cols))
        known = were_observed(model.row_counts, self.rows), were_observed(model.col_counts, self.cols)
        labels = {"row": rows.flatten(), "col": cols.flatten()}
        return table.records(labels | figures | {"known_row": known[0], "known_col": known[1]})

    def shaped(self, values: NDArray) -> NDArray:
        """One pair gives a number."""
        return values.reshape(self.shape)[()]


def means(model: ModelParts, rows: NDArray, cols: NDArray) -> NDArray:
    values = model.scale.restored(model.posterior.mean(rows, cols), cols, rows)
    if censored := model.censored_cells:
        censored.overwrite(values, rows, cols)
    return values


def interval(model: ModelParts, rows: NDArray, cols: NDArray, level: float) -> tuple[NDArray, NDArray]:
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.9; it is {level}")
    low, high = (model.scale.restored(end, cols, rows) for end in model.posterior.interval(rows, cols, level))
    if censored := model.censored_cells:
        censored.overwrite(low, rows, cols, (1 - level) / 2)
        censored.overwrite(high, rows, cols, (1 + level) / 2)
    return low, high


def predictions(model: ModelParts, rows: Any, cols: Any, level: float) -> Any:
    cells = AskedCells(model, rows, cols)
    low, high = interval(model, cells.rows, cells.cols, level)
    return cells.table(model, {"prediction": means(model, cells.rows, cells.cols), "low": low, "high": high})


def were_observed(counts: NDArray, positions: NDArray) -> NDArray[np.bool_]:
    return (positions != UNSEEN) & (counts[positions] > 0)
