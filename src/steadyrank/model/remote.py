"""`fit` on a Dask cluster: each worker fits and reviews its own rows, and the client joins them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.dask.attempts import Task, run_on_cluster
from steadyrank.backends.dask.job import Shards
from steadyrank.backends.dask.shards import Shard, is_frame, share_out
from steadyrank.core.arguments import require_rank
from steadyrank.core.checkpoint import Checkpoint
from steadyrank.core.errors import InputError
from steadyrank.core.observations import Observations
from steadyrank.core.progress import Reporter
from steadyrank.core.team import current_team
from steadyrank.factor.fitting import fit_factors
from steadyrank.factor.posterior import Posterior
from steadyrank.factor.posterior.posterior import ROW_FIELDS
from steadyrank.factor.scaling import Kind
from steadyrank.model import scores
from steadyrank.model.blocks import observed_counts
from steadyrank.model.model import Model
from steadyrank.model.preparation import prepare
from steadyrank.model.review import FALSE_ALARM, PRIOR_CELLS, Flagged, Review
from steadyrank.model.scale import Bounds, Scale
from steadyrank.model.walls import with_walls
from steadyrank.tables.labels import Labels
from steadyrank.tables.table import Layout, Table, blank_codes


@dataclass(frozen=True)
class FitOptions:
    """Arguments of `fit`."""

    kind: Kind | None
    missing: list[Any]
    log: Any
    bounds: Bounds | None
    rank: int | None
    seed: int


class _Part(NamedTuple):
    """A worker's results for its own rows. Only the first sends `whole`, which all have alike."""

    rows: dict[str, NDArray]
    flagged: Flagged
    flagged_values: NDArray
    distances: NDArray
    counts: NDArray
    rarity: NDArray | None
    whole: tuple[Posterior, Scale, NDArray, NDArray] | None


def fit_on_cluster(
    data: Any, long: Any, settings: FitOptions, checkpoint: Checkpoint, report: Reporter
) -> Model:
    """`data` is a Dask collection, or a `Table` that holds one with its labels."""
    matrix = data.matrix if isinstance(data, Table) else _chosen_columns(data, long)

    def labelled(shards: Shards) -> Table:
        return data if isinstance(data, Table) else _by_position(matrix, shards.shape)

    def task_for(shards: Shards, span: slice) -> Task:
        if settings.rank is not None:
            require_rank(settings.rank, shards.shape)
        table = labelled(shards)
        return partial(_fit_shard, settings, Labels.of(table.rows.values[span]), table.cols)

    shards, outcomes, _ = run_on_cluster(
        lambda client: share_out(client, matrix, by_rows=True), task_for, checkpoint, report
    )
    return _joined([outcome.sent for outcome in outcomes], shards, labelled(shards), settings)


def _chosen_columns(data: Any, long: Any) -> Any:
    if long is None:
        return data
    if not is_frame(data) or long is False:
        raise InputError(
            "a Dask data frame is long, and a Dask array wide; for a wide frame use to_dask_array"
        )
    names = list(data.columns[:3]) if long is True else [] if isinstance(long, str) else list(long)
    if len(set(names)) != 3 or len(names) != 3 or not set(names) <= set(data.columns):
        raise InputError(f"long needs three of the columns {list(data.columns)}; it got {long!r}")
    return data[names]


def _by_position(data: Any, shape: tuple[int, int]) -> Table:
    if not is_frame(data):
        return Table(data, Labels(shape[0]), Labels(shape[1]))
    rows, cols = (Labels.of(np.arange(size)) for size in shape)  # named, so that a later id is just unseen
    return Table(data, rows, cols, Layout("pandas", long=list(data.columns)))


def _fit_shard(
    settings: FitOptions, rows: Labels, cols: Labels, shard: Shard, checkpoint: Checkpoint, report: Reporter
) -> tuple[_Part, None]:
    team, table = current_team(), Table(shard.matrix, rows, cols)
    if settings.missing:
        table = replace(table, matrix=table.with_values(table.values.copy()))
        blank_codes(table.values, settings.missing)
    row_counts, own_counts = observed_counts(table.matrix)
    if not (col_counts := team.total(own_counts)).any():
        raise InputError("data has no observed value")
    seen, kind, scale = prepare(table, settings.kind, settings.log, settings.bounds)
    posterior, surprise = fit_factors(
        seen, kind, rank=settings.rank, seed=settings.seed, report=report, checkpoint=checkpoint
    )
    review = Review.of(posterior, scale.modelled(table), FALSE_ALARM, surprise)
    if settings.bounds is None:
        scale = with_walls(scale, posterior, seen, surprise)
    # A distance is a root mean square, over the column's own cells and a few ordinary ones.
    squares = team.total(review.col_distances**2 * (own_counts + PRIOR_CELLS) - PRIOR_CELLS)
    col_distances = np.sqrt((squares + PRIOR_CELLS) / (col_counts + PRIOR_CELLS))
    whole = posterior, scale, col_counts, col_distances
    return _Part(
        {name: getattr(posterior, name) for name in ROW_FIELDS},
        review.flagged._replace(rows=review.flagged.rows + team.offset),
        table.values.flat[review.flagged.places],
        review.row_distances,
        row_counts,
        scores.row_rarity(posterior, table.matrix, col_counts),
        whole if team.index == 0 else None,
    ), None


def _joined(parts: list[_Part], shards: Shards, table: Table, settings: FitOptions) -> Model:
    def joined(name: str) -> NDArray:
        return np.concatenate([getattr(part, name) for part in parts])

    assert parts[0].whole is not None
    posterior, scale, col_counts, col_distances = parts[0].whole
    rows: dict[str, Any] = {name: np.concatenate([part.rows[name] for part in parts]) for name in ROW_FIELDS}
    posterior, counts, distances = replace(posterior, **rows), joined("counts"), joined("distances")
    rarity = None if parts[0].rarity is None else joined("rarity")
    _, *found = map(np.concatenate, zip(*(part.flagged for part in parts), strict=True))
    order = np.argsort(-np.abs(found[-1]), kind="stable")
    flagged = Flagged(np.arange(len(order)), *(array[order] for array in found))
    outliers = Observations(flagged.rows, flagged.cols, joined("flagged_values")[order], shards.shape)
    return Model(
        table=replace(table, matrix=outliers),
        posterior=posterior,
        scale=scale,
        col_counts=col_counts,
        missing=[float(code) for code in settings.missing],
        absent="missing",
        reviewed=Review(flagged, distances, col_distances),
        row_facts=scores.RowFacts(counts, rarity),
    )
