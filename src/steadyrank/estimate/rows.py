"""The rows' side of the model: what is held for a block of rows, and a pass over them.

Vectors are laid out as in `kernels.posterior`.
"""

from collections.abc import Iterator
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.special import betaln

from steadyrank.blocks.sparse import SparseBlock
from steadyrank.devices import Device
from steadyrank.kernels import posterior as kernels
from steadyrank.kernels.lanes import aligned_empty, padded_width
from steadyrank.kernels.records import Cells, Columns, Prior, Rows, Scratch, Sums
from steadyrank.kernels.threads import parallel_map
from steadyrank.observations import Observations

GAUSSIAN_DOF = 1000.0
TRUSTED = 0.05  # a cell with less trust counts as a gap
LEAST_NOISE = 1e-10  # a variance, in column units
SINGLE_NOISE = 1e-2  # above this noise variance, float32 arithmetic is enough for ratings
_LEAST_OUTLIER_SHARE = 1e-3  # so that a model of clean data still resists outliers in new rows
_SOFT_ROUNDS, _ROUNDS = 2, 8
_RANGE = 1 << 22  # observations
_FARTHEST = 1e15  # squares stay finite in float32
_LARGE = 20_000_000  # observations from which values are stored in float32


class Mixture(NamedTuple):
    """The prior over rows."""

    weights: NDArray
    means: NDArray
    covariances: NDArray

    def merged(self) -> "Mixture":
        """The one Gaussian with the same mean and covariance."""
        mean = self.weights @ self.means
        gaps = self.means - mean
        covariance = np.tensordot(self.weights, self.covariances, 1) + gaps.T * self.weights @ gaps
        return Mixture(np.ones(1), mean[None], covariance[None])


class Tails(NamedTuple):
    """Degrees of freedom of the rows' scales and of the cells' noise, and the share of gross outliers.

    With a `tolerance`, cells are weighed as if the noise were Gaussian, and are outliers only when far
    out for their predictive variance plus the tolerance. `dof` then describes the errors alone.
    """

    row_dof: float
    dof: float
    outlier_share: float
    tolerance: float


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


def padded(array: NDArray, dtype: DTypeLike) -> NDArray:
    """A copy whose last axis is filled up with zeros to whole lanes."""
    out = aligned_empty((*array.shape[:-1], padded_width(array.shape[-1])), dtype)
    out[..., : array.shape[-1]], out[..., array.shape[-1] :] = array, 0
    return out


def pack_columns(
    means: NDArray, covariances: NDArray, noise: NDArray, floors: NDArray, dtype: DTypeLike
) -> Columns:
    """`covariances` holds a matrix for each column, or just its diagonal."""
    width, size = means.shape
    moments = aligned_empty((width, padded_width(size * (size + 1) // 2)), dtype)
    moments[:], means, at = 0, padded(means, dtype), 0
    for a in range(size):
        np.multiply(means[:, a, None], means[:, : a + 1], out=moments[:, at : at + a + 1])
        if covariances.ndim == 3:
            moments[:, at : at + a + 1] += covariances[:, a, : a + 1]
        else:
            moments[:, at + a] += covariances[:, a]
        at += a + 1
    return Columns(means, moments, np.array(noise, float), np.array(floors, float))


def pack_prior(mixture: Mixture, tails: Tails, dtype: DTypeLike) -> Prior:
    free = mixture.covariances[:, :-1, :-1]
    precisions = np.zeros_like(mixture.covariances)
    precisions[:, :-1, :-1] = np.linalg.inv(free)
    log_weights = np.log(mixture.weights) - np.linalg.slogdet(free)[1] / 2
    dof = GAUSSIAN_DOF if tails.tolerance else float(tails.dof)
    share = max(tails.outlier_share, _LEAST_OUTLIER_SHARE)
    odds = share / (1 - share) * np.sqrt(dof) * np.exp(betaln(0.5, dof / 2))
    means, precisions = padded(mixture.means, dtype), padded(precisions, dtype)
    return Prior(
        log_weights, means, precisions, float(tails.row_dof), dof, float(odds), float(tails.tolerance)
    )


def _scratch(columns: Columns, prior: Prior) -> Scratch:
    def like(array: NDArray) -> NDArray:
        return padded(np.zeros_like(array), array.dtype)

    squares = like(prior.precisions), like(prior.precisions[0])
    lines = [columns.means[:1]] * 4 + [columns.moments[:1]] * 2
    return Scratch(*squares, np.zeros(len(prior.means)), np.arange(len(squares[1])), *map(like, lines))


def _no_sums(width: int, columns: Columns, prior: Prior) -> Sums:
    moments, targets = (
        aligned_empty((width, like.shape[1]), like.dtype) for like in (columns.moments, columns.means)
    )
    moments[:], targets[:] = 0, 0
    components = np.zeros((len(prior.means), 1 + moments.shape[1]))
    return Sums(moments, targets, np.zeros((width, 4)), components, np.zeros((kernels.BINS, 2)))


class RowSide:
    """Everything with one entry per row or per observation of a block. With a `device`, passes run on it."""

    def __init__(self, block: SparseBlock, rank: int, dtype: DTypeLike, device: Device = None) -> None:
        height = block.shape[0]
        self.block, shifts = block, np.zeros((height, rank + 2), dtype)
        means = shifts + (np.arange(rank + 2) > rank)
        self.cells = Cells(block.indptr, block.cols, block.values, np.ones(len(block.values), np.float32))
        self.rows = Rows(means, shifts, np.ones(height), np.zeros(height), np.zeros(height))
        self.place(means, shifts, dtype)
        self.on_device = None
        if device is not None:
            from steadyrank.gpu.posterior import DevicePasses

            self.on_device = DevicePasses(self.cells, device)

    def place(self, means: NDArray, shifts: NDArray, dtype: DTypeLike) -> None:
        self.size = means.shape[1]
        self.rows = self.rows._replace(means=padded(means, dtype), shifts=padded(shifts, dtype))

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
        parallel_map(lambda share: kernels.soften(*share, self.cells, self.rows, columns), self.block.shares)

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
            lambda share: kernels.resume(*share, self.cells, self.rows, columns, prior), self.block.shares
        )
        self.settle(columns, prior, _ROUNDS, out)
        return self.in_given_order(out)

    def in_given_order(self, cells: NDArray) -> NDArray:
        """Entries for the stored observations, or for none, in the order of the input."""
        order = self.block.order
        if not len(cells) or np.all(order[:-1] < order[1:]):
            return cells
        out = np.empty_like(cells)
        out[order] = cells
        return out

    def _pass(
        self, columns: Columns, prior: Prior, rounds: int, width: int, out: NDArray | None
    ) -> list[Sums]:
        results = np.empty((0, 2)) if out is None else out
        if self.on_device:
            sums = _no_sums(width, columns, prior)
            self.on_device.solve(self.cells, self.rows, columns, prior, rounds, sums, results)
            return [sums]

        def run(share: tuple[int, int]) -> Sums:
            sums, room = _no_sums(width, columns, prior), _scratch(columns, prior)
            step = max(int(2e9 * (share[1] - share[0]) / (len(self.cells.cols) * room.own.size + 1)), 1)
            for first in range(*share, step):  # in short calls, so that Ctrl-C is heard
                last = min(first + step, share[1])
                kernels.solve_rows(
                    first, last, self.cells, self.rows, columns, prior, rounds, room, sums, results
                )
            return sums

        return parallel_map(run, self.block.shares)
