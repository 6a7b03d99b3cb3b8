"""A matrix with labels, and the way back to the form that the data came in."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.errors import InputError, InputTypeError, option
from steadyrank.core.matrices import Matrix
from steadyrank.core.observations import Observations
from steadyrank.tables.category import Category
from steadyrank.tables.labels import UNSEEN, Labels


@dataclass(frozen=True)
class Layout:
    """How a frame was read."""

    backend: str | None = None  # None for data that is no frame
    positions: list[int] = field(default_factory=list)  # of the columns that hold the matrix's values
    left_out: dict[Any, str] = field(default_factory=dict)
    long: list[Any] | None = None  # the names of the row, column and value columns
    index: Any = None
    categories: list[Category] = field(default_factory=list)
    whole: list[int] = field(default_factory=list)  # the positions whose estimates are rounded

    @property
    def is_mixed(self) -> bool:
        return bool(self.categories or self.whole)


@dataclass(frozen=True, eq=False)
class Table:
    """A labelled matrix. A long frame's triples follow its lines, with NaN where a line has no value."""

    matrix: Matrix
    rows: Labels
    cols: Labels
    layout: Layout = field(default_factory=Layout)
    frame: Any = None
    lines: NDArray | None = None  # the lines of a long frame that the matrix holds, if not all
    censored: NDArray | None = None  # shaped as the values; see `tables.censored`

    @property
    def values(self) -> NDArray[np.floating]:
        return self.matrix.values if isinstance(self.matrix, Observations) else self.matrix

    @property
    def sides(self) -> NDArray:
        """`censored`, flattened, or zeros."""
        return np.zeros(self.values.size, np.int8) if self.censored is None else self.censored.ravel()

    @property
    def indicators(self) -> NDArray[np.bool_]:
        """The columns that stand for categories."""
        found = np.zeros(len(self.cols), bool)
        for category in self.layout.categories:
            found[category.cols] = True
        return found

    def cells(self, places: NDArray) -> tuple[NDArray, NDArray]:
        """The rows and the columns of some of the flattened values."""
        if isinstance(self.matrix, Observations):
            return self.matrix.rows[places], self.matrix.cols[places]
        return np.divmod(places, self.matrix.shape[1])

    def named_columns(self, names: list[Any], argument: str) -> NDArray:
        """The positions of the columns that an argument names."""
        positions = self.cols.find(names, argument) if names else np.empty(0, int)
        if (positions == UNSEEN).any():
            name = names[positions.argmin()]
            raise InputError(f"{option(argument)} names {name!r}, which is not a modelled column")
        return positions

    def with_values(self, values: NDArray[np.floating]) -> Matrix:
        """The same cells with other values."""
        if isinstance(self.matrix, Observations):
            return Observations(self.matrix.rows, self.matrix.cols, values, self.matrix.shape)
        return values

    def restore(self, values: NDArray[np.floating]) -> Any:
        """The data in the form it came in, with `values` for its own."""
        if self.frame is None and self.layout.long and isinstance(self.matrix, Observations):
            lines = self.rows.take(self.matrix.rows), self.cols.take(self.matrix.cols), values
            return self.records(dict(zip(self.layout.long, lines, strict=True)))
        if self.frame is None:
            return values
        if self.layout.is_mixed:
            from steadyrank.tables.own_types import in_own_types

            return in_own_types(
                self.frame,
                self.layout.positions,
                self.layout.categories,
                self.layout.whole,
                self.values,
                values,
            )
        block = values if values.ndim == 2 else values[:, None]
        changed = (block != self.values.reshape(block.shape)).any(axis=0)
        if self.lines is not None:
            block = self.frame.numbers(self.layout.positions).astype(np.float64)
            block[self.lines, 0] = values
        return self.frame.with_numbers(self.layout.positions, block, changed)

    def records(self, columns: dict[str, NDArray], beside: NDArray | None = None) -> Any:
        """A new frame of the data's kind, or a structured array.

        `beside` gives a row position for each record, to add that row's label columns from a wide frame.
        """
        if self.layout.backend is None:
            dtype = [(name, values.dtype) for name, values in columns.items()]
            return np.asarray(np.rec.fromarrays(list(columns.values()), dtype)).view(dtype)
        from steadyrank.tables.frame import new_frame

        columns = dict(columns)
        if beside is not None and self.layout.long is None:
            for position in sorted(self.frame.dtypes.keys() - self.layout.positions):
                name = str(self.frame.names[position])
                columns[f"{name}_label" if name in columns else name] = self.frame.column(position)[beside]
        return new_frame(self.layout.backend, columns)

    def labelled(self, axis: str, columns: dict[str, NDArray], series: bool = False) -> Any:
        """Numbers for each "row" or "col": an array, indexed pandas, or a frame led by the labels."""
        labels, first = self.rows if axis == "row" else self.cols, next(iter(columns.values()), None)
        if self.layout.backend is None:
            return first if series else np.array(list(columns.values())).reshape(-1, len(labels)).T
        if self.layout.backend != "pandas":
            return self.records({axis: labels.values} | columns)
        import pandas as pd

        if self.layout.long:
            index = pd.Index(labels.values, name=self.layout.long[axis == "col"])
        elif axis == "col":
            index = self.frame.axes[1][self.layout.positions]
        elif self.layout.index is None:
            index = self.frame.axes[0]
        else:
            index = pd.Index(labels.values, name=self.layout.index)
        frame = pd.DataFrame(columns, index=index)
        return frame.iloc[:, 0] if series else frame


def is_frame(data: Any) -> bool:
    return hasattr(type(data), "columns")


def as_list(items: Any) -> list[Any]:
    """One item or several, as a list."""
    if items is None:
        return []
    return list(items) if isinstance(items, Iterable) and not isinstance(items, str) else [items]


def blank_codes(values: NDArray[np.floating], codes: list[Any]) -> None:
    for code in codes:
        if not isinstance(code, Real):
            raise InputTypeError(f"missing must hold numbers, not {code!r}")
        with np.errstate(over="ignore"):  # a float32 column holds the code rounded
            values[(values == code) | (values == np.float32(code))] = np.nan


def without_infinite_codes(data: Any, codes: list[Any]) -> Any:
    """Infinity is refused as an array is checked, so where it marks a gap it has to go before."""
    infinite = [code for code in codes if code in (np.inf, -np.inf)]
    return np.where(np.isin(data, infinite), np.nan, data) if infinite and type(data) is np.ndarray else data


def own_copy(matrix: Matrix) -> Matrix:
    if isinstance(matrix, Observations):
        return Observations(matrix.rows.copy(), matrix.cols.copy(), matrix.values.copy(), matrix.shape)
    return np.array(matrix, order="C")
