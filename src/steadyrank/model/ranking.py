"""The best columns of each row, a block of rows at a time."""

import operator
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.ranking import best_in_rows
from steadyrank.backends.cpu.threads import parallel_map, serial_blas
from steadyrank.core.errors import InputError
from steadyrank.core.matrices import Matrix, as_observations
from steadyrank.core.memory import require_memory
from steadyrank.core.observations import Observations
from steadyrank.model.blocks import row_blocks
from steadyrank.model.parts import ModelParts
from steadyrank.model.prediction import were_observed


def seen_pattern(matrix: Matrix) -> scipy.sparse.csr_array:
    if not isinstance(matrix, Observations):
        return scipy.sparse.csr_array(~np.isnan(matrix))
    seen = as_observations(matrix)
    return scipy.sparse.csr_array((np.ones(len(seen), bool), (seen.rows, seen.cols)), seen.shape)


def recommendations(model: ModelParts, rows: Any, n: int, seen: scipy.sparse.csr_array | None) -> Any:
    """The table of `Model.recommend`, without the `seen` cells."""
    if operator.index(n) < 1:
        raise InputError(f"n must be at least 1, not {n}")
    table = model.table
    asked = model.rows if rows is None else table.rows.asked(rows).ravel()
    positions = np.arange(len(asked)) if rows is None else table.rows.find(asked, "rows")
    cols, values = _best_columns(model, positions, n, seen)
    line, place = np.nonzero(cols >= 0)
    return table.records(
        {"row": asked[line], "rank": place + 1, "col": table.cols.take(cols[line, place])}
        | {"prediction": model.scale.bounded(values[line, place], cols[line, place], positions[line])}
        | {"known_row": were_observed(model.row_counts, positions)[line]}
    )


def _best_columns(
    model: ModelParts, rows: NDArray, n: int, seen: scipy.sparse.csr_array | None
) -> tuple[NDArray, NDArray]:
    """For each row the `n` best columns, best first, and their values before bounds; -1 past the last."""
    n = min(n, model.shape[1])
    require_memory(64 * len(rows) * n, f"a list of {n:,} for {len(rows):,} rows", "ask for fewer at a time")
    cols, values = np.full((len(rows), n), -1), np.full((len(rows), n), -np.inf)
    unknown = np.flatnonzero(~model.known_cols)

    def rank(block: slice) -> None:
        means = np.ascontiguousarray(model.scale.unbounded(model.posterior.dense(rows[block])), np.float64)
        means[:, unknown] = -np.inf
        if seen is not None:
            known = np.flatnonzero(rows[block] >= 0)
            own = seen[rows[block][known]]
            means[np.repeat(known, np.diff(own.indptr)), own.indices] = -np.inf
        best_in_rows(means, cols[block], values[block])

    with serial_blas():
        parallel_map(rank, list(row_blocks(len(rows), model.shape[1])))
    return cols, values
