"""Any accepted `data` as a labelled matrix."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from steadyrank.core.errors import DataWarning, InputError, InputTypeError, option
from steadyrank.core.matrices import Absent, Matrix, as_matrix
from steadyrank.core.memory import require_memory
from steadyrank.tables.censored import refuse_censored, stated_sides, with_nondetects
from steadyrank.tables.labels import Labels
from steadyrank.tables.table import Table, as_list, blank_codes, is_frame, own_copy, without_infinite_codes

_BYTES_A_LINE = 128


def read_table(
    data: Any,
    *,
    long: Sequence[Any] | bool | None = None,
    labels: Any = (),
    columns: Any = None,
    index: Any = None,
    missing: Any = (),
    nondetect: Any = (),
    categories: Any = False,
    absent: Absent = "missing",
    pairs: bool = False,
) -> Table:
    """Check and label `data`; the arguments are those of `fit`. Later changes to `data` do not reach it.

    `labels` may map each name to the reason that the summary gives. `pairs` admits a log without values.
    """
    codes, nondetect = as_list(missing), as_list(nondetect)
    if both := [code for code in nondetect if code in codes]:
        raise InputError(f"{both[0]!r} is given both as {option('missing')} and as {option('nondetect')}")
    if codes and any(code != code for code in nondetect):
        raise InputError(
            f"with NaN in {option('nondetect')} no cell is a gap, so leave out {option('missing')}"
        )
    mixed = categories is not False and categories is not None
    if mixed and (long or not is_frame(data)):
        raise InputTypeError(f"{option('categories')} applies to wide frames; put the data into one")
    if is_frame(data):
        reasons = dict(labels) if isinstance(labels, Mapping) else dict.fromkeys(as_list(labels))
        table = _read_frame(
            data,
            long,
            reasons,
            None if columns is None else as_list(columns),
            index,
            codes,
            nondetect,
            pairs and not mixed,
            categories if mixed else None,
        )
        if absent == "zero" and table.layout.long:
            raise InputError(
                f"{option('absent', 'zero')} applies to sparse matrices and Observations; pivot a long frame"
            )
        return with_nondetects(replace(table, matrix=as_matrix(table.matrix, absent)), nondetect)
    if long or as_list(labels) or columns is not None or index is not None:
        raise InputTypeError("long, labels, columns and index apply to frames; for triples pass Observations")
    matrix = own_copy(as_matrix(without_infinite_codes(data, codes), absent))
    require_room_for_factors(matrix.shape)
    table = Table(matrix, Labels(matrix.shape[0]), Labels(matrix.shape[1]))
    blank_codes(table.values, codes)
    return with_nondetects(replace(table, matrix=as_matrix(table.matrix)) if codes else table, nondetect)


def require_room_for_factors(shape: tuple[int, ...]) -> None:
    """A sparse matrix can declare any shape, and every row and column gets factors, observed or not."""
    what = f"a model of {shape[0]:,} rows x {shape[1]:,} columns"
    require_memory(_BYTES_A_LINE * sum(shape), what, "number the rows and columns that are observed from 0")


def numeric_matrix(data: Any, absent: Absent = "missing") -> Matrix:
    """`as_matrix` for any accepted `data`. A frame gives its measurements, and a warning names the rest."""
    matrix, censored = censored_matrix(data, absent)
    refuse_censored(censored)
    return matrix


def censored_matrix(data: Any, absent: Absent) -> tuple[Matrix, NDArray | None]:
    """`numeric_matrix`, with the limits of censored values in it; and their sides, if there are any."""
    if not is_frame(data):
        return as_matrix(data, absent), None
    table = read_table(data, long=False, absent=absent)
    if table.layout.left_out:
        named = ", ".join(f"{name!r} ({reason})" for name, reason in table.layout.left_out.items())
        warnings.warn(f"these columns are not part of the matrix: {named}", DataWarning, stacklevel=4)
    return table.matrix, stated_sides(table)


def _read_frame(
    data: Any,
    long: Any,
    labels: dict[Any, str | None],
    columns: list[Any] | None,
    index: Any,
    missing: list[Any],
    nondetect: list[Any],
    pairs: bool,
    categories: Any,
) -> Table:
    from steadyrank.tables.columns import looks_like_pairs
    from steadyrank.tables.frame import Frame
    from steadyrank.tables.from_frame import read_long, read_wide
    from steadyrank.tables.mixed import read_mixed

    frame = Frame.of(data)
    if not len(frame.body) or not frame.names:
        raise InputError("data has no observed value")
    if pairs and long is None and columns is None and index is None and not labels:
        long = looks_like_pairs(frame) or None
    if not long:
        chosen = None if columns is None else [frame.position(name, "columns") for name in columns]
        if categories is not None:
            return read_mixed(frame, categories, labels, chosen, index, missing, nondetect)
        return read_wide(
            frame, labels, chosen, index, check_long=long is None, missing=missing, nondetect=nondetect
        )
    if columns is not None or index is not None:
        raise InputTypeError(
            f"{option('columns')} and {option('index')} apply to wide tables, and this one is long"
        )
    return read_long(frame, long, missing, nondetect, pairs)
