"""The names of a matrix's rows or columns, and the way from a name to a position."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import repeat
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.errors import InputError, InputTypeError
from steadyrank.core.observations import as_indices

UNSEEN = -1


@dataclass(frozen=True, eq=False)
class Labels:
    """`size` labels. Without `names` they are the positions themselves.

    With a `zone`, `names` holds times in UTC, which become objects only when they are asked for.
    """

    size: int
    names: NDArray | None = None
    zone: str | None = None

    @classmethod
    def of(cls, names: Any) -> "Labels":
        array = as_label_array(names)
        return cls(len(array), array)

    def __len__(self) -> int:
        return self.size

    @cached_property
    def values(self) -> NDArray:
        return self.take(np.arange(self.size)) if self.names is None or self.zone else self.names

    def take(self, positions: NDArray) -> NDArray:
        if self.names is None:
            return positions
        if self.zone is None:
            return self.names[positions]
        times, zone = self.names[positions].astype("datetime64[us]").tolist(), ZoneInfo(self.zone)
        return np.fromiter((time.replace(tzinfo=UTC).astimezone(zone) for time in times), object, len(times))

    def name(self, position: Any) -> Any:
        """One label, as a plain value."""
        label = self.take(np.array([position]))
        return str(label[0]) if label.dtype.kind == "M" or self.zone else label.item()

    def asked(self, labels: Any) -> NDArray:
        """What a caller passed as an array of labels; one label gives an array of no dimensions."""
        if self.names is None:
            return np.asarray(labels)
        one_tuple = isinstance(labels, tuple) and isinstance(self.names[0], tuple)
        if one_tuple or isinstance(labels, str | bytes) or not isinstance(labels, Iterable):
            return as_label_array([labels]).reshape(())
        return as_label_array(labels)

    def find(self, labels: Any, what: str) -> NDArray[np.integer]:
        """The position of each label, or UNSEEN. `what` names the argument in errors."""
        if self.names is None:
            return as_indices(labels, self.size, what)
        if text := _distinct_text(labels):
            return self.find(text[0], what)[text[1]]
        asked = self.asked(labels)
        flat = asked.ravel()
        if self.zone:
            flat = np.array([_in_utc(time, self.zone, what) for time in flat.tolist()], "datetime64[us]")
        elif self.names.dtype.kind == "M" and flat.dtype.kind in "OU":
            with suppress(ValueError, TypeError):
                flat = flat.astype("datetime64[ns]" if self.names.dtype == "datetime64[ns]" else "datetime64")
        if flat.dtype.kind == self.names.dtype.kind != "O":
            order, ordered = self._sorted
            at = np.minimum(np.searchsorted(ordered, flat), self.size - 1)
            found = np.where(ordered[at] == flat, order[at], UNSEEN)
        else:
            found = np.fromiter(map(self._positions.get, flat.tolist(), repeat(UNSEEN)), np.int64, len(flat))
            self._refuse_other_type(flat[found == UNSEEN], what)
        if len(self._repeated) and (repeated := np.isin(found, self._repeated)).any():
            label = self.name(found[repeated.argmax()])
            raise InputError(f"{what} holds {label!r}, which the data uses more than once")
        return found.reshape(asked.shape)

    @cached_property
    def _sorted(self) -> tuple[NDArray, NDArray]:
        assert self.names is not None
        order = np.argsort(self.names)
        return order, self.names[order]

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return dict(zip(self.values.tolist(), range(self.size), strict=True))

    @cached_property
    def _repeated(self) -> NDArray:
        distinct, codes = encode(self.values if self.names is None else self.names)
        return np.flatnonzero(np.bincount(codes, minlength=len(distinct))[codes] > 1)

    @cached_property
    def _by_text(self) -> dict[str, Any]:
        return {str(label): label for label in self._positions}

    def _refuse_other_type(self, unseen: NDArray, what: str) -> None:
        for label in unseen.tolist():
            text = str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)
            if text in self._by_text:
                twin = self._by_text[text]
                raise InputError(
                    f"{what} holds {label!r} ({type(label).__name__}), which is unknown, but {twin!r} "
                    f"({type(twin).__name__}) is known; pass labels of the type that was fitted"
                )


def _in_utc(time: Any, zone: str, what: str) -> datetime:
    """A time without a zone is taken to be in the data's."""
    time = datetime.fromisoformat(time) if isinstance(time, str) else time
    if not isinstance(time, datetime):
        raise InputTypeError(f"{what} must hold times, as the data's labels do, not {time!r}")
    return time.replace(tzinfo=time.tzinfo or ZoneInfo(zone)).astimezone(UTC).replace(tzinfo=None)


def as_label_array(labels: Any) -> NDArray:
    """Numbers and zoneless dates as a typed array, anything else as objects. No id passes through a float."""
    if text := _distinct_text(labels):
        return text[0][text[1]]
    if (dtype := getattr(labels, "dtype", getattr(labels, "type", None))) is not None:
        array = np.asarray(labels)
        zoned = getattr(dtype, "time_zone", None) or getattr(dtype, "tz", None)
        # Whole numbers with nulls among them come out of a frame library as floats.
        if array.dtype.kind in "iufM" and not zoned and not np.isnan(array).any():
            return array
        if array.dtype.kind in "OU" and not zoned:
            return array.astype(object, copy=False)
        labels = labels.to_pylist() if hasattr(labels, "to_pylist") else list(labels)
    array = np.fromiter(labels, object)
    if len(array) and isinstance(array[0], int | np.integer) and set(map(type, array)) <= {int, np.int64}:
        with suppress(OverflowError):
            return array.astype(np.int64)
    return array


def _distinct_text(labels: Any) -> tuple[NDArray, NDArray] | None:
    """A Polars text column as its distinct values and their codes: making an object for each line is slow."""
    polars = sys.modules.get("polars")
    if (
        not (polars and isinstance(labels, polars.Series))
        or labels.dtype != polars.String
        or labels.null_count()
    ):
        return None
    distinct = labels.unique(maintain_order=True)
    return distinct.to_numpy(), labels.cast(polars.Enum(distinct)).to_physical().to_numpy()


def encode(ids: Any) -> tuple[Labels, NDArray[np.integer]]:
    """The distinct ids, sorted if they can be, and the position of each id among them."""
    if text := _distinct_text(ids):
        labels, places = encode(text[0])
        return labels, places[text[1]]
    ids = ids if isinstance(ids, np.ndarray) else as_label_array(ids)
    if ids.dtype.kind in "iu" and int(ids.max()) - int(ids.min()) <= len(ids):
        steps = np.subtract(ids, ids.min(), dtype=np.uint64 if ids.dtype.kind == "u" else np.int64)
        present = np.bincount(steps.view(np.int64)) > 0
        names = np.flatnonzero(present).astype(ids.dtype) + ids.min()
        return Labels(len(names), names), (np.cumsum(present, dtype=np.int32) - 1)[steps]
    if ids.dtype.kind != "O":
        names, codes = np.unique(ids, return_inverse=True)
        return Labels(len(names), names), codes
    listed = ids.tolist()
    distinct = list(dict.fromkeys(listed))
    with suppress(TypeError):
        distinct = sorted(distinct)
    positions = dict(zip(distinct, range(len(distinct)), strict=True))
    return Labels.of(distinct), np.fromiter(map(positions.__getitem__, listed), np.int32, len(listed))
