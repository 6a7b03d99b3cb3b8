"""Cells kept out of the fit until its last sweeps, to choose between variants and to measure errors."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.entries import entries
from steadyrank.backends.cpu.sparse import SparseBlock
from steadyrank.factor.gaps import hide_like_gaps
from steadyrank.factor.likelihoods import Cavity
from steadyrank.factor.posterior import HeldOutErrors, Posterior
from steadyrank.factor.settings import SETTINGS
from steadyrank.factor.sweep import Approximation

_FEWEST = 100  # observations, below which none is held out
_GROSS = 10.0  # column units
_LEVEL, _PRIOR_CELLS = 0.9, 100
_FACTORS = np.geomspace(0.05, 20, 601)


class Gain(NamedTuple):
    """Of one variant over another, in nats a cell."""

    mean: float
    standard_error: float

    def exceeds(self, standard_errors: float) -> bool:
        return self.mean > standard_errors * self.standard_error + SETTINGS.least_gain


class Holdout:
    """A random set of cells decides between variants.

    With a set shaped like the gaps, it measures the error.
    """

    def __init__(self, state: Approximation, empty_rows: int, rng: np.random.Generator) -> None:
        block, count = state.side.block, state.col_counts.sum()
        share = min(np.clip(SETTINGS.held_wanted / count, 0.02, 0.1), SETTINGS.held_most / count)
        size = int(share * len(block.cols)) * (count >= _FEWEST)
        scattered = np.sort(rng.choice(len(block.cols), size, replace=False))
        size = len(scattered := scattered[state.side.can_spare(scattered)])
        self.random, self.total, self.used = slice(size), block.total, block.total(size) > 0
        self.places, self.weights = scattered, np.ones(size)
        if self.used and not state.col_prior.alike:
            self.places, self.weights = hide_like_gaps(block, state.col_counts, scattered, empty_rows, rng)
        spare = state.side.can_spare(self.places)
        self.places, self.weights = self.places[spare], self.weights[spare]
        self.rows, self.cols, self.values = _cells(block, self.places)
        state.side.hold_out(self.places)

    def gain(self, state: Approximation, other: Approximation, shapes: bool = True) -> Gain:
        """In log density: under a Gaussian with one variance, and with `shapes` under their own likelihoods
        too.

        The first judges the predictions as means. The second hears the quiet cells, which the loud would
        drown.
        """
        cells = self._judged(state), self._judged(other)
        gains = self._gaussian_gains(cells[0].residuals, cells[1].residuals)
        if shapes:
            densities = state.likelihood.log_density(cells[0]) - other.likelihood.log_density(cells[1])
            gains += SETTINGS.shape_weight * (densities - gains)
        return self._averaged(gains)

    def misses(self, predict: Callable[[NDArray, NDArray], NDArray]) -> NDArray:
        """Of the random cells, from a function of their rows and columns."""
        return self.values[self.random] - predict(self.rows[self.random], self.cols[self.random])

    def gain_of(self, ours: NDArray, theirs: NDArray, units: NDArray | None = None) -> Gain:
        """Of some `misses` over others, as means alone; perhaps in other `units` than the columns' own."""
        divisors = 1 if units is None else units[self.cols[self.random]]
        return self._averaged(self._gaussian_gains(ours / divisors, theirs / divisors))

    def interval_factor(self, state: Approximation, posterior: Posterior) -> float:
        """By how much the posterior's 90% intervals must widen to hold their share of the clean cells."""
        chosen = np.flatnonzero(self._clean(state, posterior)[self.random])
        rows, cols, values = self.rows[chosen], self.cols[chosen], self.values[chosen]
        low, middle, high = posterior.quantiles(rows, cols, (1 - _LEVEL) / 2, 0.5, (1 + _LEVEL) / 2)
        needed = np.abs(values - middle) / (np.abs(np.where(values > middle, high, low) - middle) + 1e-30)
        *covered, count = self.total(np.append(np.searchsorted(np.sort(needed), _FACTORS), len(needed)))
        return float(
            _FACTORS[np.searchsorted(covered[:-1], _LEVEL * count)] ** (count / (count + _PRIOR_CELLS))
        )

    def errors(self, state: Approximation, posterior: Posterior) -> HeldOutErrors:
        """In column units."""
        block, clean = state.side.block, state.side.clean
        counts = block.line_sums(lambda piece: clean[piece.index], "columns")
        sums = block.line_sums(
            lambda piece: np.clip(block.values[piece.index], -1e3, 1e3) * clean[piece.index], "columns"
        )
        centres = (sums + sums.sum() / max(counts.sum(), 1)) / (counts + 1)
        errors, plain = self.values - posterior.mean(self.rows, self.cols), self.values - centres[self.cols]
        weights = self.weights * self._clean(state, posterior) * (np.abs(errors) < _GROSS)
        mass, *squares = self.total(np.array([weights.sum(), weights @ errors**2, weights @ plain**2]))
        return HeldOutErrors(*np.sqrt(np.array(squares) / mass).tolist()) if mass else HeldOutErrors()

    def release(self, state: Approximation) -> None:
        """Let the cells in. They have no pull until one pass has judged them."""
        state.side.weights[self.places] = 0

    def _gaussian_gains(self, *residuals: NDArray) -> NDArray:
        ours, theirs = (np.minimum(each.astype(float) ** 2, SETTINGS.gross_error**2) for each in residuals)
        clean = np.minimum(ours, theirs) < SETTINGS.gross_error**2
        count, squares = self.total(np.array([clean.sum(), (ours + theirs) @ clean]))
        return (theirs - ours) * count / (squares + 1e-300)

    def _averaged(self, gains: NDArray) -> Gain:
        count, gain, squares = self.total(np.array([len(gains), gains.sum(), gains @ gains]))
        return Gain(gain / count, np.sqrt(max(squares - gain**2 / count, 0)) / count)

    def _clean(self, state: Approximation, posterior: Posterior) -> NDArray:
        variances = posterior.prediction(self.rows, self.cols).variances
        return state.likelihood.sites(self._cavity(state)._replace(variances=variances)).clean > 0.5

    def _judged(self, state: Approximation) -> Cavity:
        """Where nothing is held out, each cell is judged by its prediction from the others."""
        if not self.used:
            return state.side.look(state.row_model(), np.arange(len(state.side.lengths)))
        return Cavity._make(each[self.random] for each in self._cavity(state))

    def _cavity(self, state: Approximation) -> Cavity:
        side, rows, cols = state.side, self.rows, self.cols
        means, noise, doubts = (
            state.predictions(rows, cols),
            state.likelihood.noise[cols],
            state.row_variances[cols],
        )
        scales = np.minimum(side.scales(state.row_scales.dof)[rows], state.row_scales.largest)
        by_column = entries(side.means**2, np.diagonal(state.covariances, axis1=1, axis2=2), rows, cols)
        variances = scales * (noise + doubts) + by_column
        return Cavity(cols, self.values, means, self.values - means, variances, noise, doubts, scales)


def _cells(block: SparseBlock, places: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    rows = np.searchsorted(block.indptr, places, side="right") - 1
    return rows, block.cols[places].astype(int), block.values[places].astype(float)
