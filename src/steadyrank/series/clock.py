"""From the rows' times to their places on an even grid of steps."""

import re
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.errors import InputError, option
from steadyrank.core.sets import distinct

DAY = 86_400.0
_UNITS = {"s": 1.0, "min": 60.0, "h": 3600.0, "d": DAY, "w": 7 * DAY}
_ROUND_STEPS = np.array(
    [1, 2, 5, 10, 15, 20, 30, 60, 120, 300, 600, 900, 1200, 1800, 3600, 7200, 10_800, 21_600, 43_200, DAY]
)
_LONGEST_PAUSE = 400  # steps; a longer pause is no more informative
_MOST_EMPTY = 4  # steps for each row


@dataclass(frozen=True, eq=False)
class Clock:
    """`times` are seconds if `dated`, else plain numbers; NaN where a row has none.

    Cycles follow the local time, which is `offsets` ahead, if those are given.
    """

    name: str
    times: NDArray
    offsets: NDArray
    dated: bool
    step: float

    @classmethod
    def of(cls, name: str, times: NDArray, dated: bool, offsets: NDArray | None = None) -> "Clock":
        """The step is the usual distance between two times, or the round duration next to it."""
        distances = np.diff(distinct(times[~np.isnan(times)]))
        step = float(np.quantile(distances, 0.5, method="lower")) if len(distances) else 1.0
        nearest = _ROUND_STEPS[np.abs(np.log(_ROUND_STEPS / step)).argmin()]
        step = float(nearest) if dated and abs(nearest / step - 1) < 0.1 else step
        return cls(name, times, np.empty(0) if offsets is None else offsets, dated, step)

    @cached_property
    def rows(self) -> NDArray:
        """Those with a time, in its order."""
        return np.argsort(self.times, kind="stable")[: np.count_nonzero(~np.isnan(self.times))]

    @cached_property
    def places(self) -> NDArray:
        """Of `rows` on the grid. Rows of one step share a place, and long pauses are shortened."""
        distances = np.diff(self._counted)
        for longest in _LONGEST_PAUSE, 20, _MOST_EMPTY:
            if (places := np.append(0, np.cumsum(np.minimum(distances, longest))))[-1] <= _MOST_EMPTY * len(
                places
            ):
                break
        return places

    @cached_property
    def ticks(self) -> NDArray:
        """For each place, the local time in whole steps, which gives its phase in any cycle."""
        local = self._counted + (
            np.round(self.offsets[self.rows] / self.step).astype(int) if self.offsets.size else 0
        )
        before = np.searchsorted(self.places, every := np.arange(self.places[-1] + 1), "right") - 1
        return local[before] + every - self.places[before]

    @property
    def shared(self) -> float:
        """The share of the rows that have the very time of an earlier one."""
        return float(np.mean(np.diff(self.times[self.rows], prepend=-np.inf) == 0))

    @cached_property
    def _counted(self) -> NDArray:
        times = self.times[self.rows]
        if self.dated and self.step > 27 * DAY:  # months and years are uneven
            return np.append(0, np.cumsum(np.round(np.diff(times) / self.step))).astype(int)
        # Counted from the usual phase, so that jitter does not move a row to the next step.
        phase = np.angle(np.exp(2j * np.pi * (times[:10_000] / self.step % 1)).sum()) / (2 * np.pi)
        return np.round(times / self.step - phase).astype(int)

    @property
    def step_in_words(self) -> str:
        unit = max(
            (unit for unit in _UNITS if self.dated and _UNITS[unit] <= self.step),
            key=_UNITS.__getitem__,
            default="s" * self.dated,
        )
        return f"{self.step / _UNITS.get(unit, 1):.3g} {unit}".strip()


def as_steps(length: Any, clock: Clock, name: str) -> float:
    """A number of steps as it is; a duration, or text such as "6h", in the clock's steps."""
    match = (
        re.fullmatch(rf"\s*(\d+\.?\d*)\s*({'|'.join(_UNITS)})?\s*", length.lower())
        if isinstance(length, str)
        else None
    )
    if match and not match[2]:
        return float(match[1])
    if isinstance(length, Real) and not isinstance(length, np.timedelta64) and np.isfinite(float(length)):
        return float(length)
    if not (match or isinstance(length, timedelta | np.timedelta64)):
        raise InputError(
            f"{option(name)} must be a number of steps or a duration, such as '6h', not {length!r}"
        )
    if not clock.dated:
        raise InputError(f"{option(name)} must be a number of steps, since {clock.name} holds no dates")
    seconds = float(match[1]) * _UNITS[match[2]] if match else np.timedelta64(length) / np.timedelta64(1, "s")
    return float(seconds / clock.step)
