"""What the summary says of detection limits: those that were used, and those that seem to be there."""

import numpy as np

from steadyrank.core.errors import option
from steadyrank.core.matrices import as_observations
from steadyrank.core.observations import Observations
from steadyrank.factor.soft_limits import faint_columns_lack_more
from steadyrank.model.parts import ModelParts
from steadyrank.tables.censored import ABOVE, BELOW, SOFTLY_BELOW

_SAMPLE_CELLS, _FEWEST_GAPS = 200_000, 30
_LOW_SHARE, _CHANCE = 0.75, 4.0  # of the estimates in gaps, below their column's median; standard errors


def censoring_note(model: ModelParts) -> str:
    if (sides := model.table.censored) is None:
        return ""
    names = {BELOW: "below a limit", SOFTLY_BELOW: "below their row's soft limit", ABOVE: "above a limit"}
    counts = {name: np.count_nonzero(sides == side) for side, name in names.items()}
    return ", ".join(f"{count:,} cells {name}" for name, count in counts.items() if count)


def nondetect_hint(model: ModelParts) -> str:
    """For a dense table with no censored cell, whose gaps or zeros go with low levels."""
    table, logged = model.table, model.scale.logged
    if model.kind != "table" or table.censored is not None or isinstance(table.matrix, Observations):
        return ""
    rows = np.arange(0, model.shape[0], table.values.size // _SAMPLE_CELLS + 1)
    values = table.values[rows]
    code: float
    positive = as_observations(np.log(np.where((values > 0) & logged, values, np.nan)))
    if faint_columns_lack_more(positive, (values == 0).sum(axis=0)) and (model.scale.shifts > 1).any():
        what, code = "zeros", 0
    elif faint_columns_lack_more(positive, np.isnan(values).sum(axis=0)) or _gaps_are_low(model, rows):
        what, code = "gaps", model.missing[0] if model.missing else np.nan
    else:
        return ""
    return f"{what} go with low levels; if they mean 'not detected', pass {option('nondetect', code or 0)}"


def _gaps_are_low(model: ModelParts, rows: np.ndarray) -> bool:
    """Gaps in one row count as one, since they share its level."""
    gaps = (
        np.isnan(model.table.values[rows])
        & model.known_cols
        & ~model.table.indicators
        & (model.row_counts[rows, None] > 0)
    )
    if (count := np.count_nonzero(gaps.any(axis=1))) < _FEWEST_GAPS or not model.rank:
        return False
    estimates = model.posterior.dense(rows)
    share = (estimates < np.median(estimates, axis=0))[gaps].mean()
    return bool(share > max(_LOW_SHARE, 0.5 + _CHANCE / 2 / np.sqrt(count)))
