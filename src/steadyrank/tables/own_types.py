"""A completed frame with its classes and whole numbers in the types that they came in."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from steadyrank.tables.category import Category
from steadyrank.tables.frame import Frame


def in_own_types(
    frame: Frame,
    positions: list[int],
    categories: list[Category],
    whole: list[int],
    old: NDArray,
    new: NDArray,
) -> Any:
    """`old` and `new` are matrices of the columns at `positions`, the last of which are indicators."""
    width, own = len(frame.names) - sum(len(category.names) for category in categories), {}
    for category in categories:
        codes, cells, known = category.decoded(new), frame.column(category.position).to_list(), category.codes
        for row in np.flatnonzero(codes != category.decoded(old)).tolist():
            cell = cells[row]
            is_unseen = isinstance(cell, str) and cell.strip() and cell not in known
            cells[row], own[category.position] = cell if is_unseen else category.levels[codes[row]], cells
    changed = (new != old).any(axis=0)
    for col, position in enumerate(positions):
        is_whole = position in whole and not (old[:, col] % 1 > 0).any()
        if is_whole and (changed[col] or position not in frame.dtypes):
            own[position] = [None if cell != cell else round(cell) for cell in new[:, col].tolist()]
    floats = [col for col, position in enumerate(positions) if position < width and position not in own]
    parts = [
        (_like(frame, at, own[at]) if at in own else frame.column(at)).alias(str(at)).to_frame()
        for at in range(width)
        if at in own or at in frame.dtypes
    ]
    body = nw.concat(parts, how="horizontal") if parts else frame.body.select([])
    axes = frame.axes and (frame.axes[0], frame.axes[1][:width].infer_objects())
    frame = replace(frame, body=body, names=frame.names[:width], axes=axes)
    return frame.with_numbers([positions[col] for col in floats], new[:, floats], changed[floats])


def _like(frame: Frame, position: int, cells: list[Any]) -> Any:
    """A series of the column's type, unless that cannot hold the cells, as an empty column's may not."""
    old = frame.column(position).to_native() if position in frame.dtypes else None
    if frame.backend == "pandas":
        import pandas as pd

        new = pd.Series(cells)
        if old is not None and isinstance(old.dtype, pd.CategoricalDtype):
            levels = old.cat.categories
            more = pd.Index(new.dropna().unique()).difference(levels)
            new = new.astype(
                pd.CategoricalDtype(levels.append(more) if len(more) else levels, old.cat.ordered)
            )
        elif old is not None and old.notna().any() and not (old.dtype == object and new.dtype == bool):
            with suppress(TypeError, ValueError, OverflowError):
                new = pd.Series(cells, dtype=old.dtype)
        return nw.from_native(new, series_only=True)
    if old is not None:
        with suppress(TypeError, ValueError, OverflowError):
            if frame.backend == "pyarrow":
                import pyarrow as pa

                return nw.from_native(pa.chunked_array([cells], old.type), series_only=True)
            if len(old) > old.null_count() or old.dtype.is_integer() or frame.dtypes[position] == nw.Enum:
                return nw.from_native(type(old)(cells, dtype=old.dtype), series_only=True)
    return nw.new_series("", cells, backend=frame.backend)
