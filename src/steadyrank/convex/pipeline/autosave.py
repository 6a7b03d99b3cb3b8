"""When an exact call saves its factors, and under which names.

The arrays are `left_K`, `values_K` and `right_K` for each stage K of a path. The left factor belongs to
the matrix's longer side.
"""

import os
import time
from collections.abc import Callable

from steadyrank.convex.factors import Factors
from steadyrank.core.checkpoint import Checkpoint, CheckpointFormat
from steadyrank.core.team import current_team

FORMAT = CheckpointFormat("steadyrank checkpoint", 1, by_row=("left_",))
INTERVAL = 20.0
"""The least seconds between saves."""
_WORK_PER_SAVE = 20  # slow saves are spaced out, to take at most a twentieth of the time


class Autosave:
    """Saves the solves of one call at intervals. Each solve is a stage."""

    def __init__(self, checkpoint: Checkpoint, interval: float) -> None:
        self.checkpoint, self.interval = checkpoint, interval
        self.stage, self.last_stage, self.claimed = -1, 0, False

    @classmethod
    def at(cls, path: str | os.PathLike[str] | None) -> "Autosave":
        return cls(Checkpoint(FORMAT, path), INTERVAL)

    def claim(self, identify: Callable[[], str]) -> None:
        """Say which problem this run solves. The first claim stands."""
        if self.checkpoint.path is not None and not self.claimed:
            self.checkpoint.claim(identify())
            self.claimed = True

    def next_stage(self, shape: tuple[int, int]) -> Factors | None:
        """Begin a solve on a block of this shape, and return what was saved of it."""
        self.stage, self.due = self.stage + 1, time.monotonic() + self.interval
        saved, (left, values, right) = self.checkpoint, self._names()
        if saved.arrays.keys().isdisjoint(self._names()):
            return None
        rank = len(singular_values := saved.array(values, None))
        return Factors(saved.array(left, shape[0], rank), singular_values, saved.array(right, shape[1], rank))

    def offer(self, factors: Callable[[], Factors]) -> None:
        """Save if it is time. The members' clocks differ, so they vote."""
        started = time.monotonic()
        if current_team().largest(float(started >= self.due)):
            self._save(factors())
            now = time.monotonic()
            self.due = now + (max(self.interval, _WORK_PER_SAVE * (now - started)) if self.interval else 0)

    def finish(self, factors: Factors) -> None:
        if self.checkpoint.path is not None or self.stage < self.last_stage:
            self._save(factors)

    def _save(self, factors: Factors) -> None:
        self.checkpoint.save(dict(zip(self._names(), factors, strict=True)), keep_others=True)

    def _names(self) -> list[str]:
        return [f"{name}_{self.stage}" for name in ("left", "values", "right")]


CheckpointPath = str | os.PathLike[str] | Autosave | None


def as_autosave(checkpoint: CheckpointPath) -> Autosave | None:
    if checkpoint is None or isinstance(checkpoint, Autosave):
        return checkpoint
    return Autosave.at(checkpoint)
