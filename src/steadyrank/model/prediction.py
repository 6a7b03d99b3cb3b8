"""Estimates and intervals for cells that are asked for by label."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.errors import InputError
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

    def warn_of_unseen(self) -> None:
        if unseen := np.count_nonzero((self.rows == UNSEEN) | (self.cols == UNSEEN)):
            message = f"{unseen:,} of {self.rows.size:,} pairs have an unseen label and get the offsets alone"
            warnings.warn(f"{message}; `predictions` marks them", stacklevel=3)

    def shaped(self, values: NDArray) -> NDArray:
        """One pair gives a number."""
        return values.reshape(self.shape)[()]


def means(model: ModelParts, rows: NDArray, cols: NDArray) -> NDArray:
    return model.scale.restored(model.posterior.mean(rows, cols), cols, rows)


def interval(model: ModelParts, rows: NDArray, cols: NDArray, level: float) -> tuple[NDArray, NDArray]:
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.9; it is {level}")
    low, high = model.posterior.interval(rows, cols, level)
    return model.scale.restored(low, cols, rows), model.scale.restored(high, cols, rows)


def predictions(model: ModelParts, rows: Any, cols: Any, level: float) -> Any:
    table, cells = model.table, AskedCells(model, rows, cols)
    i, j = cells.rows, cells.cols
    row_labels, col_labels = np.broadcast_arrays(table.rows.asked(rows), table.cols.asked(cols))
    low, high = interval(model, i, j, level)
    return table.records(
        {"row": row_labels.flatten(), "col": col_labels.flatten()}
        | {"prediction": means(model, i, j), "low": low, "high": high}
        | {"known_row": were_observed(model.row_counts, i), "known_col": were_observed(model.col_counts, j)}
    )


def were_observed(counts: NDArray, positions: NDArray) -> NDArray[np.bool_]:
    return (positions != UNSEEN) & (counts[positions] > 0)
