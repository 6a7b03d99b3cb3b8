"""The limits of cells that were not detected: given, or learned from those that were."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.errors import InputError, option
from steadyrank.core.observations import Observations, as_real
from steadyrank.factor.limits import Limits
from steadyrank.factor.soft_limits import SoftLimits, faint_columns_lack_more
from steadyrank.model.scale import Scale, logged_columns
from steadyrank.tables.censored import BELOW, SOFTLY_BELOW
from steadyrank.tables.table import Table


@dataclass(frozen=True, eq=False)
class Detection:
    """For a cell that does not state its limit: its column's, in the data's units, or NaN if there is none.

    In the `shared` columns it is the row's `soft` limit instead, on the log scale.
    """

    codes: list[float | str]
    limits: NDArray
    shared: NDArray
    soft: SoftLimits | None = None

    @classmethod
    def of(cls, table: Table, codes: list[Any], given: NDArray, logged: NDArray) -> "Detection":
        """A column's limit is the one `given`, else the highest that it states, else its lowest value."""
        width, sides = len(table.cols), table.sides
        cols, values = table.cells(np.arange(sides.size))[1], table.values.ravel()
        stated, lowest = np.full((2, width), np.nan)
        np.fmax.at(stated, cols[sides == BELOW], values[sides == BELOW])
        np.fmin.at(lowest, cols[sides == 0], values[sides == 0])
        limits = np.where(np.isnan(given), stated, given)
        shared, codes = (
            logged & np.isnan(limits),
            [code if isinstance(code, str) else float(code) for code in codes],
        )
        limits = np.where(np.isnan(limits), lowest, limits)
        exact, rows, cols = _logs_and_nondetects(table, shared)
        # Shifted by a zero, a column's logarithms would not compare with the others'.
        if (lowest[shared] == 0).any() or not faint_columns_lack_more(
            exact, np.bincount(cols, minlength=width)
        ):
            return cls(codes, limits, np.zeros(width, bool))
        return cls(codes, limits, shared, SoftLimits.of(exact, rows, cols))

    def applied(self, table: Table) -> Table:
        """With a limit in each censored cell. One for which there is none becomes a gap."""
        if table.censored is None:
            return table
        values, sides = table.values.copy(), table.censored.copy()
        places = np.flatnonzero(np.isnan(values) & (sides != 0))
        rows, cols = table.cells(places)
        limits, shared = self.limits[cols], self.shared[cols]
        if self.soft:
            ends = self.soft.row_limits(*_logs_and_nondetects(table, self.shared))
            limits[shared] = np.exp(ends[rows[shared]])
        values.flat[places] = limits
        sides.flat[places] = np.where(shared, SOFTLY_BELOW, BELOW * ~np.isnan(limits))
        return replace(table, matrix=table.with_values(values), censored=sides if sides.any() else None)


def with_limits(table: Table, codes: list[Any], given: Any, log: Any) -> tuple[Table, Detection | None]:
    """The arguments are `nondetect`, `detection_limit` and `log` of `fit`."""
    if table.censored is None and not codes:
        if given is not None:
            raise InputError(
                f"{option('detection_limit')} is given, but no cell is marked as under it; "
                f"name their code with {option('nondetect')}"
            )
        return table, None
    table, by_column = _given_limits(table, given)
    detection = Detection.of(table, codes, by_column, logged := logged_columns(table, log))
    table = detection.applied(table)
    if np.isnan(table.values).all():
        raise InputError(
            f"nothing was detected, so no limit can be learned; give {option('detection_limit')}"
        )
    cols = table.cells(np.flatnonzero((table.sides != 0) & (table.values.ravel() <= 0)))[1]
    if logged[cols].any():
        name = table.cols.name(cols[logged[cols]][0])
        raise InputError(f"column {name!r} is on the log scale, so its limits must be above 0")
    return table, detection


def modelled_limits(table: Table, scale: Scale, detection: Detection | None) -> Limits | None:
    """The table's censored cells, in the order of its values, on the modelled scale."""
    if table.censored is None:
        return None
    places, matrix = np.flatnonzero(table.censored), scale.modelled(table)
    ends = (matrix.values if isinstance(matrix, Observations) else matrix).ravel()[places]
    sides, softness = table.sides[places], detection.soft.softness if detection and detection.soft else 0.0
    return Limits(*table.cells(places), ends, ends, np.sign(sides), softness * (sides == SOFTLY_BELOW))


def _given_limits(table: Table, given: Any) -> tuple[Table, NDArray]:
    """The table with the limits that are given cell by cell, and each column's for new rows."""
    width = len(table.cols)
    if isinstance(given, Mapping) or (
        hasattr(given, "iloc") and given.ndim == 1 and table.cols.names is not None and not table.layout.long
    ):
        named, given = dict(given.items()), np.full(width, np.nan)
        given[table.named_columns(list(named), "detection_limit")] = as_real(
            list(named.values()), "detection_limit"
        )
    limits = as_real(np.nan if given is None else given, "detection_limit").astype(float)
    if np.isinf(limits).any():
        raise InputError(f"{option('detection_limit')} must be finite, or NaN where it is not known")
    if limits.shape not in ((), (width,), table.values.shape):
        raise InputError(
            f"{option('detection_limit')} must be a number, one for each of the {width} columns, or one "
            f"for each cell, in the shape {table.values.shape}; its shape is {limits.shape}"
        )
    if limits.shape != table.values.shape:
        return table, np.broadcast_to(limits, width)
    by_column = np.full(width, np.nan)
    np.fmax.at(by_column, table.cells(np.arange(limits.size))[1], limits.ravel())
    unknown = np.isnan(table.values) & (table.sides.reshape(limits.shape) != 0)
    return replace(table, matrix=table.with_values(np.where(unknown, limits, table.values))), by_column


def _logs_and_nondetects(table: Table, chosen: NDArray) -> tuple[Observations, NDArray, NDArray]:
    """In the `chosen` columns: the logarithms of the detected values, and the cells without a limit."""
    values, sides = table.values.ravel(), table.sides
    rows, cols = table.cells(np.arange(len(values)))
    exact, lacking = chosen[cols] & (sides == 0) & (values > 0), chosen[cols] & (sides < 0) & np.isnan(values)
    logs = Observations(rows[exact], cols[exact], np.log(values[exact], dtype=float), table.matrix.shape)
    return logs, rows[lacking], cols[lacking]
