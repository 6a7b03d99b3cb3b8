"""Chained regressions, which finish the draws of a tall table.

Factors leave out the weak ties between columns, and robust weights bend the strong ones. Predictions hardly
suffer, but a regression on the completed table is biased by much of a standard error. So each column's gaps
are drawn again, in rounds, from its regression on all the other columns.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_MOST_COLUMNS = 200  # a round costs their square for each row
_ROWS_PER_TERM = 5
_SETTLED = 0.01
_LAST_STEPS, _LONGEST_STEP = 2, 1.8  # below 2, the steps converge
_RIDGE = 1e-8
_FEWEST_DONORS, _ENOUGH_DONORS, _LONGEST_STRIDE, _LEAST_REACH = 20, 500, 8, 5.0
_STATE_SHARE = 0.05  # of a column's observations, that have one and the same value


class _Column(NamedTuple):
    place: int
    known: NDArray
    gaps: NDArray
    in_state: NDArray
    """Which `known` rows hold a value that many share, such as a 0 or a level."""


def suits_chain(shape: tuple[int, int], observations: int) -> bool:
    """Whether the typical column has the observations for a regression on all others."""
    return 1 < shape[1] <= _MOST_COLUMNS and observations >= _ROWS_PER_TERM * shape[1] ** 2


class Chain:
    """`values` has NaN in the cells to draw. A column with few values keeps the draws that it starts with."""

    def __init__(self, values: NDArray) -> None:
        self._columns, self._known = [], np.pad(~np.isnan(values), ((0, 0), (0, 1)), constant_values=True)
        for place, column in enumerate(values.T):
            known, gaps = np.flatnonzero(~np.isnan(column)), np.flatnonzero(np.isnan(column))
            if len(gaps) and len(known) >= max(_FEWEST_DONORS, 2 * values.shape[1]):
                _, which, counts = np.unique(column[known], return_inverse=True, return_counts=True)
                in_state = counts[which] > max(_STATE_SHARE * len(known), 2)
                self._columns.append(_Column(place, known, gaps, in_state))

        gaps = np.array([len(column.gaps) for column in self._columns])
        # A round leaves a little more of the start's error than the share of gaps around a typical gap.
        left = np.clip(1.3 * (gaps @ gaps) / max(gaps.sum(), 1) / len(values), 0.05, 0.6)
        self._rounds = int(np.ceil(np.log(_SETTLED) / np.log(left)))

    def redrawn(self, start: NDArray, rng: np.random.Generator) -> NDArray:
        """From a completed table. Each round weighs the rows by a Bayesian bootstrap of its own."""
        design = np.column_stack([start, np.ones(len(start))])
        for rounds_left in reversed(range(self._rounds)):
            weights = rng.standard_exponential(len(design))
            slopes = _slopes(design, self._known, weights, 1 if rounds_left else _LAST_STEPS)
            fits = slopes @ design.T
            for column in self._columns:
                place, count = column.place, len(column.known)
                # The last round needs every donor, or their own chance would widen the intervals.
                stride = int(np.clip(count // _ENOUGH_DONORS, 1, _LONGEST_STRIDE)) if rounds_left else 1
                some = slice(rng.integers(stride), None, stride)
                donors = column.known[some]
                wanted = design.take(column.gaps, axis=0) @ slopes[place]
                fitted = fits[place][donors]
                picked = _matched(fitted, weights[donors], wanted, rng)
                values = design[donors[picked], place]
                # Fitting and weighting each take terms / count of the residuals' variance.
                residuals = (values - fitted[picked]) / (1 - design.shape[1] / count)
                design[column.gaps, place] = np.where(
                    column.in_state[some][picked], values, wanted + residuals
                )
        return design[:, :-1]


def _slopes(design: NDArray, known: NDArray, weights: NDArray, steps: int) -> NDArray:
    """A line for each column: its weighted regression on the others, over the rows where it is known.

    One inverse gives all regressions over all rows, and also steers the steps that take the gaps out.
    """
    weighted = design.T * weights
    gram = weighted @ design
    inverse = np.linalg.inv(gram + np.diag(_RIDGE * (gram.diagonal() + 1)))
    contrasts = own = inverse / inverse.diagonal()
    lengths = np.minimum(
        weights.sum() / np.maximum(np.einsum("t,tj->j", weights, known), 1e-9), _LONGEST_STEP
    )
    for _ in range(steps):
        misses = design @ contrasts
        misses *= known
        moves = inverse @ (weighted @ misses)
        contrasts = contrasts - lengths * (moves - own * moves.diagonal())
    return np.eye(len(gram)) - contrasts.T


def _matched(fitted: NDArray, weights: NDArray, wanted: NDArray, rng: np.random.Generator) -> NDArray:
    """For each wanted fit, one of the donors with a like fit, picked by their weights.

    It lends its residual, or its very value if that is a state. So the noise has the spread and the skew that
    the column has at that level.
    """
    order, asked = np.argsort(fitted), np.argsort(wanted)  # sorted searches are several times faster
    edges = np.append(0, weights[order].cumsum())
    reach = min(max(np.sqrt(len(order)) / 2, _LEAST_REACH), edges[-1] / 2)
    middles = np.clip(edges[np.searchsorted(fitted[order], wanted[asked])], reach, edges[-1] - reach)
    picked = np.empty(len(wanted), int)
    picked[asked] = order[np.searchsorted(edges[1:-1], middles + rng.uniform(-reach, reach, len(wanted)))]
    return picked
