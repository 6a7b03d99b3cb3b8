"""The variational posterior and its hyperparameters, and one sweep of updates to them."""

import copy

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.gaussian import solve_columns
from steadyrank.backends.cpu.kernels.records import Columns, Prior, Sums
from steadyrank.backends.cpu.sparse import SparseBlock
from steadyrank.backends.cpu.threads import parallel_map, ranges
from steadyrank.core.devices import Device
from steadyrank.factor.directions import Hints, leading, shrunk
from steadyrank.factor.estimate import Estimate
from steadyrank.factor.estimate.packing import (
    GAUSSIAN_DOF,
    SINGLE_NOISE,
    Mixture,
    Tails,
    pack_columns,
    pack_prior,
)
from steadyrank.factor.estimate.rows import RowSide
from steadyrank.factor.noise import MOST_OUTLIERS, cell_tails, column_noise, row_tails
from steadyrank.factor.priors import updated_mixture

_MANY_TIES = 0.45


class State:
    """`side` belongs to one block of rows. All else is the same for every block."""

    def __init__(self, block: SparseBlock, floors: NDArray, ratings: bool, device: Device = None) -> None:
        width, self.floors, self.ratings = block.shape[1], floors, ratings
        self.col_counts = block.total(np.bincount(block.cols, minlength=width))
        self.height = int(block.total(np.count_nonzero(np.diff(block.indptr))))
        self.noise = np.full(width, 0.3)
        self.tails, self.score_factor = Tails(GAUSSIAN_DOF, 4.0, 0.01, 0.0), 1.0
        self.means = np.tile([float(ratings), 0.0], (width, 1))
        self.covariances: NDArray = np.zeros((width, 2, 2), self.dtype)
        self.col_shifts = np.zeros((width, 2))
        self.mixture = Mixture(np.ones(1), np.array([[0.0, 1.0]]), np.diag([0.2, 0.0])[None])
        self.side = RowSide(block, 0, self.dtype, device)
        self.hints: Hints | None = None
        self.hint_weights, self.evidence = np.zeros((0, 2)), np.zeros(0)
        self.col_features_used, self.sweeps = 0.0, 0

    @property
    def rank(self) -> int:
        return self.means.shape[1] - 2

    @property
    def dtype(self) -> type[np.floating]:
        return np.float32 if self.ratings and self.noise.min() > SINGLE_NOISE else np.float64

    def columns(self) -> Columns:
        return pack_columns(self.means, self.covariances, self.noise, self.floors, self.side.means.dtype)

    def use_hints(self, hints: Hints) -> None:
        self.hints, self.hint_weights = hints, np.zeros((hints.projection.shape[1], self.rank + 2))

    def estimate(self) -> Estimate:
        """The present posterior, in column units. A row with no observation has no factors."""
        rank, rows, mixture = self.rank, self.side.rows, self.mixture
        means = self.side.means[:, :-1].astype(float)
        means[self.side.lengths == 0] = 0
        filled = 20 * self.col_counts.sum() >= self.side.block.total(len(means)) * len(self.means)
        return Estimate(
            kind="ratings" if self.ratings else "table",
            row_factors=means[:, :rank].copy(),
            col_factors=self.means[:, :rank].copy(),
            row_offsets=means[:, rank] * self.ratings,
            col_offsets=self.means[:, -1].copy(),
            col_units=np.ones(len(self.means)),
            col_noise=self.noise,
            row_noise=rows.scales,
            **self.tails._asdict(),
            prior_weights=mixture.weights,
            prior_means=mixture.means[:, :-1],
            prior_covariances=mixture.covariances[:, :-1, :-1],
            col_hints=self.hints.projection @ self.hint_weights[:, :-1] if self.hints else np.empty(0),
            col_variances=np.delete(np.diagonal(self.covariances, axis1=1, axis2=2), rank, axis=1),
            col_floors=self.floors,
            col_doubt=self.col_doubt,
            typical_count=float(max(self.clean_count / self.height, 1)),
            row_counts=rows.counts,
            row_patterns=self.side.patterns() if filled and not self.ratings else np.empty(0),
            interval_factor=self.score_factor,
            score_factor=self.score_factor,
        )

    def prior(self) -> Prior:
        return pack_prior(self.mixture, self.tails, self.side.means.dtype)

    def copy(self) -> "State":
        """An independent state over the same data."""
        fixed = self.hints, self.side.block, *self.side.cells[:3]
        return copy.deepcopy(self, {id(part): part for part in fixed})

    def grow(self, count: int, rng: np.random.Generator) -> None:
        """Add factors along the leading directions of the clipped residuals."""
        block, scales = self.side.block, np.sqrt(self.noise)
        cells = block.sample(self.side.means, self.means)
        np.subtract(block.values, cells, out=cells)
        cells /= scales.astype(cells.dtype)[block.cols]
        np.clip(cells, -4, 4, out=cells)
        cells[self.side.cells.trust < 0] = 0
        values, vectors = leading(block, cells, count, rng)
        values += 1e-3 * values[0] + 1e-12
        loadings = vectors * scales[:, None] * values * np.sqrt(2 * len(vectors) / (values @ values))
        count, size = len(values), self.rank + 2
        embed = np.eye(size + count, size, -count)
        self._transform(embed, embed)
        self.means[:, :count] = loadings
        self.mixture.covariances[:, range(count), range(count)] = 1

    def sweep(self) -> None:
        """Update the rows, then the columns, priors and noise."""
        sums = self.side.learn(self.columns(), self.prior())
        self.sweeps += 1
        self.mixture = updated_mixture(sums.components, self.rank + 2)
        self._update_columns(sums)
        if self.hints:
            self._update_hints(self.hints)
        self._update_noise(sums)
        self._normalise()

    def prune(self, threshold: float) -> None:
        """Drop the factors whose evidence is below the threshold."""
        kept = np.append(self.evidence >= threshold, [True, True])
        if not kept.all():
            self._transform(np.eye(len(kept))[kept], np.eye(len(kept))[kept])
            self.evidence = self.evidence[kept[:-2]]

    def _update_columns(self, sums: Sums) -> None:
        dtype, size, width = sums.moments.dtype, self.rank + 2, len(self.means)
        free = np.delete(np.arange(size), self.rank)
        gaps = self.means[:, free] - self.col_shifts[:, free]
        centre = gaps.mean(axis=0) * self.ratings
        gaps -= centre
        covariance = gaps.T @ gaps / width + self.covariances.mean(axis=0, dtype=float)[np.ix_(free, free)]
        covariance *= 1 + self.col_features_used / width
        if not self.ratings:
            covariance = np.diag(np.append(covariance.diagonal()[:-1], 100.0))
        elif not self.covariances[0, -1, -1]:
            covariance[-1, -1] = 0.2
        few = min(size / width, 1)  # few columns say little about correlations
        covariance = (1 - few) * covariance + np.diag(few * covariance.diagonal() + 1e-12)
        precision = np.ascontiguousarray(np.linalg.inv(covariance), dtype)
        centres = np.ascontiguousarray(centre + self.col_shifts[:, free], dtype)
        self.covariances = np.zeros((width, size, size), dtype)
        parallel_map(
            lambda share: solve_columns(
                *share, sums.moments, sums.targets, precision, centres, self.means, self.covariances
            ),
            ranges(width, size**2),
        )
        if self.hints:
            features = self.hints.col_features
            weights, self.col_features_used = shrunk(features.T @ self.means[:, free], covariance)
            self.col_shifts[:, free] = features @ weights

    def _update_noise(self, sums: Sums) -> None:
        misfit, freedom, clean, doubt = sums.tallies.T
        self.col_doubt, self.clean_count = doubt / np.maximum(clean, 1e-9), clean.sum()
        # Rows' scales trade off against the noise level; keeping them near 1 stops a slow drift.
        level = sums.components[:, (self.rank + 2) * (self.rank + 3) // 2].sum() / sums.components[:, 0].sum()
        self.mixture.covariances[:] /= level
        noise, row_dof = column_noise(misfit / level, freedom), GAUSSIAN_DOF
        # Where most values are ties, rows that hold nothing else would seem noiseless and take over.
        if np.average(np.minimum(self.floors, 1), weights=self.col_counts) < _MANY_TIES:
            noise *= np.maximum(self.floors / 4, 1)  # or a rare value would mark its whole row as noisy
            row_dof = row_tails(self.side) if self.sweeps > 2 else row_dof
        self.noise = np.maximum(noise, self.noise / 4)
        dof, self.score_factor, share = cell_tails(sums.histogram)
        dof = min(dof, max(float(freedom.sum()) / 2, 2))  # a noise level from few cells is itself uncertain
        if self.tails.tolerance:
            share = min(1 - self.clean_count / sums.histogram[:, 0].sum(), MOST_OUTLIERS)
        self.tails = Tails(row_dof, dof, share, self.tails.tolerance)

    def _update_hints(self, hints: Hints) -> None:
        gaps = (self.side.means - self.mixture.means.astype(self.side.means.dtype))[:, :-1]
        coefficients = self.side.block.total(hints.row_features.T @ gaps)
        self.hint_weights[:, :-1], used = shrunk(coefficients, self.mixture.covariances[0, :-1, :-1])
        self.side.shifts[:] = hints.row_features @ self.hint_weights.astype(np.float32)
        self.mixture.covariances[:] *= 1 + used / self.height

    def _normalise(self) -> None:
        """Centre the factors and turn them so that rows are white and columns orthogonal, largest first."""
        rank, side, whole = self.rank, self.side, self.mixture.merged()
        factors = slice(0, rank)
        centre, row_moments = whole.means[0], whole.covariances[0, factors, factors]
        if self.hints:
            shifts, drift = side.shifts[:, factors], side.block.total(side.shifts.sum(axis=0, dtype=float))
            drift /= self.height
            centre = centre + drift
            row_moments = row_moments + side.block.total(shifts.T @ shifts) / self.height
            row_moments -= np.outer(drift[factors], drift[factors])
        shares = self.col_counts / self.noise
        shares /= shares.sum()
        typical = shares @ self.means[:, factors] * self.ratings
        loadings = self.means[:, factors] - typical
        explained = loadings.T * shares @ loadings
        col_moments = (
            explained
            + np.tensordot(shares.astype(self.covariances.dtype), self.covariances, 1)[factors, factors]
        )
        root = np.linalg.cholesky(row_moments)
        turn = np.linalg.eigh(root.T @ col_moments @ root)[1][:, ::-1].T @ np.linalg.inv(root)
        change = np.eye(rank + 2)
        change[factors, factors], change[rank, factors] = turn, typical
        change[:-1, -1] = -change[:-1, :-1] @ centre[:-1]
        dual = np.linalg.inv(change).T
        self._transform(change, dual)
        # A factor's evidence is the product, over both sides, of its signal-to-doubt ratio.
        back, counts = dual[factors, factors], side.rows.counts / side.rows.scales
        known = side.block.total(counts @ side.means[:, factors] ** 2) / side.block.total(
            side.rows.counts.sum() + 1e-9
        )
        both = known, np.sum(back @ explained * back, axis=1) / np.sum(back @ col_moments * back, axis=1)
        self.evidence = np.prod([share / np.maximum(1 - share, 1e-9) for share in both], axis=0)

    def _transform(self, change: NDArray, dual: NDArray) -> None:
        """Map rows by `change` and columns by `dual`."""
        dtype, (weights, means, covariances) = self.dtype, self.mixture
        self.mixture = Mixture(weights, means @ change.T, change @ covariances @ change.T)
        self.hint_weights = self.hint_weights @ change.T
        self.side.transform(change.T, dtype, shifted=self.hints is not None)
        self.means, self.col_shifts = self.means @ dual.T, self.col_shifts @ dual.T
        old, back = self.covariances, np.ascontiguousarray(dual.T, dtype)
        self.covariances = np.empty((len(old), len(dual), len(dual)), dtype)

        def turn(cols: tuple[int, int]) -> None:
            half = old[slice(*cols)].reshape(-1, len(back)) @ back
            np.matmul(back.T, half.reshape(-1, *back.shape), out=self.covariances[slice(*cols)])

        parallel_map(turn, ranges(len(old), back.size))
