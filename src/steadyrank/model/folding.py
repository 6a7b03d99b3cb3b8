"""New rows, solved against the columns of a fitted model."""

from typing import TYPE_CHECKING, Any

from steadyrank.core.matrices import as_observations
from steadyrank.factor.estimate import Estimate
from steadyrank.tables.new_rows import read_new_rows
from steadyrank.tables.table import Table

if TYPE_CHECKING:
    from steadyrank.model.model import Model


def solve_new_rows(
    model: "Model", new_rows: Any, long: Any = None, *, keep_pass: bool = False
) -> tuple[Table, Estimate]:
    """The rows as read, and their estimate. `keep_pass` spares a review of them another pass."""
    table = read_new_rows(new_rows, model.table, long, model.missing, model.absent)
    seen = as_observations(model.scale.modelled(table))
    known = model.known_cols[seen.cols]
    if known.all():
        return table, model.estimate.fold_in(seen, keep_pass=keep_pass)
    return table, model.estimate.fold_in(seen.take(known))
