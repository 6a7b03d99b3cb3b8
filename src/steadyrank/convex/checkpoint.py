"""The latest factors of a long run, kept so that it can go on after a kill or the loss of a worker.

A file is a NumPy .npz archive: `format`, `identity` (a digest of the problem), and `left_K`, `values_K`
and `right_K` for each stage K of a path. The left factor belongs to the matrix's longer side.
"""

import os
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from steadyrank.convex.spectral import Factors
from steadyrank.core.atomic import atomic_path
from steadyrank.core.errors import InputError
from steadyrank.core.team import current_team

INTERVAL = 20.0
"""The least seconds between saves."""
_WORK_PER_SAVE = 20  # slow saves are spaced out, to take at most a twentieth of the time
_FORMAT = "steadyrank checkpoint 1"


class Checkpoint:
    """Holds the stages in memory, and in the file at `path` if there is one."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = None if path is None else Path(path)
        self.identity, self.stages = "", dict[int, Factors]()
        self.interval, self.stage, self.last_stage, self.claimed = INTERVAL, -1, 0, False
        if self.path is not None and self.path.exists():
            self._read(self.path)
        elif self.path is not None:
            self.write()  # a path that cannot be written should fail now, not after the first interval

    def claim(self, identify: Callable[[], str]) -> None:
        """Say which problem this run solves. The first claim stands."""
        if self.path is not None and not self.claimed:
            identity = identify()
            require_same_problem(self.path, self.identity, identity)
            self.identity, self.claimed = identity, True

    def next_stage(self) -> Factors | None:
        """Begin a solve, and return what was saved of it."""
        self.stage, self.due = self.stage + 1, time.monotonic() + self.interval
        return self.stages.get(self.stage)

    def offer(self, factors: Callable[[], Factors]) -> None:
        """Save if it is time. The members' clocks differ, so they vote."""
        started = time.monotonic()
        if current_team().largest(float(started >= self.due)):
            self.keep(self.stage, factors())
            now = time.monotonic()
            self.due = now + (max(self.interval, _WORK_PER_SAVE * (now - started)) if self.interval else 0)

    def finish(self, factors: Factors) -> None:
        if self.path is not None or self.stage < self.last_stage:
            self.keep(self.stage, factors)

    def keep(self, stage: int, factors: Factors) -> None:
        self.stages[stage] = factors
        self.write()

    def write(self) -> None:
        if self.path is None:
            return
        arrays = {
            f"{name}_{stage}": array
            for stage, factors in self.stages.items()
            for name, array in factors._asdict().items()
        }
        write_archive(self.path, _FORMAT, {"identity": self.identity} | arrays)

    def _read(self, path: Path) -> None:
        arrays = read_archive(path, _FORMAT)
        self.identity = str(arrays["identity"])
        for stage in (name.removeprefix("left_") for name in arrays if name.startswith("left_")):
            self.stages[int(stage)] = Factors(*(arrays[f"{name}_{stage}"] for name in Factors._fields))


def write_archive(path: Path, form: str, arrays: dict[str, Any]) -> None:
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        np.savez(file, format=form, **arrays)


def read_archive(path: Path, form: str) -> dict[str, Any]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            found = str(archive["format"])
            if found == form:
                return {name: archive[name] for name in {"identity", *archive} - {"format"}}
    except (zipfile.BadZipFile, KeyError, ValueError, EOFError):
        raise InputError(f"{path} is not a checkpoint, or is damaged; give another path") from None
    raise InputError(f"{path} has the format {found!r}, which this call cannot read; give another path")


def require_same_problem(path: Path, saved: str, identity: str) -> None:
    if saved not in ("", identity):
        raise InputError(
            f"the checkpoint {path} is of another problem: the data, the model or its "
            "parameters differ; delete it or give another path"
        )


CheckpointPath = str | os.PathLike[str] | Checkpoint | None


def as_checkpoint(checkpoint: CheckpointPath) -> Checkpoint | None:
    return checkpoint if checkpoint is None or isinstance(checkpoint, Checkpoint) else Checkpoint(checkpoint)
