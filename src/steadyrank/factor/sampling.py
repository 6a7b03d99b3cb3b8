"""A tall matrix's columns are learned from a sample of its rows."""

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.observations import Observations
from steadyrank.factor.scaling import Kind
from steadyrank.factor.settings import SETTINGS


def share_to_learn_from(kind: Kind, counts: NDArray) -> float:
    """Of the rows, given the columns' counts."""
    if kind == "table":
        share = max(SETTINGS.enough / counts.sum(), SETTINGS.enough_per_column / counts.min())
    else:
        share = max(SETTINGS.enough_ratings / counts.sum(), SETTINGS.ratings_per_column / counts.mean())
    return share if share < 0.5 else 1


def some_rows(cells: Observations, share: float, seed: int) -> Observations:
    if share == 1:
        return cells
    return cells.take((np.random.default_rng(seed).random(cells.shape[0]) < share)[cells.rows])
