"""A fit's state between two stages, so that it can go on after a kill or the loss of a worker.

A file is a NumPy .npz archive: `format`, `identity` (a digest of the problem) and the arrays of `snapshot`.
"""

import os
from hashlib import sha256
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from steadyrank.convex.checkpoint import read_archive, require_same_problem, write_archive
from steadyrank.convex.layout import scrambled
from steadyrank.core.observations import Observations
from steadyrank.core.team import current_team
from steadyrank.factor.estimate.packing import Mixture, Tails
from steadyrank.factor.state import State

Arrays = dict[str, Any]
_FORMAT = "steadyrank fit checkpoint 1"
_ARRAYS = ("means", "covariances", "col_shifts", "noise", "col_doubt", "evidence")
_NUMBERS = ("score_factor", "col_features_used", "clean_count", "sweeps")
_PIECE = 1 << 20


class Saves:
    """Holds the latest save, in the file at `path` if there is one."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = None if path is None else Path(path)
        self.identity, self.latest = "", Arrays()
        if self.path is not None and self.path.exists():
            self.latest = read_archive(self.path, _FORMAT)
            self.identity = str(self.latest.pop("identity"))
        else:
            self.keep({})  # a path that cannot be written should fail now

    def claim(self, observations: Observations, *settings: Any) -> None:
        """Say which problem this is. Neither the order of the observations nor the team matters."""
        team, checksum = current_team(), np.zeros(1, np.int64)
        for start in range(0, len(observations), _PIECE):
            part = slice(start, start + _PIECE)
            cells = (observations.rows[part].astype(np.int64) + team.offset << 32) + observations.cols[part]
            checksum += scrambled(
                scrambled(cells) ^ observations.values[part].astype(float).view(np.int64)
            ).sum()
        facts = team.total(checksum)[0], team.total(observations.shape[0]), observations.shape[1], *settings
        identity = sha256(" ".join(map(str, facts)).encode()).hexdigest()
        if self.path is not None:
            require_same_problem(self.path, self.identity, identity)
        elif identity != self.identity:
            self.latest = {}
        self.identity = identity

    def keep(self, arrays: Arrays) -> None:
        self.latest = {} if "trust" in arrays else arrays  # only a cluster goes back to it within a call
        if self.path is not None:
            write_archive(self.path, _FORMAT, {"identity": self.identity} | arrays)


def snapshot(state: State) -> Arrays:
    """On a cluster it leaves out the rows, which follow from the columns, and so stays small."""
    arrays = {name: getattr(state, name) for name in _ARRAYS + _NUMBERS} | {"tails": np.array(state.tails)}
    arrays |= {f"mixture_{name}": part for name, part in state.mixture._asdict().items()}
    side = state.side
    if not side.block.team.remote:
        arrays |= {"layout": _layout(state), "trust": side.cells.trust, "hint_weights": state.hint_weights}
        arrays |= {"row_means": side.means, "row_shifts": side.shifts, "row_tallies": np.array(side.rows[2:])}
    return arrays


def restore(state: State, arrays: Arrays) -> bool:
    """Put a fresh state where a snapshot was taken. False if its rows had to be worked out anew."""
    for name in _ARRAYS:
        setattr(state, name, np.array(arrays[name]))
    for name in _NUMBERS:
        setattr(state, name, np.asarray(arrays[name]).item())
    state.tails = Tails(*arrays["tails"].tolist())
    state.mixture = Mixture(*(np.array(arrays[f"mixture_{name}"]) for name in Mixture._fields))
    side, size = state.side, state.rank + 2
    if not side.block.team.remote and arrays.get("layout") == _layout(state):
        state.hint_weights, side.cells.trust[:] = arrays["hint_weights"], arrays["trust"]
        side.place(arrays["row_means"], arrays["row_shifts"], arrays["row_means"].dtype)
        for tally, saved in zip(side.rows[2:], arrays["row_tallies"], strict=True):
            tally[:] = saved
        return True
    state.hint_weights = np.zeros((len(state.hint_weights), size))
    shifts = np.zeros((side.block.shape[0], size))
    side.place(shifts + (np.arange(size) == size - 1), shifts, state.covariances.dtype)
    side.fit_afresh(state.columns(), state.prior(), np.empty((0, 2)))
    return False


def _layout(state: State) -> int:
    """A checksum of the cells in their stored order, to which the saved trust belongs."""
    cells: tuple[NDArray, ...] = state.side.cells[:3]
    return sum(crc32(array.data) for array in cells)
