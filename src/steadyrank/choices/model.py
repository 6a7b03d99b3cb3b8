"""The `ChoiceModel`."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

_MOST_GROWTH = 1.25


class Shrinkage(NamedTuple):
    """What is tuned on held-out choices. The defaults are where the search starts."""

    ridge: float = 0.5  # the penalty, in units of the eigenvalue a quarter of the way down the spectrum
    floor: float = 1.0  # the share of the last eigenvalue that is taken for noise in all the others
    link_weight: float = 0.6
    novelty: float = 0.1  # scores are divided by this power of a column's count


@dataclass(frozen=True, eq=False, kw_only=True)
class ChoiceModel:
    """The Gram matrix of the scaled choices, as `loadings @ loadings.T` plus a few links for each column.

    It holds nothing about rows: a row, old or new, is its history.
    """

    counts: NDArray  # how many rows chose each column
    col_scales: NDArray
    loadings: NDArray  # orthogonal, by falling length
    partners: NDArray  # for each column, those most often chosen with it
    links: NDArray  # what the loadings leave of those entries of the Gram matrix
    link_shares: NDArray  # the part of each column's entries that its links were measured on
    shrinkage: Shrinkage = field(default_factory=Shrinkage)
    # The share of held-out choices among the first 10 of a list, and of a list by popularity; NaN if unknown.
    recall: float = float("nan")
    popular_recall: float = float("nan")
    informative: bool = False  # whether its lists clearly beat chance
    tuned_on: int = 0  # choices

    @property
    def rank(self) -> int:
        return self.loadings.shape[1]

    def suits(self, histories: csr_array) -> bool:
        """Whether the log has grown so little since the tuning that a refresh will do."""
        return histories.nnz <= _MOST_GROWTH * self.tuned_on

    @property
    def eigenvalues(self) -> NDArray:
        return np.einsum("ij,ij->j", self.loadings, self.loadings, dtype=float)
