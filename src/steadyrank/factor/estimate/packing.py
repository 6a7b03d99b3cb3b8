"""The model's priors and columns, and their packed forms for `kernels.posterior`."""

from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.special import betaln

from steadyrank.backends.cpu.kernels import trust
from steadyrank.backends.cpu.kernels.gaussian import pack_moments
from steadyrank.backends.cpu.kernels.lanes import LANES, aligned_empty, aligned_zeros, padded, padded_width
from steadyrank.backends.cpu.kernels.records import NUMBERS, Columns, Pattern, Prior, Scratch, Sums
from steadyrank.backends.cpu.threads import parallel_map, ranges

GAUSSIAN_DOF = 1000.0
LEAST_NOISE = 1e-10  # a variance, in column units
SINGLE_NOISE = 1e-2  # above this noise variance, float32 arithmetic is enough for ratings
_LEAST_OUTLIER_SHARE = 1e-3  # so that a model of clean data still resists outliers in new rows


class Mixture(NamedTuple):
    """The prior over rows."""

    weights: NDArray
    means: NDArray
    covariances: NDArray

    def merged(self) -> "Mixture":
        """The one Gaussian with the same mean and covariance."""
        mean = self.weights @ self.means
        gaps = self.means - mean
        covariance = np.tensordot(self.weights, self.covariances, 1) + gaps.T * self.weights @ gaps
        return Mixture(np.ones(1), mean[None], covariance[None])


class Tails(NamedTuple):
    """Degrees of freedom of the rows' scales and of the cells' noise, and the share of gross outliers.

    With a `tolerance`, cells are weighed as if the noise were Gaussian, and are outliers only when far
    out for their predictive variance plus the tolerance. `dof` then describes the errors alone.
    """

    row_dof: float
    dof: float
    outlier_share: float
    tolerance: float


def pack_columns(
    means: NDArray, covariances: NDArray, noise: NDArray, floors: NDArray, dtype: DTypeLike
) -> Columns:
    """`covariances` holds a matrix for each column, or just its diagonal."""
    width, size = means.shape
    moments = aligned_empty((width, padded_width(size * (size + 1) // 2)), dtype)
    means, covariances = (
        padded(means, dtype),
        np.ascontiguousarray(covariances, dtype).reshape(width, -1, size),
    )
    parallel_map(lambda cols: pack_moments(*cols, means, covariances, moments), ranges(width, size**2))
    return Columns(means, moments, np.array(noise, float), np.array(floors, float))


def pack_prior(mixture: Mixture, tails: Tails, dtype: DTypeLike) -> Prior:
    free = mixture.covariances[:, :-1, :-1]
    precisions = np.zeros_like(mixture.covariances)
    precisions[:, :-1, :-1] = np.linalg.inv(free)
    log_weights = np.log(mixture.weights) - np.linalg.slogdet(free)[1] / 2
    dof = GAUSSIAN_DOF if tails.tolerance else float(tails.dof)
    share = max(tails.outlier_share, _LEAST_OUTLIER_SHARE)
    odds = share / (1 - share) * np.sqrt(dof) * np.exp(betaln(0.5, dof / 2))
    means, precisions = padded(mixture.means, dtype), padded(precisions, dtype)
    return Prior(
        log_weights, means, precisions, float(tails.row_dof), dof, float(odds), float(tails.tolerance)
    )


def scratch(columns: Columns, prior: Prior, cell_count: int) -> Scratch:
    """For batches of up to `cell_count` observations."""
    (parts, size, _), dtype = prior.precisions.shape, columns.means.dtype
    lengths = (parts + 2) * [size * (size + 1) // 2] + 6 * [size]
    pattern = Pattern(
        np.zeros(LANES + 1, np.int64), np.empty(cell_count, np.uint32), *np.empty((2, cell_count), dtype)
    )
    by_row = (aligned_zeros((LANES, like.shape[1]), dtype) for like in (columns.moments, columns.means))
    forms, *others = _cut(aligned_zeros((sum(lengths), LANES), dtype), [parts * lengths[0], *lengths[parts:]])
    lengths = [parts, len(NUMBERS), trust.CELL_ROWS]
    doubles = _cut(aligned_zeros((sum(lengths), LANES), float), lengths)
    return Scratch._make([pattern, *by_row, forms.reshape(parts, -1, LANES), *others, *doubles])


def _cut(array: NDArray, lengths: list[int]) -> list[NDArray]:
    return [array[start:end] for start, end in pairwise(accumulate(lengths, initial=0))]


def no_sums(width: int, columns: Columns, prior: Prior) -> Sums:
    moments, targets = (
        aligned_zeros((width, like.shape[1]), like.dtype) for like in (columns.moments, columns.means)
    )
    components = np.zeros((len(prior.means), 1 + moments.shape[1]))
    return Sums(moments, targets, np.zeros((width, 4)), components, np.zeros((trust.BINS, 2)))
