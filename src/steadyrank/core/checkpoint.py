"""The named arrays from which a long run goes on after a kill or the loss of a worker.

A file is a NumPy .npz archive: `format` (a name and a version), `identity` (a digest of the problem),
and the arrays of the level that wrote it.
"""

import copy
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.atomic import atomic_path
from steadyrank.core.errors import InputError

Arrays = dict[str, Any]


class CheckpointFormat(NamedTuple):
    name: str
    version: int
    """The one that is written. Every earlier one is read."""
    by_row: tuple[str, ...] = ()
    """Prefixes of the arrays that a cluster splits by row. Its members all have the others alike."""
    local: tuple[str, ...] = ()
    """The arrays that serve only a later run on one machine: they go to the file, and to no worker."""


class Save(NamedTuple):
    identity: str
    arrays: Arrays
    keep_others: bool


class Checkpoint:
    """Holds the latest save in memory, and in the file at `path` if there is one."""

    def __init__(self, form: CheckpointFormat, path: str | os.PathLike[str] | None = None) -> None:
        self.form, self.path = form, None if path is None else Path(path)
        self.identity, self.arrays = "", Arrays()
        self.version = form.version
        """Of `arrays`. The level reads them accordingly."""
        self.relay: Callable[[Save], None] | None = None
        """On a worker: what takes the saves to the client."""
        if self.path is not None and self.path.exists():
            self._read(self.path)
        else:
            self.save({})  # a path that cannot be written should fail now, not after the first stage

    def claim(self, identity: str) -> None:
        """Say which problem this run solves. A file of another problem is refused, and left as it is."""
        if self.identity not in ("", identity):
            if self.path is not None:
                raise InputError(
                    f"the checkpoint {self.path} is of another problem: the data, the model or its "
                    "parameters differ; delete it or give another path"
                )
            self.arrays = {}
        self.identity = identity

    def array(self, name: str, *shape: int | None, kind: Any = np.floating) -> NDArray:
        """A copy of a saved array, which must be of this kind and shape. None stands for any length."""
        if name not in self.arrays:
            raise self.damaged(f"it has no {name!r}")
        array = np.array(self.arrays[name])
        fits = array.ndim == len(shape) and all(
            wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
        )
        if not (fits and np.issubdtype(array.dtype, kind)):
            raise self.damaged(f"its {name!r} has the wrong shape or type")
        return array

    def damaged(self, cause: str) -> InputError:
        return InputError(f"the checkpoint {self.path} is damaged: {cause}; delete it or give another path")

    def save(self, arrays: Arrays, *, keep_others: bool = False) -> None:
        if self.relay is not None:
            return self.relay(Save(self.identity, arrays, keep_others))
        arrays = self.arrays | arrays if keep_others else arrays
        # Only a cluster goes back to a save within a call, so one machine spares the memory.
        self.arrays = arrays if arrays.keys().isdisjoint(self.form.local) else {}
        self.version = self.form.version
        if self.path is not None:
            with atomic_path(self.path) as temporary, temporary.open("wb") as file:
                np.savez(file, format=f"{self.form.name} {self.version}", identity=self.identity, **arrays)

    def of_rows(self, rows: slice) -> "Checkpoint":
        """A copy for the member of a cluster that holds these rows."""
        member = copy.copy(self)
        member.arrays = {
            name: np.atleast_1d(array)[rows] if name.startswith(self.form.by_row) else array
            for name, array in self.arrays.items()
            if name not in self.form.local
        }
        return member

    def _read(self, path: Path) -> None:
        versions = {f"{self.form.name} {version}": version for version in range(1, self.form.version + 1)}
        with path.open("rb") as file:
            try:
                with np.lib.npyio.NpzFile(file) as archive:
                    if (found := str(archive["format"])) in versions:
                        self.version, self.identity = versions[found], str(archive["identity"])
                        self.arrays = {name: archive[name] for name in {*archive} - {"format", "identity"}}
                        return
            except MemoryError:
                raise
            except Exception:  # zipfile and NumPy have many errors for bytes that make no sense
                raise InputError(f"{path} is not a checkpoint, or is damaged; give another path") from None
        raise InputError(f"{path} has the format {found!r}, which this call cannot read; give another path")
