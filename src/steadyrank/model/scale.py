"""Between the data's values and the scale they are modelled on: logarithms in, bounds out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.arguments import require_bounds
from steadyrank.core.errors import InputError, option
from steadyrank.core.matrices import Matrix
from steadyrank.core.observations import Observations
from steadyrank.core.team import current_team
from steadyrank.tables.table import Table, as_list

Pair = tuple[float | None, float | None]
Bounds = Pair | Sequence[Pair] | Mapping[Any, Pair]
_LARGEST_LOG = 700.0
_OPEN = np.array([[-np.inf], [np.inf]])


@dataclass(frozen=True, eq=False)
class Scale:
    """Where `logged`, column j is modelled as log(value + shifts[j]).

    A column that holds zeros is shifted by its smallest positive value, which for counts gives log1p.
    In the others a later zero counts as `floors[j]`, half that value.
    `low` and `high` bound all estimates, and `col_bounds`, unless empty, each column's.
    `walls`, unless empty, holds a low and a high end for each column,
    at which its values were seen to stop. They do not hold in `free_rows`, whose own values go past them.
    """

    logged: NDArray[np.bool_]
    shifts: NDArray
    floors: NDArray
    low: float = -np.inf
    high: float = np.inf
    walls: NDArray = field(default_factory=lambda: np.empty((2, 0)))
    free_rows: NDArray = field(default_factory=lambda: np.empty(0, int))
    col_bounds: NDArray = field(default_factory=lambda: np.empty((2, 0)))

    @classmethod
    def of(cls, table: Table, log: Any, bounds: Bounds | None) -> "Scale":
        width = len(table.cols)
        logged, smallest, zeros = logged_columns(table, log), np.full(width, np.inf), np.zeros(width, bool)
        if logged.any():
            positive, zero = np.where(table.values > 0, table.values, np.inf), table.values == 0
            if isinstance(table.matrix, Observations):
                np.minimum.at(smallest, table.matrix.cols, positive)
                zeros[table.matrix.cols[zero]] = True
            else:
                smallest, zeros = positive.min(axis=0).astype(np.float64), zero.any(axis=0)
            team = current_team()
            smallest, zeros = team.gather(smallest).min(axis=0), team.total(zeros.astype(int)) > 0
        smallest[np.isinf(smallest)] = 1.0
        scale = cls(logged, np.where(zeros, smallest, 0), np.where(zeros, 0, smallest / 2))
        if by_column(bounds):
            return replace(scale, col_bounds=_col_bounds(table, bounds))
        low, high = require_bounds(cast(Pair, bounds)) or (-np.inf, np.inf)
        if table.layout.categories and bounds is not None:  # they are not meant for the indicators
            return replace(scale, col_bounds=np.where(table.indicators, _OPEN, [[low], [high]]))
        return replace(scale, low=low, high=high)

    def modelled(self, table: Table) -> Matrix:
        """The table's matrix on the modelled scale."""
        if not self.logged.any():
            return table.matrix
        values = table.values
        cols = table.matrix.cols if isinstance(table.matrix, Observations) else slice(None)
        if (negative := (values < 0) & self.logged[cols]).any():
            at = np.unravel_index(negative.argmax(), values.shape)
            row, col = (table.matrix.rows[at], table.matrix.cols[at]) if len(at) == 1 else at  # type: ignore[union-attr]
            raise InputError(
                f"log needs values of 0 or more, but row {table.rows.name(row)!r}, column "
                f"{table.cols.name(col)!r} holds {values[at]:g}; "
                f"exempt this column with {option('log')}, or list this value in {option('missing')}"
            )
        shifted = np.where(values == 0, self.floors[cols], values) + self.shifts[cols]
        return table.with_values(np.log(shifted, out=values.astype(np.float64), where=self.logged[cols]))

    def unbounded(self, values: NDArray, cols: NDArray | slice = slice(None)) -> NDArray:
        """Modelled values in the data's units."""
        if not self.logged.any():
            return values
        undone = np.maximum(np.exp(np.minimum(values, _LARGEST_LOG)) - self.shifts[cols], 0)
        return np.where(self.logged[cols], undone, values)

    def restored(
        self, values: NDArray, cols: NDArray | slice = slice(None), rows: NDArray | None = None
    ) -> NDArray:
        """Modelled values in the data's units and within the bounds.

        `cols` and `rows` broadcast with them.
        """
        return self.bounded(self.unbounded(values, cols), cols, rows)

    def bounded(
        self, values: NDArray, cols: NDArray | slice = slice(None), rows: NDArray | None = None
    ) -> NDArray:
        if self.walls.size:
            walled = np.clip(values, *self.walls[:, cols])
            free = rows is not None and self.free_rows.size
            values = np.where(np.isin(rows, self.free_rows), values, walled) if free else walled  # type: ignore[arg-type]
        if self.col_bounds.size:
            values = np.clip(values, *self.col_bounds[:, cols])
        return np.clip(values, self.low, self.high)


def by_column(bounds: Any) -> bool:
    """Whether `bounds` holds pairs, and is not one."""
    is_listed = isinstance(bounds, Sequence | np.ndarray) and np.shape(bounds[:1])[1:] != ()
    return is_listed or isinstance(bounds, Mapping)


def _col_bounds(table: Table, bounds: Any) -> NDArray:
    found, cols = _OPEN.repeat(len(table.cols), axis=1), np.flatnonzero(~table.indicators)
    if isinstance(bounds, Mapping):
        cols, bounds = table.named_columns(list(bounds), "bounds"), list(bounds.values())
    if len(bounds) != len(cols):
        raise InputError(f"bounds must be one pair, or one for each of the {len(cols)} columns of numbers")
    for col, pair in zip(cols, bounds, strict=True):
        found[:, col] = require_bounds(pair) or (-np.inf, np.inf)
    return found


def logged_columns(table: Table, log: Any) -> NDArray[np.bool_]:
    if isinstance(log, bool | np.bool_):
        return ~table.indicators & log
    return np.isin(np.arange(len(table.cols)), table.named_columns(as_list(log), "log"))
