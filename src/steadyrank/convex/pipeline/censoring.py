"""Censored observations, in the order in which a block will store them."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from steadyrank.convex.pipeline.weights import for_each_observation
from steadyrank.core.errors import InputError
from steadyrank.core.matrices import Matrix, as_observations
from steadyrank.core.observations import Observations


def in_block_order(
    matrix: Matrix, censored: ArrayLike, weights: ArrayLike | None
) -> tuple[Observations, NDArray, NDArray | None]:
    """The observations that have weight, their sides and weights. A block's rows are the longer side."""
    seen, sides = as_observations(matrix), for_each_observation(matrix, censored, "censored")
    if np.asarray(censored).dtype == bool or not np.isin(sides, (-1, 0, 1)).all():
        raise InputError("censored must hold -1 (at most the value), 1 (at least the value) or 0 (exact)")
    order = np.argsort(seen.cols if seen.shape[0] < seen.shape[1] else seen.rows, kind="stable")
    if weights is not None:
        weights = for_each_observation(matrix, weights, "weights")
        weights = weights[order := order[weights[order] != 0]]
    return seen.take(order), sides[order].astype(np.int8), weights
