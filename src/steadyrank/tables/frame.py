"""A pandas, Polars or Arrow table, seen as columns by position."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from steadyrank.core.errors import InputError
from steadyrank.core.memory import require_memory
from steadyrank.tables.labels import Labels, encode


@dataclass(frozen=True, eq=False)
class Frame:
    """`body` calls each column by its position, so that names may be numbers, tuples or repeats.

    `axes` holds a pandas frame's index and column index; `body` has neither.
    """

    body: Any
    names: list[Any]
    axes: tuple[Any, Any] | None = None

    @classmethod
    def of(cls, data: Any) -> "Frame":
        if nw.dependencies.is_pandas_dataframe(data):
            body = data.set_axis(_keys(range(data.shape[1])), axis=1).reset_index(drop=True)
            return cls(
                nw.from_native(without_sparse_columns(body)), list(data.columns), (data.index, data.columns)
            )
        if nw.dependencies.is_pyarrow_table(data):
            return cls(nw.from_native(data.rename_columns(_keys(range(data.num_columns)))), data.column_names)
        body = nw.from_native(data)
        body = body.collect() if isinstance(body, nw.LazyFrame) else body
        return cls(
            body.rename(dict(zip(body.columns, _keys(range(body.shape[1])), strict=True))), body.columns
        )

    @property
    def backend(self) -> Any:
        return self.body.implementation.value

    @cached_property
    def dtypes(self) -> dict[int, Any]:
        return {int(key): dtype for key, dtype in self.body.schema.items()}

    def position(self, name: Any, what: str) -> int:
        if name not in self.positions:
            shown = ", ".join(map(repr, self.names[:12])) + (", ..." if len(self.names) > 12 else "")
            raise InputError(f"{what} names {name!r}, which is not a column; the columns are {shown}")
        if len(self.positions) < len(self.names) and self.names.count(name) > 1:
            raise InputError(f"{what} needs the column {name!r}, but several have that name")
        return self.positions[name]

    @cached_property
    def positions(self) -> dict[Any, int]:
        return {name: position for position, name in enumerate(self.names)}

    def column(self, position: int) -> Any:
        return self.body.get_column(str(position))

    def holds_text(self, position: int) -> bool:
        return self.dtypes[position] in (nw.String, nw.Object)

    def with_doubles(self, columns: dict[int, NDArray]) -> "Frame":
        """With these arrays in the place of some columns."""
        if not columns:
            return self
        numbers = self._floats(list(columns), np.column_stack(list(columns.values())))
        kept = [self.body.drop(_keys(list(columns)))] * (len(columns) < len(self.dtypes))
        return replace(self, body=nw.concat([*kept, numbers], how="horizontal").select(self.body.columns))

    def with_more(self, names: list[str], values: NDArray) -> "Frame":
        """With these columns after its own."""
        more = self._floats(range(len(self.names), len(self.names) + len(names)), values)
        axes = self.axes
        if axes is not None:
            axes = axes[0], axes[1].append(import_module("pandas").Index(names, name=axes[1].name))
        return Frame(nw.concat([self.body, more], how="horizontal"), [*self.names, *names], axes)

    def encoded(self, position: int) -> tuple[Labels, NDArray[np.integer]]:
        return encode(self.column(position).to_native())

    def numbers(self, positions: Sequence[int]) -> NDArray[np.floating]:
        """The columns as a new float array with NaN for nulls; float32 only if all of them are."""
        single = all(self.dtypes[position] == nw.Float32 for position in positions)
        dtype, part = np.float32 if single else np.float64, self.body.select(_keys(positions))
        if self.backend == "pandas":
            native = part.to_native()
            native = native.fillna(np.nan) if (native.dtypes == np.dtype(object)).any() else native
            return np.array(native.to_numpy(dtype, na_value=np.nan), order="C")
        if self.backend == "pyarrow":  # its checked cast refuses integers that a float rounds
            native = part.to_native()
            return np.column_stack([column.cast("float64", safe=False) for column in native]).astype(dtype)
        if other := [position for position in positions if not self.dtypes[position].is_float()]:
            part = part.with_columns(nw.col(_keys(other)).cast(nw.Float64))
        return np.array(part.to_numpy(), dtype, order="C")

    def without_doubles(self, positions: Sequence[int]) -> "Frame":
        """Drop those of the columns that a float64 array holds just as well."""
        if self.backend == "pandas":
            plain = (self.body.to_native().dtypes == np.float64).to_numpy()
        else:
            plain = [dtype == nw.Float64 for dtype in self.dtypes.values()]
        dropped = {position for position in positions if plain[position]}
        return replace(self, body=self.body.select(_keys([p for p in self.dtypes if p not in dropped])))

    def with_numbers(self, positions: Sequence[int], values: NDArray, changed: NDArray[np.bool_]) -> Any:
        """The native frame with `values` in the columns that changed or were dropped."""
        write = np.flatnonzero(
            changed | np.array([position not in self.dtypes for position in positions], bool)
        )
        written = [positions[index] for index in write.tolist()]
        kept = sorted(self.dtypes.keys() - written)
        parts = [self.body.select(_keys(kept))] if kept else []
        if written:
            parts.append(self._floats(written, values if len(write) == len(positions) else values[:, write]))
        return replace(self, body=nw.concat(parts, how="horizontal")).native()

    def native(self) -> Any:
        """As the user knows it. `body` must hold every column."""
        native = self.body.select(_keys(range(len(self.names))))
        if self.axes is not None:
            return native.to_native().set_axis(self.axes[0], axis=0).set_axis(self.axes[1], axis=1)
        if self.backend == "pyarrow":
            return native.to_native().rename_columns(self.names)
        return native.rename(dict(zip(native.columns, self.names, strict=True))).to_native()

    def _floats(self, positions: Sequence[int], values: NDArray) -> Any:
        """Columns of the float type that they came in, else of float64."""
        keys, values = _keys(positions), values.astype(np.float64, copy=False)
        floats = [
            position for position in positions if position in self.dtypes and self.dtypes[position].is_float()
        ]
        singles = {str(position) for position in floats if self.dtypes[position] != nw.Float64}
        if self.backend == "pyarrow":  # Narwhals would rebuild the table for each column that it changes
            import pyarrow as pa

            arrays = [
                pa.array(column, pa.float32() if key in singles else pa.float64(), mask=np.isnan(column))
                for key, column in zip(keys, values.T, strict=True)
            ]
            return nw.from_native(pa.table(arrays, keys))
        part = nw.from_numpy(values, keys, backend=self.backend)
        if self.backend == "pandas":
            dtypes = self.body.to_native().dtypes[_keys(floats)]
            return nw.from_native(part.to_native().astype(dtypes.to_dict())) if floats else part
        if gapped := np.array(keys)[np.isnan(values).any(axis=0)].tolist():
            part = part.with_columns(nw.col(gapped).fill_nan(None))
        return part.with_columns(nw.col(sorted(singles)).cast(nw.Float32)) if singles else part


def new_frame(backend: Any, columns: dict[str, Any]) -> Any:
    """A native frame from arrays or Narwhals series."""
    if backend != "pyarrow" and all(isinstance(each, np.ndarray) and len(each) for each in columns.values()):
        # Through Narwhals, one user's list would take several times as long to wrap as to find.
        plain = {name: each.tolist() if each.dtype == object else each for name, each in columns.items()}
        return import_module(backend).DataFrame(plain)

    def series(name: str, values: Any) -> Any:
        if not isinstance(values, np.ndarray):
            return nw.maybe_reset_index(values)
        if values.dtype != object:
            return nw.new_series(name, values, backend=backend)
        return nw.new_series(name, values.tolist(), None if len(values) else nw.String, backend=backend)

    # Not `from_dict`, which drops a pandas column's time zone.
    parts = [series(name, values).alias(name).to_frame() for name, values in columns.items()]
    return nw.concat(parts, how="horizontal").to_native()


def without_sparse_columns(frame: Any) -> Any:
    """A wide frame is a dense table, and Narwhals does not know pandas' sparse type."""
    sparse = [place for place, dtype in enumerate(frame.dtypes) if hasattr(dtype, "fill_value")]
    if not sparse:
        return frame
    require_memory(
        16 * len(frame) * len(sparse), "a table of these sparse columns", "pass frame.sparse.to_coo()"
    )
    dense = frame.copy(deep=False)
    for place in sparse:
        dense.isetitem(place, frame.iloc[:, place].sparse.to_dense())
    return dense


def _keys(positions: Sequence[int]) -> list[str]:
    return [str(position) for position in positions]
