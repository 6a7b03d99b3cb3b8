"""The variational posterior and its hyperparameters while they are learned, and one sweep of updates."""

import copy
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.bin_sums import BinSums
from steadyrank.backends.block import Panel
from steadyrank.backends.cpu.entries import entries
from steadyrank.backends.cpu.gaussians import column_posteriors
from steadyrank.backends.cpu.products import product
from steadyrank.backends.cpu.sparse import SparseBlock
from steadyrank.backends.cpu.threads import parallel_map, ranges
from steadyrank.backends.gaussians import Mixture, MomentSums, RowSystem
from steadyrank.core.devices import Device
from steadyrank.factor.directions import leading
from steadyrank.factor.likelihoods import Likelihood
from steadyrank.factor.priors.columns import ColumnPrior, free_entries
from steadyrank.factor.priors.rows import RowPrior
from steadyrank.factor.priors.scales import RowScales
from steadyrank.factor.rows import RowModel, RowSide
from steadyrank.factor.scaling import ColumnScales
from steadyrank.factor.settings import SETTINGS

NO_FACTORS = RowPrior(Mixture(np.ones(1), np.array([[0.0, 1.0]]), np.diag([0.2, 0.0])[None]))
_LARGEST_TYPICAL_SCALE = 100.0
_SMALL_TABLE = 20_000  # observations


def working_precision(
    means: NDArray, noise: NDArray, alike: bool, count: float, faint: float
) -> type[np.floating]:
    """Single, unless some noise is a `faint` share of its signal, or a table is too small to gain."""
    signals = np.einsum("ja,ja->j", means, means)
    enough = (noise > faint * signals).all() and noise.min() > 1e-6
    return np.float32 if enough and (alike or count >= _SMALL_TABLE) else np.float64


class Approximation:
    """`side` belongs to one block of rows, none of them empty.

    All else is the same for every block, and is never changed in place.

    `means` and `covariances` are those of the columns' z, in the layout of `backends.gaussians`.
    """

    def __init__(
        self,
        block: SparseBlock,
        scales: ColumnScales,
        likelihood: Likelihood,
        rows: RowPrior,
        columns: ColumnPrior,
        device: Device = None,
    ) -> None:
        width, self.scales, self.likelihood, self.device = block.shape[1], scales, likelihood, device
        self.row_prior, self.col_prior, self.row_scales = rows, columns, RowScales()
        self.col_counts = block.total(np.bincount(block.cols, minlength=width))
        self.means = np.tile([float(columns.alike), 0.0], (width, 1))
        self.side, self.height = RowSide(block, 2, self.dtype), int(block.total(block.shape[0]))
        self.covariances: NDArray = np.zeros((width, 2, 2), self.dtype)
        self.evidence = np.zeros(0)
        """For each factor, the product over both sides of its signal-to-doubt ratio."""
        self.row_variances = np.zeros(width)
        """What a typical row's uncertainty adds to a prediction in each column."""
        self.sweeps = 0

    @property
    def rank(self) -> int:
        return self.means.shape[1] - 2

    @property
    def dtype(self) -> type[np.floating]:
        facts = self.means, self.likelihood.noise, self.col_prior.alike, self.col_counts.sum()
        return working_precision(*facts, SETTINGS.single_precision_learning)

    def copy(self) -> Self:
        other = copy.copy(self)
        other.side = self.side.copy()
        return other

    def learn_from(self, sample: "Approximation") -> None:
        """Start where a fit to some rows has ended. What the priors take from features is learned anew."""
        embed = np.eye(sample.rank + 2, 2, -sample.rank)
        self.transform(embed, embed)
        self.means, self.covariances, self.evidence = sample.means, sample.covariances, sample.evidence
        self.likelihood, self.row_scales, self.sweeps = sample.likelihood, sample.row_scales, sample.sweeps
        mean, covariance = sample.row_prior.moments()
        self.row_prior = replace(self.row_prior, mixture=Mixture(np.ones(1), mean[None], covariance[None]))

    def predictions(self, rows: NDArray, cols: NDArray) -> NDArray:
        return entries(self.side.means, self.means, rows, cols)

    def row_model(self) -> RowModel:
        noise, mixture = self.likelihood.noise, self.row_prior.mixture
        system = RowSystem(self.means, self.covariances, noise, mixture, self.row_scales.dof, self.dtype)
        return RowModel(system, self.likelihood, self.row_scales.largest, self.device)

    def sweep(self, *, judge: bool = True, columns: bool = True, hyperparameters: bool = True) -> None:
        """Update the rows and, as far as asked, their cells' sites, the priors and noise, and the columns."""
        self.side.means = self.side.means.astype(self.dtype, copy=False)
        moments, tally = self.side.learn(self.row_model(), judge)
        self.sweeps += 1
        self.row_variances = tally["row_variance"] / np.maximum(tally["clean"], 1e-9)
        if hyperparameters:
            self._update_hyperparameters(moments, tally)
        if columns:
            self._update_columns(moments)
            self._normalise()

    def grow(self, count: int, rng: np.random.Generator) -> None:
        """Add factors along the leading directions of the clipped residuals."""
        side, scales = self.side, np.sqrt(self.likelihood.noise)
        cells = side.pulls(self.means)

        def tame(panel: Panel) -> None:
            own = cells[panel.index] / panel.spread(scales, "columns")
            own.clip(-SETTINGS.residual_clip, SETTINGS.residual_clip, out=own)
            cells[panel.index] = own * (side.weights[panel.index] >= 0)

        side.block.map(tame)
        values, vectors = leading(side.block, cells, count, rng)
        values += 1e-3 * values[0] + 1e-12
        count, size = len(values), self.rank + 2
        embed = np.eye(size + count, size, -count)
        self.transform(embed, embed)
        self.means[:, :count] = (
            vectors * scales[:, None] * values * np.sqrt(2 * len(vectors) / (values @ values))
        )
        added = np.diag(np.arange(size + count) < count)
        self.row_prior = self.row_prior.with_covariances(self.row_prior.mixture.covariances + added)

    def prune(self, threshold: float) -> None:
        """Drop the factors whose evidence is below the threshold."""
        kept = np.append(self.evidence >= threshold, [True, True])
        if not kept.all():
            self.transform(np.eye(len(kept))[kept], np.eye(len(kept))[kept])
            self.evidence = self.evidence[kept[:-2]]

    def transform(self, change: NDArray, dual: NDArray) -> None:
        """Map the rows' x by `change` and the columns' z by `dual`."""
        dtype, side = self.dtype, self.side
        self.row_prior = self.row_prior.transformed(change)
        self.col_prior = self.col_prior.transformed(dual[np.ix_(*map(free_entries, dual.shape))])
        side.means = product(side.means.astype(dtype, copy=False), change.T.astype(dtype))
        side.shifts, self.means = self.row_prior.shifts(), self.means @ dual.T
        old, back = self.covariances, np.ascontiguousarray(dual.T, dtype)
        self.covariances = np.empty((len(old), len(dual), len(dual)), dtype)

        def turn(cols: tuple[int, int]) -> None:
            half = old[slice(*cols)].reshape(-1, len(back)) @ back
            np.matmul(back.T, half.reshape(-1, *back.shape), out=self.covariances[slice(*cols)])

        parallel_map(turn, ranges(len(old), back.size))

    def _update_hyperparameters(self, moments: MomentSums, tally: BinSums) -> None:
        prior, level = self.row_prior.updated(moments.components, self.side), self._level(moments)
        self.row_prior = prior.with_covariances(prior.mixture.covariances / level)
        tally["misfit"] /= level
        scaled = np.average(self.scales.tied_shares, weights=self.col_counts) < SETTINGS.many_ties
        # Or a column's rare state would mark its whole row as noisy, and rows of ties as noiseless.
        least = np.maximum(self.scales.least_noise, scaled * SETTINGS.noise_of_floor * self.likelihood.floors)
        self.likelihood = self.likelihood.updated(tally, least)
        if self.sweeps > 2 and scaled:
            self.row_scales = self.row_scales.updated(self.side)

    def _level(self, moments: MomentSums) -> float:
        """What the noise and the prior are divided by. The rows' scales trade off against both.

        The mean of 1 / scale is kept at 1, which stops a slow drift, unless many equal rows would drag all to
        0.
        """
        side, corner = self.side, (self.rank + 2) * (self.rank + 3) // 2
        typical = np.exp(side.block.total(np.log(side.scales(self.row_scales.dof)).sum()) / self.height)
        level = moments.components[:, corner].sum() / moments.components[:, 0].sum()
        return float(level / max(typical / _LARGEST_TYPICAL_SCALE, 1))

    def _update_columns(self, moments: MomentSums) -> None:
        free = free_entries(self.rank + 2)
        typical = self.covariances.mean(axis=0, dtype=float)[np.ix_(free, free)]
        centres, covariance = self.col_prior.gaussian(self.means[:, free], typical)
        self.means, self.covariances = column_posteriors(moments, centres, covariance)
        self.means[:, self.rank] = self.col_prior.alike
        self.col_prior = self.col_prior.updated(self.means[:, free], covariance)

    def _normalise(self) -> None:
        """Centre the factors and turn them so that rows are white and columns orthogonal, largest first."""
        rank, side, factors = self.rank, self.side, slice(0, self.rank)
        centre, row_moments = self.row_prior.moments()
        shares = self.col_counts / self.likelihood.noise
        shares /= shares.sum()
        typical = shares @ self.means[:, factors] * self.col_prior.alike
        loadings = self.means[:, factors] - typical
        explained = loadings.T * shares @ loadings
        doubt = np.tensordot(shares.astype(self.covariances.dtype), self.covariances, 1)[factors, factors]
        root = np.linalg.cholesky(row_moments[factors, factors])
        turn = np.linalg.eigh(root.T @ (explained + doubt) @ root)[1][:, ::-1].T @ np.linalg.inv(root)
        change = np.eye(rank + 2)
        change[factors, factors], change[rank, factors] = turn, typical
        change[:-1, -1] = -change[:-1, :-1] @ centre[:-1]
        dual = np.linalg.inv(change).T
        self.transform(change, dual)

        back, total = dual[factors, factors], side.block.total
        weights = side.counts / side.scales(self.row_scales.dof)
        squares = parallel_map(
            lambda rows: weights[slice(*rows)] @ side.means[slice(*rows)] ** 2, ranges(len(weights), rank + 2)
        )
        by_rows = total(sum(squares, np.zeros(rank + 2))[factors]) / total(side.counts.sum() + 1e-9)
        signal, unknown = (np.sum(back @ moments * back, axis=1) for moments in (explained, doubt))
        self.evidence = (
            by_rows / np.maximum(1 - by_rows, 1e-9) * signal / np.maximum(unknown, 1e-9 * signal + 1e-300)
        )
