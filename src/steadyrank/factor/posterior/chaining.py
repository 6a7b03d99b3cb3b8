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
_ROUNDS = 5
_STEPS, _LONGEST_STEP = 2, 1.8  # below 2, the steps converge
_RIDGE = 1e-8
_MOST_DONORS, _LEAST_REACH, _FEWEST_DONORS = 4000, 5.0, 20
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

    def redrawn(self, start: NDArray, rng: np.random.Generator) -> NDArray:
        """From a completed table. Each round weighs the rows by a Bayesian bootstrap of its own."""
        design = np.column_stack([start, np.ones(len(start))])
        for _ in range(_ROUNDS):
            weights = rng.standard_exponential(len(design))
            slopes = _slopes(design, self._known, weights)
            fits = slopes @ design.T
            for column in self._columns:
                place = column.place
                wanted = design.take(column.gaps, axis=0) @ slopes[place]
                design[column.gaps, place] = _from_donors(
                    column, design[:, place], fits[place], wanted, weights, design.shape[1], rng
                )
        return design[:, :-1]


def _slopes(design: NDArray, known: NDArray, weights: NDArray) -> NDArray:
    """A line for each column: its weighted regression on the others, over the rows where it is known.

    One inverse gives all regressions over all rows, and also steers the steps that take the gaps out.
    """
    weighted = design.T * weights
    gram = weighted @ design
    inverse = np.linalg.inv(gram + np.diag(_RIDGE * (gram.diagonal() + 1)))
    contrasts = own = inverse / inverse.diagonal()
    lengths = np.minimum(weights.sum() / np.maximum(weights @ known, 1e-9), _LONGEST_STEP)
    for _ in range(_STEPS):
        moves = inverse @ (weighted @ (known * (design @ contrasts)))
        contrasts = contrasts - lengths * (moves - own * moves.diagonal())
    return np.eye(len(gram)) - contrasts.T


def _from_donors(
    column: _Column,
    values: NDArray,
    fitted: NDArray,
    wanted: NDArray,
    weights: NDArray,
    terms: int,
    rng: np.random.Generator,
) -> NDArray:
    """Each gap takes the residual of a known row with a like fit, or that row's very value if it is a state.

    So the noise has the spread and the skew that the column has at that level.
    """
    count = len(column.known)
    pool = np.arange(count) if count <= _MOST_DONORS else rng.integers(count, size=_MOST_DONORS)
    pool = pool[np.argsort(fitted[column.known[pool]])]
    donors = column.known[pool]
    edges = np.append(0, weights[donors].cumsum())
    reach = min(max(np.sqrt(len(pool)) / 2, _LEAST_REACH), edges[-1] / 2)
    middles = np.clip(edges[np.searchsorted(fitted[donors], wanted)], reach, edges[-1] - reach)
    picked = np.searchsorted(edges[1:-1], middles + rng.uniform(-reach, reach, len(wanted)))
    donors = donors[picked]
    # Fitting and weighting each take terms / count of the residuals' variance.
    residuals = (values[donors] - fitted[donors]) / (1 - terms / count)
    return np.where(column.in_state[pool[picked]], values[donors], wanted + residuals)
