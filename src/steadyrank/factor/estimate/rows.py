"""The rows' side of the model: what is held for a block of rows, and a pass over them.

Vectors are laid out as in `kernels.posterior`.
"""

from collections.abc import Iterator
from itertools import pairwise, starmap

import numpy as np
from numpy.typing import DTypeLike, NDArray

from steadyrank.backends.cpu.kernels import trust
from steadyrank.backends.cpu.kernels.lanes import LANES, aligned_empty, aligned_zeros, padded
from steadyrank.backends.cpu.kernels.posterior import solve_rows
from steadyrank.backends.cpu.kernels.records import Cells, Columns, Prior, Rows, Sums
from steadyrank.backends.cpu.sparse import SparseBlock
from steadyrank.backends.cpu.threads import parallel_map, ranges
from steadyrank.core.devices import Device
from steadyrank.core.observations import Observations
from steadyrank.factor.estimate.packing import no_sums, scratch

TRUSTED = 0.05  # a cell with less trust counts as a gap
_SOFT_ROUNDS, _ROUNDS = 2, 8
_RANGE = 1 << 22  # observations
_FARTHEST = 1e15  # squares stay finite in float32
_LARGE = 20_000_000  # observations from which values are stored in float32


def standard_block(
    observations: Observations, centres: NDArray, units: NDArray, largest: float = 0
) -> SparseBlock:
    """The observations in column units. Blocks of one team take the precision of the `largest` among them."""
    values = np.empty(
        len(observations), np.float32 if max(len(observations), largest) >= _LARGE else np.float64
    )
    for start in range(0, len(values), 1 << 20):
        part = slice(start, start + (1 << 20))
        cols = observations.cols[part]
        with np.errstate(over="ignore"):
            values[part] = np.clip(
                (observations.values[part] - centres[cols]) / units[cols], -_FARTHEST, _FARTHEST
            )
    return SparseBlock(
        Observations(observations.rows, observations.cols, values, observations.shape), values.dtype
    )


def row_ranges(observations: Observations) -> Iterator[tuple[slice, slice, Observations]]:
    """Runs of whole rows: their range, their places, and their observations with rows counted from 0.

    Observations that are not in the order of their rows stay in one run.
    """
    rows, edges = observations.rows, np.array([0, len(observations)])
    if len(rows) > _RANGE and np.all(rows[:-1] <= rows[1:]):
        edges = np.append(np.searchsorted(rows, rows[::_RANGE]), len(rows))
    for places in starmap(slice, pairwise(np.unique(edges))):
        first, last = int(rows[places].min()), int(rows[places].max()) + 1
        shape = last - first, observations.shape[1]
        part = Observations(
            rows[places] - first, observations.cols[places], observations.values[places], shape
        )
        yield slice(first, last), places, part


def room_for_last_pass(count: int) -> NDArray:
    """For each observation's residual and variance; empty where memory matters more than a later pass."""
    return np.empty((count if count < _LARGE else 0, 2))


class RowSide:
    """Everything with one entry per row or per observation of a block. With a `device`, passes run on it."""

    def __init__(self, block: SparseBlock, rank: int, dtype: DTypeLike, device: Device = None) -> None:
        height = block.shape[0]
        self.block, shifts = block, np.zeros((height, rank + 2), dtype)
        means = shifts + (np.arange(rank + 2) > rank)
        self.cells = Cells(block.indptr, block.cols, block.values, np.ones(len(block.values), np.float32))
        self.rows = Rows(means, shifts, np.ones(height), np.zeros(height), np.zeros(height))
        self.place(means, shifts, dtype)
        self.lengths = np.diff(block.indptr)
        self.batched = [self._longest_first(*share) for share in block.shares]
        self.on_device = None
        if device is not None:
            from steadyrank.backends.torch.posterior import DevicePasses

            self.on_device = DevicePasses(self.cells, device)

    def place(self, means: NDArray, shifts: NDArray, dtype: DTypeLike) -> None:
        self.size = means.shape[1]
        self.rows = self.rows._replace(means=padded(means, dtype), shifts=padded(shifts, dtype))

    def transform(self, matrix: NDArray, dtype: DTypeLike, shifted: bool) -> None:
        """Multiply the means by `matrix`, and the shifts too unless they are all zero."""
        mix, height = padded(matrix, dtype), len(self.lengths)

        def times_mix(rows: NDArray) -> NDArray:
            out = aligned_empty((height, mix.shape[1]), dtype)
            spans = list(starmap(slice, ranges(height, 3 * mix.shape[1])))
            parallel_map(lambda span: np.matmul(rows[span], mix, out=out[span]), spans)
            return out

        means, shifts = times_mix(self.means), self.rows.shifts
        if shifted:
            shifts = times_mix(self.shifts)
        elif (shifts.shape, shifts.dtype) != (means.shape, means.dtype):
            shifts = aligned_zeros(means.shape, dtype)
        self.size, self.rows = matrix.shape[1], self.rows._replace(means=means, shifts=shifts)

    @property
    def means(self) -> NDArray:
        return self.rows.means[:, : self.size]

    @property
    def shifts(self) -> NDArray:
        return self.rows.shifts[:, : self.size]

    def patterns(self) -> NDArray:
        """For each row, the columns with a trusted cell, as packed bits."""
        seen, trusted = np.zeros(self.block.shape, bool), self.cells.trust > TRUSTED
        seen[self.block.row_of_each()[trusted], self.block.cols[trusted]] = True
        return np.packbits(seen, axis=1)

    def soften(self, columns: Columns) -> None:
        if self.on_device:
            self.on_device.soften(self.cells, self.rows, columns)
            return
        parallel_map(lambda share: trust.soften(*share, self.cells, self.rows, columns), self.block.shares)

    def learn(self, columns: Columns, prior: Prior) -> Sums:
        """Update each row once, and return the sums over all blocks that the columns and priors need."""
        shares = self._pass(columns, prior, 1, len(columns.means), None)
        for other in shares[1:]:
            for mine, theirs in zip(shares[0], other, strict=True):
                mine += theirs
        return Sums(*map(self.block.total, shares[0]))

    def settle(self, columns: Columns, prior: Prior, rounds: int, out: NDArray | None = None) -> None:
        """Update each row until the trust in its cells is steady, or `rounds` times."""
        self._pass(columns, prior, rounds, 0, out)

    def fit_afresh(self, columns: Columns, prior: Prior, out: NDArray) -> None:
        """Approach each row with soft weights first, so that its outliers cannot capture it."""
        for _ in range(_SOFT_ROUNDS):
            self.soften(columns)
            self.settle(columns, prior, 0)
        self.soften(columns)
        self.settle(columns, prior, _ROUNDS, out)

    def judge(self, columns: Columns, prior: Prior) -> NDArray:
        """For fitted rows, each cell's residual without that cell, and its predictive variance."""
        out = np.empty((len(self.block.values), 2))
        parallel_map(
            lambda share: trust.resume(*share, self.cells, self.rows, columns, prior), self.block.shares
        )
        self.settle(columns, prior, _ROUNDS, out)
        return self.in_given_order(out)

    def in_given_order(self, cells: NDArray) -> NDArray:
        """Entries for the stored observations, or for none, in the order of the input."""
        order = self.block.order
        if not len(cells) or isinstance(order, slice):
            return cells
        out = np.empty_like(cells)
        out[order] = cells
        return out

    def _longest_first(self, first: int, last: int) -> NDArray:
        """The rows with observations. A batch lasts as long as its longest row, so like goes with like."""
        lengths = self.lengths[first:last]
        return first + np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]

    def _pass(
        self, columns: Columns, prior: Prior, rounds: int, width: int, out: NDArray | None
    ) -> list[Sums]:
        results = np.empty((0, 2)) if out is None else out
        if self.on_device:
            sums = no_sums(width, columns, prior)
            self.on_device.solve(self.cells, self.rows, columns, prior, rounds, sums, results)
            return [sums]

        def run(batched: NDArray) -> Sums:
            longest = int(self.lengths[batched[:LANES]].sum())
            sums, room = no_sums(width, columns, prior), scratch(columns, prior, longest)
            work = self.lengths.mean() * columns.moments.shape[1] + prior.precisions.size * self.size
            step = LANES * max(int(1e8 / work), 1)
            for first in range(0, len(batched), step):  # in short calls, so that Ctrl-C is heard
                chosen = batched[first : first + step].copy()
                for _ in range(max(rounds, 1)):
                    arguments = self.cells, self.rows, columns, prior, rounds > 0, room, sums, results
                    if not len(chosen := chosen[: solve_rows(chosen, *arguments)]):
                        break
            return sums

        return parallel_map(run, self.batched)
