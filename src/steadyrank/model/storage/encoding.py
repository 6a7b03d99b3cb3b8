"""Nested values as JSON, with their arrays set aside. Only the types listed here can come back."""

import datetime as dt
import sys
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.errors import InputTypeError

_PLAIN = (str, int, float, bool, type(None))


def encode(value: Any, arrays: dict[str, NDArray]) -> Any:
    """Anything but a plain value or a list becomes `{tag: content}`. Typed arrays are added to `arrays`."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, list):
        return [encode(item, arrays) for item in value]
    if isinstance(value, np.ndarray) and value.dtype != object:
        arrays[name := f"array{len(arrays)}"] = value
        return {"array": name}
    if isinstance(value, np.number | np.bool_ | np.str_) and not isinstance(value, np.timedelta64):
        return encode(value.item(), arrays)
    tag, content = _tagged(value)
    return {tag: encode(content, arrays)}


def decode(value: Any, arrays: Any) -> Any:
    if isinstance(value, list):
        return [decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    return arrays[content] if tag == "array" else _READERS[tag](decode(content, arrays))


def _tagged(value: Any) -> tuple[str, Any]:
    if pd := sys.modules.get("pandas"):
        if value is pd.NA or value is pd.NaT:
            return "pandas_null", value is pd.NA
        if isinstance(value, pd.Timestamp):
            return "timestamp", [value.isoformat(), getattr(value.tzinfo, "key", None)]
        if isinstance(value, pd.Period):
            return "period", [value.ordinal, value.freqstr]
        if isinstance(value, pd.Interval):
            return "interval", [value.left, value.right, value.closed]
    match value:
        case dict():
            return "dict", [[key, item] for key, item in value.items()]
        case np.ndarray():
            return "objects", value.tolist()
        case tuple():
            return "tuple", list(value)
        case dt.datetime():
            return "datetime", [value.isoformat(), getattr(value.tzinfo, "key", None)]
        case dt.date():
            return "date", value.isoformat()
        case dt.time():
            return "time", value.isoformat()
        case dt.timedelta():
            return "timedelta", [value.days, value.seconds, value.microseconds]
        case Decimal():
            return "decimal", str(value)
        case UUID():
            return "uuid", str(value)
        case bytes():
            return "bytes", value.hex()
    raise InputTypeError(
        f"a model file cannot store {value!r}, of type {type(value).__name__}; convert it to text"
    )


def _zoned(moment: dt.datetime, zone: str | None) -> dt.datetime:
    return moment.astimezone(ZoneInfo(zone)) if zone else moment


def _pandas() -> Any:
    import pandas

    return pandas


_READERS: dict[str, Callable[[Any], Any]] = {
    "dict": dict,
    "objects": lambda items: np.fromiter(items, object, len(items)),
    "tuple": tuple,
    "datetime": lambda parts: _zoned(dt.datetime.fromisoformat(parts[0]), parts[1]),
    "date": dt.date.fromisoformat,
    "time": dt.time.fromisoformat,
    "timedelta": lambda parts: dt.timedelta(*parts),
    "decimal": Decimal,
    "uuid": UUID,
    "bytes": bytes.fromhex,
    "pandas_null": lambda is_na: _pandas().NA if is_na else _pandas().NaT,
    "timestamp": lambda parts: _zoned(_pandas().Timestamp(parts[0]), parts[1]),
    "period": lambda parts: _pandas().Period(ordinal=parts[0], freq=parts[1]),
    "interval": lambda parts: _pandas().Interval(*parts),
}
