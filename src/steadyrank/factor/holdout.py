"""A few cells kept out of the fit until its last sweeps, to choose between variants and to measure errors."""

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.entries import entries
from steadyrank.factor.estimate.rows import TRUSTED
from steadyrank.factor.state import State

_WANTED, _MOST, _FEWEST = 4_000, 50_000, 10
_CLIP = 3.0  # column units; outliers in the held cells count the same for every variant
_GROSS = 5.0  # predictive scales
_LEVEL = 0.9
_EDGES = np.geomspace(0.05, 20, 601)


class Holdout:
    """They are 10% of small data, 2% of large data, and less beyond millions of observations."""

    def __init__(self, state: State, rng: np.random.Generator) -> None:
        block, count = state.side.block, state.col_counts.sum()
        share = min(np.clip(_WANTED / count, 0.02, 0.1), _MOST / count) * (count >= 10 * _FEWEST)
        self.places = np.sort(rng.choice(len(block.cols), int(share * len(block.cols)), replace=False))
        self.rows = np.searchsorted(block.indptr, self.places, side="right") - 1
        self.cols, self.values = block.cols[self.places].astype(int), block.values[self.places].astype(float)
        self.total = block.total
        state.side.cells.trust[self.places] = -1

    def prefers(self, state: State, other: State, standard_errors: float) -> bool:
        """Whether `state` beats `other` by that many standard errors, and by enough to matter."""
        losses = self.losses(other)
        gains = losses - self.losses(state)
        sums = [len(gains), gains.sum(), gains @ gains, losses @ (losses < _CLIP**2)]
        count, gain, squares, loss = self.total(np.array(sums))
        return bool(gain > standard_errors * np.sqrt(max(squares - gain**2 / max(count, 1), 0)) + 1e-3 * loss)

    def losses(self, state: State) -> NDArray:
        means = entries(state.side.means, state.means, self.rows, self.cols)
        return np.minimum((self.values - means) ** 2, _CLIP**2)

    def measure(self, state: State) -> dict[str, float]:
        """The fields of an `Estimate` that need unseen cells, in column units."""
        estimate, block, trust = state.estimate(), state.side.block, state.side.cells.trust
        errors = np.abs(self.values - estimate.mean(self.rows, self.cols))
        low, high = estimate.interval(self.rows, self.cols, _LEVEL)
        halves = (high - low) / 2
        # The factor that gives the intervals their share of the clean cells.
        covered = self.total(np.append(np.searchsorted(np.sort(errors / halves), _EDGES), len(errors)))
        wanted = _LEVEL * (1 - state.tails.outlier_share) * covered[-1]
        factor = _EDGES[np.searchsorted(covered[:-2], wanted)] ** (covered[-1] / (covered[-1] + 100))

        clean = errors**2 < _GROSS**2 * (
            (factor * halves / 1.645) ** 2 + state.tails.tolerance + state.floors[self.cols]
        )
        weights = block.line_sums(lambda piece: trust[piece.index] > TRUSTED, "columns")
        sums = block.line_sums(
            lambda piece: (trust[piece.index] > TRUSTED) * block.values[piece.index], "columns"
        )
        centres = (sums + sums.sum() / max(weights.sum(), 1)) / (weights + 1)
        plain = self.values - centres[self.cols]
        count, *squares = self.total(
            np.array([clean.sum(), np.sum(errors[clean] ** 2), np.sum(plain[clean] ** 2)])
        )
        error, baseline = np.sqrt(np.array(squares) / count) if count else (np.nan, np.nan)
        return {
            "interval_factor": float(factor),
            "held_out_error": float(error),
            "baseline_error": float(baseline),
        }

    def release(self, state: State) -> None:
        """Let the cells in. They have no pull until one pass has judged them."""
        state.side.cells.trust[self.places] = 0
        state.side.settle(state.columns(), state.prior(), 1)
