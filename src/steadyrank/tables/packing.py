"""A frame as arrays and plain values, and back, for a store that takes no pickle."""

import io
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from steadyrank.core.errors import InputTypeError
from steadyrank.tables.frame import Frame


def pack_frame(frame: Frame) -> dict[str, Any]:
    """Polars and Arrow tables become Arrow IPC. pandas may come without Arrow, so it goes by columns."""
    native, packed = frame.body.to_native(), {"backend": frame.backend, "names": frame.names}
    if frame.axes is not None:
        columns = {key: _pack_column(native[key]) for key in native}
        return packed | {"columns": columns, "axes": [_pack_index(axis) for axis in frame.axes]}
    if objects := [frame.names[position] for position, dtype in frame.dtypes.items() if dtype == nw.Object]:
        raise InputTypeError(f"column {objects[0]!r} holds Python objects, which a model file cannot store")
    stream = io.BytesIO()
    if frame.backend == "polars":
        native.write_ipc_stream(stream)
    else:
        import pyarrow.ipc

        with pyarrow.ipc.new_stream(stream, native.schema) as writer:
            writer.write_table(native)
    return packed | {"ipc": np.frombuffer(stream.getbuffer(), np.uint8)}


def unpack_frame(packed: dict[str, Any]) -> Frame:
    axes = None
    if packed["backend"] == "pandas":
        import pandas as pd

        axes = _unpack_index(packed["axes"][0]), _unpack_index(packed["axes"][1])
        columns = {key: _unpack_column(column) for key, column in packed["columns"].items()}
        native: Any = pd.DataFrame(columns, index=pd.RangeIndex(len(axes[0])))
    elif packed["backend"] == "polars":
        import polars as pl

        native = pl.read_ipc_stream(packed["ipc"].tobytes())
    else:
        import pyarrow.ipc

        native = pyarrow.ipc.open_stream(packed["ipc"].tobytes()).read_all()
        native.validate(full=True)
    return Frame(nw.from_native(native), packed["names"], axes)


def _pack_column(column: Any) -> dict[str, Any]:
    import pandas as pd

    dtype, array = column.dtype, column.array
    if isinstance(dtype, np.dtype):
        return {"values": column.to_numpy()}
    if isinstance(dtype, pd.CategoricalDtype):
        return {"codes": array.codes, "categories": _pack_index(array.categories), "ordered": array.ordered}
    try:
        pd.api.types.pandas_dtype(str(dtype))
    except (TypeError, NotImplementedError):
        raise InputTypeError(
            f"a model file cannot store a column of type {dtype}; convert or drop it"
        ) from None
    if isinstance(dtype, pd.DatetimeTZDtype):
        return {"utc": array.tz_convert(None).to_numpy(), "dtype": str(dtype)}
    codes, distinct = array.factorize()
    return {"codes": codes, "distinct": distinct.tolist(), "dtype": str(dtype)}


def _unpack_column(packed: dict[str, Any]) -> Any:
    import pandas as pd

    if "values" in packed:
        return pd.Series(packed["values"], dtype=packed["values"].dtype)
    if "categories" in packed:
        categories = _unpack_index(packed["categories"])
        return pd.Series(pd.Categorical.from_codes(packed["codes"], categories, packed["ordered"]))
    if "utc" in packed:
        return pd.Series(packed["utc"]).dt.tz_localize("UTC").astype(packed["dtype"])
    return pd.Series(pd.array(packed["distinct"], packed["dtype"]).take(packed["codes"], allow_fill=True))


def _pack_index(index: Any) -> dict[str, Any]:
    import pandas as pd

    if isinstance(index, pd.RangeIndex):
        return {"range": [index.start, index.stop, index.step], "names": [index.name]}
    levels = [_pack_column(index.get_level_values(level)) for level in range(index.nlevels)]
    frequency = index.freqstr if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex) else None
    multi = isinstance(index, pd.MultiIndex)
    return {"levels": levels, "names": list(index.names), "multi": multi, "frequency": frequency}


def _unpack_index(packed: dict[str, Any]) -> Any:
    import pandas as pd

    if "range" in packed:
        return pd.RangeIndex(*packed["range"], name=packed["names"][0])
    levels = [_unpack_column(level) for level in packed["levels"]]
    if packed["multi"]:
        return pd.MultiIndex.from_arrays(levels, names=packed["names"])
    index = pd.Index(levels[0], dtype=levels[0].dtype, name=packed["names"][0])
    try:
        return type(index)(index, freq=packed["frequency"]) if packed["frequency"] else index
    except ValueError:  # a custom calendar, which its name does not describe
        return index
