"""Checks of the weights on the observations, and of those in the nuclear norm."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from steadyrank.core.errors import InputError
from steadyrank.core.matrices import Matrix, as_observations
from steadyrank.core.observations import Observations, as_real
from steadyrank.core.team import current_team


def weighted_observations(matrix: Matrix, weights: ArrayLike) -> tuple[Observations, NDArray]:
    """The observations that have weight, and their weights scaled to a mean of 1."""
    weights, seen = for_each_observation(matrix, weights, "weights"), as_observations(matrix)
    kept = weights > 0
    mass, count = current_team().total(np.array([weights.sum(dtype=float), np.count_nonzero(kept)]))
    if not (np.isfinite(weights).all() and weights.min(initial=0) >= 0 and count):
        raise InputError("weights must be finite, at least 0, and not all 0")
    return seen if kept.all() else seen.take(kept), weights[kept] / (mass / count)


def for_each_observation(matrix: Matrix, given: ArrayLike, name: str) -> NDArray:
    """From an entry for each of the matrix's values, or for each of its cells."""
    entries, seen = as_real(given, name), as_observations(matrix)
    if isinstance(matrix, Observations) and entries.shape == matrix.values.shape:
        entries = entries[~np.isnan(matrix.values)]
    elif entries.shape == matrix.shape:
        entries = entries[seen.rows, seen.cols]
    if entries.shape != seen.values.shape:
        raise InputError(
            f"{name} must have one entry for each of the {len(seen)} observations, "
            f"or the data's shape {seen.shape}; their shape is {entries.shape}"
        )
    return entries


def checked_norm_weights(
    norm_weights: tuple[ArrayLike, ArrayLike], shape: tuple[int, ...]
) -> tuple[NDArray, NDArray]:
    rows, cols = (as_real(side, "norm_weights").astype(float) for side in norm_weights)
    if (*rows.shape, *cols.shape) != shape or not all(
        ((side > 0) & (side < np.inf)).all() for side in (rows, cols)
    ):
        raise InputError(
            f"norm_weights must be two arrays of positive numbers, of lengths {shape[0]} and {shape[1]}"
        )
    return rows, cols
