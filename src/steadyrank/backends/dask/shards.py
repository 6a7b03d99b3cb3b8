"""Share a Dask collection out among the workers, in ranges of the matrix's longer side or of its rows."""

from itertools import pairwise
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.base import is_dask_collection
from dask.sizeof import sizeof
from distributed import Client, Future
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.sparse import sort_by_row
from steadyrank.backends.dask.job import Shards, await_all, live_workers
from steadyrank.core.errors import InputError, InputTypeError
from steadyrank.core.matrices import Matrix
from steadyrank.core.observations import MAX_SIDE, Observations, as_indices, as_real, infinite_cell

_BINS = 1 << 13


class Shard(NamedTuple):
    """A worker's range of the matrix, counted from the range's start, and the weights of its observations."""

    matrix: Matrix
    weights: NDArray | None


sizeof.register(Observations, lambda seen: seen.rows.nbytes + seen.cols.nbytes + seen.values.nbytes)


def is_frame(data: Any) -> bool:
    return hasattr(data, "columns")


def share_out(client: Client, data: Any, weights: Any = None, by_rows: bool = False) -> Shards:
    """Each future is a `Shard`. Only counts reach the client."""
    share = _share_triples if is_frame(data) else _share_array
    shards = share(client, data, weights, live_workers(client), by_rows)
    await_all(client, shards.futures)
    return shards


def _share_array(client: Client, array: Any, weights: Any, workers: list[str], by_rows: bool) -> Shards:
    import dask.array as da

    if not isinstance(array, da.Array) or array.ndim != 2:
        raise InputError("Dask data must be a 2-D array, or a data frame of row, column and value")
    array = array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array
    if not array.size:
        raise InputError("data has no observed value")
    weights = None if weights is None else da.asarray(weights)
    if weights is not None and weights.shape != array.shape:
        raise InputError(f"weights must have the data's shape {array.shape}; their shape is {weights.shape}")
    side = int(array.shape[0] < array.shape[1] and not by_rows)
    edges = np.unique(np.linspace(0, array.shape[side], len(workers) + 1).astype(int)).tolist()
    shards = Shards(array.shape, edges, workers[: len(edges) - 1], [], bool(side))
    for index, worker in enumerate(shards.workers):
        span = shards.span(index)
        cut, corner = (np.s_[:, span], (0, span.start)) if shards.by_columns else (span, (span.start, 0))
        # Chunks are joined by the pinned task, so that a whole shard is only ever on its own worker.
        grids = [
            None if whole is None else [client.compute(list(row)) for row in whole[cut].to_delayed()]
            for whole in (array, weights)
        ]
        shards.futures.append(_on(client, worker, _join_chunks, *grids, corner))
    return shards


def _join_chunks(
    grid: list[list[NDArray]], weights: list[list[NDArray]] | None, corner: tuple[int, int]
) -> Shard:
    array = np.block([[as_real(chunk, "data") for chunk in row] for row in grid])
    if (infinite := np.isinf(array)).any():
        raise infinite_cell(*np.add(np.unravel_index(infinite.argmax(), array.shape), corner))
    return Shard(array, None if weights is None else np.block(weights))


def _share_triples(client: Client, frame: Any, weights: Any, workers: list[str], by_rows: bool) -> Shards:
    if len(frame.columns) != 3:
        raise InputError(
            "a Dask data frame must have just three columns, for row, column and value; "
            f"it has {list(frame.columns)}"
        )
    if weights is not None:
        if not (is_dask_collection(weights) and hasattr(weights, "to_frame")):
            raise InputTypeError(
                "with a Dask data frame, weights must be a Dask series with the same partitions"
            )
        frame = frame.assign(steadyrank_weight=weights)
    pieces = client.compute([dask.delayed(_compact)(part) for part in frame.to_delayed()])
    sizes = client.map(_size, pieces)
    await_all(client, sizes)
    shape = tuple(np.max(client.gather(sizes), axis=0).tolist())
    side = int(shape[0] < shape[1] and not by_rows)
    length = shape[side]
    step = length // _BINS + 1
    histogram = client.submit(sum, client.map(_histogram, pieces, side=side, step=step))
    await_all(client, [histogram])
    counts = np.cumsum(histogram.result())
    if not counts[-1]:
        raise InputError("data has no observed value")
    cuts = (np.searchsorted(counts, counts[-1] * np.arange(1, len(workers)) / len(workers)) + 1) * step
    edges = np.unique([0, *cuts.clip(max=length), length]).tolist()
    shards = Shards(shape, edges, workers[: len(edges) - 1], [], bool(side))
    split = client.map(_split, pieces, side=side, step=step, edges=edges)
    for index, (worker, (first, last)) in enumerate(zip(shards.workers, pairwise(edges), strict=True)):
        parts = client.map(_pick, split, index=index)
        own = (shape[0], last - first) if side else (last - first, shape[1])
        shards.futures.append(_on(client, worker, _join_triples, parts, own))
    return shards


def _on(client: Client, worker: str, function: Any, *arguments: Any) -> Future:
    return client.submit(function, *arguments, workers=[worker], allow_other_workers=True)


def _compact(part: Any) -> list[NDArray]:
    """A partition as rows, columns, values and perhaps weights, checked as `Observations` are."""
    columns = [part.iloc[:, position] for position in range(part.shape[1])]
    for column in columns:
        if column.dtype.kind not in "biuf":
            raise InputTypeError(f"column {column.name!r} must hold numbers, not {column.dtype}")
    for column in columns[:2]:
        if column.isna().any():
            raise InputError(f"column {column.name!r} has a line with no index")
    rows, cols = (
        as_indices(column.to_numpy(), MAX_SIDE, f"column {column.name!r}").astype(np.int32, copy=False)
        for column in columns[:2]
    )
    values, *weights = (
        column.to_numpy(np.float32 if column.dtype.type == np.float32 else float, na_value=np.nan)
        for column in columns[2:]
    )
    if (infinite := np.isinf(values)).any():
        raise infinite_cell(rows[infinite][0], cols[infinite][0])
    return [rows, cols, values, *weights]


def _size(piece: list[NDArray]) -> list[int]:
    return [int(indices.max(initial=0)) + 1 for indices in piece[:2]]


def _histogram(piece: list[NDArray], side: int, step: int) -> NDArray:
    return np.bincount(piece[side][~np.isnan(piece[2])] // step, minlength=_BINS)


def _split(piece: list[NDArray], side: int, step: int, edges: list[int]) -> list[list[NDArray]]:
    owner_of_bin = np.searchsorted(edges[1:], step * np.arange(_BINS), side="right").astype(np.int32)
    owners = owner_of_bin[piece[side] // step]
    owners[np.isnan(piece[2])] = len(edges) - 1  # gaps go to nobody
    starts, order = sort_by_row(owners, len(edges))
    parts = [[array[order[start:end]] for array in piece] for start, end in pairwise(starts[:-1])]
    for part, first in zip(parts, edges, strict=False):
        part[side] -= first
    return parts


def _pick(parts: list[list[NDArray]], index: int) -> list[NDArray]:
    return parts[index]


def _join_triples(parts: list[list[NDArray]], shape: tuple[int, int]) -> Shard:
    rows, cols, values, *weights = map(np.concatenate, zip(*parts, strict=True))
    return Shard(Observations(rows, cols, values, shape), weights[0] if weights else None)
