"""An exact call on a Dask cluster: each worker makes it on its own rows, and the client joins them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import dask
import numpy as np
from distributed import Future

from steadyrank.backends.dask.attempts import run_on_cluster
from steadyrank.backends.dask.job import Shards
from steadyrank.backends.dask.member import Outcome
from steadyrank.backends.dask.shards import Shard, is_frame, share_out
from steadyrank.convex.pipeline.autosave import Autosave
from steadyrank.convex.pipeline.formulation import require_start
from steadyrank.convex.pipeline.weights import checked_norm_weights
from steadyrank.convex.solution import Solution
from steadyrank.core.checkpoint import Checkpoint
from steadyrank.core.errors import InputError, option
from steadyrank.core.progress import Reporter, reporter
from steadyrank.core.team import current_team


def solve_on_cluster(
    call: Callable[..., Any], data: Any, options: dict[str, Any]
) -> Solution | list[Solution]:
    if options["absent"] != "missing" and (is_frame(data) or options["absent"] != "zero"):
        raise InputError("with Dask data absent must be 'missing'; pass a Dask array that holds the zeros")
    if options.get("solver") == "proximal_gradient":
        raise InputError(
            f"{option('solver', 'proximal_gradient')} holds the whole matrix, so it cannot run on a cluster"
        )
    autosave = Autosave.at(options["checkpoint"])
    shards, outcomes, futures = run_on_cluster(
        lambda client: share_out(client, data, options.get("weights")),
        lambda shards, span: partial(
            _solve_shard, call, _own_options(options, shards, span), autosave.interval
        ),
        autosave.checkpoint,
        reporter(options["progress"]),
    )
    names = list(data.columns) if is_frame(data) else None
    path = [_joined(outcomes, futures, shards, stage, names) for stage in range(len(outcomes[0].sent))]
    return path if "penalties" in options else path[0]


def _own_options(options: dict[str, Any], shards: Shards, span: slice) -> dict[str, Any]:
    rows, cols = (slice(None), span) if shards.by_columns else (span, slice(None))
    own = options | {"progress": None, "checkpoint": None}
    own.pop("weights", None)
    if options.get("norm_weights") is not None:
        scales = checked_norm_weights(options["norm_weights"], shards.shape)
        own["norm_weights"] = scales[0][rows], scales[1][cols]
    if (start := options["warm_start"]) is not None:
        require_start(start, shards.shape)
        own["warm_start"] = replace(start, U=start.U[rows], Vt=start.Vt[:, cols], _outlying=None)
    return own


def _solve_shard(
    call: Any,
    options: dict[str, Any],
    interval: float,
    shard: Shard,
    checkpoint: Checkpoint,
    report: Reporter,
) -> tuple[list[Solution], list[Any]]:
    team, options = (
        current_team(),
        options | {"checkpoint": Autosave(checkpoint, interval), "progress": report},
    )
    if shard.weights is not None:
        options["weights"] = shard.weights
    result = call.__wrapped__(shard.matrix, **options)
    path = result if isinstance(result, list) else [result]
    shared = {} if team.index == 0 else {"U" if team.by_columns else "Vt": None}
    sent = [replace(solution, **shared, _outlying=_Precision(solution._outlying.dtype)) for solution in path]
    return sent, [solution._outlying.settled() for solution in path]


class _Precision(NamedTuple):
    dtype: np.dtype


def _joined(
    outcomes: list[Outcome], futures: list[Future], shards: Shards, stage: int, names: list[Any] | None
) -> Solution:
    parts = [outcome.sent[stage] for outcome in outcomes]
    name, axis = ("Vt", 1) if shards.by_columns else ("U", 0)
    return replace(
        parts[0],
        **{name: np.concatenate([getattr(part, name) for part in parts], axis)},
        traffic=[outcome.traffic for outcome in outcomes],
        _outlying=_DaskOutliers(parts[0]._outlying.dtype, shards._replace(futures=futures), stage, names),
    )


@dataclass(frozen=True)
class _DaskOutliers:
    """The sparse part, in the form that the data had. The workers hold what it is worked out from."""

    dtype: np.dtype
    shards: Shards
    stage: int
    names: list[Any] | None

    def matrix(self) -> Any:
        shards, side = self.shards, int(self.shards.by_columns)
        parts = [dask.delayed(_own_outliers)(future, self.stage) for future in shards.futures]
        if self.names is None:
            import dask.array as da

            shapes = [
                (shards.shape[0], size) if side else (size, shards.shape[1])
                for size in np.diff(shards.edges).tolist()
            ]
            blocks = [
                da.from_delayed(part, shape, self.dtype) for part, shape in zip(parts, shapes, strict=True)
            ]
            return da.concatenate(blocks, axis=side)
        import dask.dataframe as dd

        corners = [(0, first) if side else (first, 0) for first in shards.edges[:-1]]
        frames = [
            dask.delayed(_as_frame)(part, corner, self.names, self.dtype)
            for part, corner in zip(parts, corners, strict=True)
        ]
        return dd.from_delayed(
            frames, meta=dict(zip(self.names, (np.int64, np.int64, self.dtype), strict=True))
        )


def _own_outliers(outcome: Outcome, stage: int) -> Any:
    if outcome.error:
        raise outcome.error
    return outcome.kept[stage].matrix()


def _as_frame(outliers: Any, corner: tuple[int, int], names: list[Any], dtype: np.dtype) -> Any:
    import pandas as pd

    rows, cols = (
        indices.astype(np.int64) + first for indices, first in zip(outliers.coords, corner, strict=True)
    )
    return pd.DataFrame(dict(zip(names, (rows, cols, outliers.data.astype(dtype)), strict=True)))
