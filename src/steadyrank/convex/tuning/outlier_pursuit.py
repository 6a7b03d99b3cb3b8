"""Outlier Pursuit with its weight and noise level chosen from the data."""

from math import sqrt
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.special import stdtrit

from steadyrank.backends.block import Line
from steadyrank.backends.dask import is_dask
from steadyrank.convex.pursuit import line_of, outlier_pursuit
from steadyrank.convex.solution import Solution
from steadyrank.core.arguments import require_chance
from steadyrank.core.devices import is_tensor
from steadyrank.core.errors import InputTypeError
from steadyrank.core.matrices import Matrix, as_observations
from steadyrank.tables import numeric_matrix

# A weight w keeps groups of up to 1 / w^2 like lines out of the low-rank part. These are their shares.
_GROUP_SHARES = 0.005, 0.025, 0.07, 0.17
_LARGEST_WEIGHT = 0.9
_BISECTIONS = 6
_LEAST_NOISE = 1e-2  # of a typical value, to start from
_POWER = 2 / 3  # makes a norm nearly Gaussian (Wilson and Hilferty)


class Selection(NamedTuple):
    """`solution` is that of `outlier_pursuit` at this `sparse_penalty` and `noise`."""

    solution: Solution
    sparse_penalty: float
    noise: float
    outlying: NDArray
    """The positions of the lines that have a sparse part."""


def select_outlier_pursuit(
    data: Any, *, axis: Line | Literal[0, 1] = "columns", false_alarm: float = 1e-3
) -> Selection:
    """`outlier_pursuit` for noisy data in memory.

    At each of a few weights, the noise level rises until a line has a sparse part only if its distance from
    the low-rank part is as rare as `false_alarm`. The weight that finds most lines wins, and in a tie the
    larger, which shrinks less.
    """
    if is_dask(data) or is_tensor(data):
        raise InputTypeError(
            "select_outlier_pursuit takes data in the host's memory, not Dask data or tensors"
        )
    line, matrix = line_of(axis), numeric_matrix(data, "missing")
    count = matrix.shape[line == "columns"]
    # The median and its deviation are themselves in doubt, about as the variance of a third as many.
    deviations = -stdtrit(max(count / 3, 1), require_chance(false_alarm, "false_alarm"))
    weights = sorted({min(1 / sqrt(share * count), _LARGEST_WEIGHT) for share in _GROUP_SHARES}, reverse=True)
    starts = [_solved(matrix, line, weight, 0.0) for weight in weights]
    # If most lines lie exactly in a subspace, there is no noise.
    if exact := [each for each in starts if 2 * len(each.outlying) < count and _is_low_rank(each)]:
        return min(exact, key=lambda each: each.solution.rank)
    found = (_with_least_noise(matrix, line, start, deviations) for start in starts)
    return max(found, key=lambda each: (_is_low_rank(each), len(each.outlying)))


def _is_low_rank(found: Selection) -> bool:
    return 2 * found.solution.rank < min(found.solution.shape)


def _with_least_noise(matrix: Matrix, line: Line, start: Selection, deviations: float) -> Selection:
    """At which only far lines have a sparse part: by doubling, and then by bisection."""
    seen = as_observations(matrix)
    lines = seen.rows if line == "rows" else seen.cols
    counts = np.bincount(lines, minlength=seen.shape[line == "columns"])

    def distances(solution: Solution) -> NDArray:
        """From the subspace, since the penalty's shrinkage leaves long lines a residual within it."""
        misses = (seen.values - solution.predict(seen.rows, seen.cols)).astype(float)
        residuals = coo_array((misses, (seen.rows, seen.cols)), seen.shape)
        within = residuals @ solution.Vt.T if line == "rows" else residuals.T @ solution.U
        return np.sqrt(np.maximum(np.bincount(lines, misses**2, len(counts)) - np.sum(within**2, axis=1), 0))

    def only_far_lines(found: Selection) -> bool:
        sizes = distances(found.solution) ** _POWER
        middle = np.median(known := sizes[counts > 0])
        limit = middle + deviations * 1.4826 * np.median(np.abs(known - middle))
        return bool(np.all(sizes[found.outlying] > limit))

    if not seen.values.any():
        return start
    least = _LEAST_NOISE * float(np.median(np.abs(seen.values[seen.values != 0]))) * sqrt(len(seen))
    typical = float(np.median(distances(start.solution))) * sqrt(len(counts))
    low, best = 0.0, _solved(matrix, line, start.sparse_penalty, max(least, typical))
    while not only_far_lines(best):  # at the data's own norm no line has a sparse part
        low, best = best.noise, _solved(matrix, line, best.sparse_penalty, 2 * best.noise)
    for _ in range(_BISECTIONS):
        found = _solved(matrix, line, best.sparse_penalty, (low + best.noise) / 2)
        low, best = (low, found) if only_far_lines(found) else (found.noise, best)
    return best


def _solved(matrix: Matrix, line: Line, weight: float, noise: float) -> Selection:
    solution = outlier_pursuit(matrix, weight, noise=noise, axis=line, progress=False)
    return Selection(
        solution, weight, noise, np.flatnonzero(abs(solution.sparse()).sum(axis=int(line == "rows")))
    )
