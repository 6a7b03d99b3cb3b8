"""Factors that come to a regression of each column on all the others, with every cell taken at its word.

Robust weights discount rare far values, so the factors never learn whether the rest of the row foretells
them. The covariance of the filled table learns it in one step, and held-out cells say whether it is so.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.threads import parallel_map, parallel_sum, ranges
from steadyrank.backends.gaussians import Mixture
from steadyrank.factor.pieces import row_sums
from steadyrank.factor.settings import SETTINGS
from steadyrank.factor.sweep import Approximation

_FARTHEST = 1e3  # column units


class Regression:
    def __init__(self, state: Approximation) -> None:
        self.state, width = state, len(state.means)

        def moments(rows: tuple[int, int]) -> NDArray:
            table = self._filled(*rows)
            return np.vstack([table.T @ table, table.sum(axis=0)])

        sums = state.side.block.total(parallel_sum(moments, ranges(len(state.side.lengths), width)))
        self.centres = sums[-1] / state.height
        self.covariance = sums[:-1] / state.height - np.outer(self.centres, self.centres)
        # The filled cells lack their own noise.
        gaps = np.maximum(1 - state.col_counts / state.height, 0.01)
        self.covariance += np.diag(gaps * state.likelihood.noise + 1e-9 * self.covariance.diagonal())
        self.precision, self.deviations = np.linalg.inv(self.covariance), np.sqrt(self.covariance.diagonal())

    def predictions(self, rows: NDArray, cols: NDArray) -> NDArray:
        """For cells that are held out, in the order of their rows."""

        def predict(span: tuple[int, int]) -> NDArray:
            own = slice(*np.searchsorted(rows, span))
            table, at = self._filled(*span)[rows[own] - span[0]], cols[own]
            pulls = np.vecdot(table - self.centres, self.precision[at]) / self.precision[at, at]
            return table[np.arange(len(at)), at] - pulls

        return np.concatenate(parallel_map(predict, ranges(len(self.state.side.lengths), len(self.centres))))

    def as_factors(self) -> Approximation:
        state, noise = self.state.copy(), SETTINGS.regression_noise / self.precision.diagonal()
        values, vectors = np.linalg.eigh(self.covariance / np.sqrt(np.outer(noise, noise)))
        loadings = (vectors * np.sqrt(np.outer(noise, np.maximum(values - 1, 0))))[:, values > 1][:, ::-1]
        size = loadings.shape[1] + 2
        embed = np.zeros((size, state.rank + 2))
        embed[-2:, -2:] = np.eye(2)
        state.transform(embed, embed)
        state.means = np.column_stack([loadings, np.zeros(len(noise)), self.centres])
        state.likelihood, variances = (
            replace(state.likelihood, noise=noise),
            np.r_[np.ones(size - 2), 1e-6, 0],
        )
        mixture = Mixture(np.ones(1), np.eye(size)[-1:], np.diag(variances)[None])
        state.row_prior = replace(state.row_prior, mixture=mixture)
        spread = np.diag(np.r_[np.ones(size - 2), 0, 1])
        state.covariances = np.multiply.outer(noise / state.col_counts, spread).astype(state.dtype)
        side = state.side
        side.clean = side.weights >= 0
        side.weights[side.clean], side.counts = 1, row_sums(side.clean * 1.0, side.block.indptr)
        state.sweep(judge=False, columns=False, hyperparameters=False)
        return state

    def _filled(self, first: int, last: int) -> NDArray:
        side, block = self.state.side, self.state.side.block
        table, places = side.means[first:last] @ self.state.means.T, slice(*block.indptr[[first, last]])
        at = (
            np.repeat(np.arange(0, table.size, table.shape[1]), side.lengths[first:last]) + block.cols[places]
        )
        fitted = side.weights[places] >= 0
        table.put(at[fitted], block.values[places][fitted].clip(-_FARTHEST, _FARTHEST))
        return table
