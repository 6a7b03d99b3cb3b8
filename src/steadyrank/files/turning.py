"""Files whose samples are columns, as omics software writes them."""

from dataclasses import replace

import numpy as np
import polars as pl

from steadyrank.core.errors import InputError, option
from steadyrank.files.grid import distinct_names
from steadyrank.files.source import Source


def transposed(source: Source) -> Source:
    """The measurements with a row for each of their columns. The first label column names the new columns."""
    data = source.data
    if isinstance(data, np.ndarray):
        return replace(source, data=data.T)
    if source.long or not isinstance(data, pl.DataFrame):
        raise InputError(f"{option('transpose', True)} applies to wide tables")
    table = replace(source, arguments=source.arguments | {"long": False}).table()
    samples, others = table.cols.values.tolist(), list(table.layout.left_out)
    naming = next((name for name in others if data[name].null_count() < data.height), None)
    names = pl.int_range(data.height, eager=True) if naming is None else data[naming]
    cells = data[samples].cast(pl.Float64 if _all_numbers(data[samples]) else pl.String)
    header, *names = distinct_names(["sample", *names.cast(pl.String).fill_null("")])
    frame = cells.transpose(include_header=True, header_name=header, column_names=names)
    # A column of text turns every row into text; those without a censored value are numbers again.
    numbers = [column.cast(pl.Float64, strict=False) for column in frame[:, 1:] if column.dtype == pl.String]
    frame = frame.with_columns(new for new in numbers if new.null_count() == frame[new.name].null_count())
    arguments = source.arguments | {"long": False, "labels": {header: "the samples"}, "columns": names}
    notes = [f"transposed, with names from {naming!r}" if naming is not None else "transposed"]
    if dropped := [name for name in others if name != naming]:
        notes.append(f"not used: {', '.join(map(repr, dropped))}")
    return Source(frame, arguments, has_header=True, notes=source.notes + notes)


def _all_numbers(frame: pl.DataFrame) -> bool:
    return pl.String not in frame.dtypes
