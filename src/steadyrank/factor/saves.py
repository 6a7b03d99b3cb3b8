"""What a checkpoint of `fit` holds: the state between two stages."""

from hashlib import sha256
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.checkpoint import Arrays, Checkpoint, CheckpointFormat
from steadyrank.core.hashing import scrambled
from steadyrank.core.observations import Observations
from steadyrank.core.team import current_team
from steadyrank.factor.estimate.packing import Mixture, Tails
from steadyrank.factor.state import State

FORMAT = CheckpointFormat(
    "steadyrank fit checkpoint",
    1,
    local=("layout", "trust", "hint_weights", "row_means", "row_shifts", "row_tallies"),
)
_ARRAYS = ("means", "covariances", "col_shifts", "noise", "col_doubt", "evidence")
_NUMBERS = ("score_factor", "col_features_used", "clean_count", "sweeps")
_PIECE = 1 << 20


def identity(observations: Observations, *settings: Any) -> str:
    """A digest of the problem. Neither the order of the observations nor the team matters."""
    team, checksum = current_team(), np.zeros(1, np.int64)
    for start in range(0, len(observations), _PIECE):
        part = slice(start, start + _PIECE)
        cells = (observations.rows[part].astype(np.int64) + team.offset << 32) + observations.cols[part]
        checksum += scrambled(scrambled(cells) ^ observations.values[part].astype(float).view(np.int64)).sum()
    facts = team.total(checksum)[0], team.total(observations.shape[0]), observations.shape[1], *settings
    return sha256(" ".join(map(str, facts)).encode()).hexdigest()


def snapshot(state: State) -> Arrays:
    """On a cluster it leaves out the rows, which follow from the columns, and so stays small."""
    arrays = {name: getattr(state, name) for name in _ARRAYS + _NUMBERS} | {"tails": np.array(state.tails)}
    arrays |= {f"mixture_{name}": part for name, part in state.mixture._asdict().items()}
    side = state.side
    if not side.block.team.remote:
        arrays |= {"layout": _layout(state), "trust": side.cells.trust, "hint_weights": state.hint_weights}
        arrays |= {"row_means": side.means, "row_shifts": side.shifts, "row_tallies": np.array(side.rows[2:])}
    return arrays


def restore(state: State, saved: Checkpoint) -> bool:
    """Put a fresh state where a snapshot was taken. False if its rows had to be worked out anew."""
    side, (height, width) = state.side, state.side.block.shape
    state.evidence = saved.array("evidence", None)
    size = len(state.evidence) + 2
    state.means, state.col_shifts = saved.array("means", width, size), saved.array("col_shifts", width, size)
    state.covariances = saved.array("covariances", width, size, size)
    state.noise, state.col_doubt = saved.array("noise", width), saved.array("col_doubt", width)
    for name in _NUMBERS:
        setattr(state, name, saved.array(name, kind=np.number).item())
    state.tails = Tails(*saved.array("tails", len(Tails._fields)).tolist())
    weights = saved.array("mixture_weights", None)
    state.mixture = Mixture(
        weights,
        saved.array("mixture_means", len(weights), size),
        saved.array("mixture_covariances", len(weights), size, size),
    )
    if "layout" in saved.arrays and saved.array("layout", kind=np.integer) == _layout(state):
        state.hint_weights = saved.array("hint_weights", len(state.hint_weights), size)
        side.cells.trust[:] = saved.array("trust", len(side.cells.trust), kind=np.number)
        means = saved.array("row_means", height, size)
        side.place(means, saved.array("row_shifts", height, size), means.dtype)
        tallies = side.rows[2:]
        for tally, values in zip(tallies, saved.array("row_tallies", len(tallies), height), strict=True):
            tally[:] = values
        return True
    state.hint_weights = np.zeros((len(state.hint_weights), size))
    shifts = np.zeros((height, size))
    side.place(shifts + (np.arange(size) == size - 1), shifts, state.covariances.dtype)
    side.fit_afresh(state.columns(), state.prior(), np.empty((0, 2)))
    return False


def _layout(state: State) -> int:
    """A checksum of the cells in their stored order, to which the saved trust belongs."""
    cells: tuple[NDArray, ...] = state.side.cells[:3]
    return sum(crc32(array.data) for array in cells)
