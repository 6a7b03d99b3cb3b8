"""The best columns of each row."""

import operator
import warnings
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from steadyrank.backends.cpu.kernels.ranking import best_in_rows
from steadyrank.backends.cpu.threads import parallel_map, serial_blas
from steadyrank.core.errors import DataWarning, InputError, option
from steadyrank.core.memory import require_memory
from steadyrank.model.blocks import row_blocks
from steadyrank.model.choosing import row_appeal
from steadyrank.model.parts import ModelParts
from steadyrank.model.prediction import means, were_observed
from steadyrank.tables.labels import UNSEEN

Order = Literal["choice", "rating"]


def recommendations(
    model: ModelParts, rows: Any, n: int, by: Order, among: Any, exclude: Any, include_seen: bool
) -> Any:
    """The table of `Model.recommend`."""
    if operator.index(n) < 1:
        raise InputError(f"n must be at least 1, not {n}")
    if by not in ("choice", "rating"):
        raise InputError(f"by must be 'choice' or 'rating', not {by!r}")
    if by == "rating" and model.kind == "choices":
        raise InputError(f"a model of choices has no ratings to order by; leave out {option('by')}")
    if not include_seen:
        way_out = f"pass {option('include_seen', True)}, or serve the rows that you want as new ones"
        model.require_data("leaving out seen columns", way_out)
    table, n = model.table, min(n, model.shape[1])
    asked = model.rows if rows is None else table.rows.asked(rows).ravel()
    positions = np.arange(len(asked)) if rows is None else table.rows.find(asked, "rows")
    require_memory(64 * len(asked) * n, f"a list of {n:,} for {len(asked):,} rows", "ask for fewer at a time")
    allowed, seen = _allowed(model, among, exclude), None if include_seen else model.histories

    ratings = None if model.kind == "choices" else model.posterior
    if ranker := by == "choice" and model.choices.ranker(ratings):
        appeal = row_appeal(ratings, positions) if ratings else None
        cols, scores = ranker.best(
            model.histories, positions, n, barred=seen, allowed=allowed, row_appeal=appeal
        )
    else:
        cols, scores = _best_rated(model, positions, n, seen, allowed)
    line, place = np.nonzero(cols >= 0)
    cols, scores = cols[line, place], scores[line, place].astype(float)
    return table.records(
        {"row": asked[line], "rank": place + 1, "col": table.cols.take(cols)}
        | {"prediction": means(model, positions[line], cols) if ratings else scores}
        | {"known_row": were_observed(model.row_counts, positions)[line], "score": scores}
    )


def _allowed(model: ModelParts, among: Any, exclude: Any) -> NDArray | None:
    if among is None and exclude is None:
        return None
    labels, allowed = model.table.cols, np.full(model.shape[1], among is None)
    for name, given in {"among": among, "exclude": exclude}.items():
        if given is None:
            continue
        asked = labels.asked(list(given) if isinstance(given, set | frozenset) else given).ravel()
        found = labels.find(asked, name)
        allowed[found[found != UNSEEN]] = name == "among"
        if name == "among" and len(unseen := asked[found == UNSEEN]):
            message = f"{len(unseen):,} of the columns in {option('among')} are not in the model"
            warnings.warn(f"{message}, such as {unseen.tolist()[0]!r}", DataWarning, stacklevel=4)
    return allowed


def _best_rated(
    model: ModelParts, rows: NDArray, n: int, seen: csr_array | None, allowed: NDArray | None
) -> tuple[NDArray, NDArray]:
    """For each row the `n` best columns, best first, and their values before bounds; -1 past the last."""
    cols, values = np.full((len(rows), n), -1), np.full((len(rows), n), -np.inf)
    barred = np.flatnonzero(~(model.known_cols if allowed is None else model.known_cols & allowed))

    def rank(block: slice) -> None:
        estimates = np.ascontiguousarray(
            model.scale.unbounded(model.posterior.dense(rows[block])), np.float64
        )
        estimates[:, barred] = -np.inf
        if seen is not None:
            known = np.flatnonzero(rows[block] >= 0)
            own = seen[rows[block][known]]
            estimates[np.repeat(known, np.diff(own.indptr)), own.indices] = -np.inf
        best_in_rows(estimates, cols[block], values[block])

    with serial_blas():
        parallel_map(rank, list(row_blocks(len(rows), model.shape[1])))
    return cols, values
