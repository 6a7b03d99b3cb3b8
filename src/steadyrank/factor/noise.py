"""The noise level of each column and the weight of the tails, from the sums of a pass."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln, digamma, gammaln, polygamma

from steadyrank.backends.cpu.kernels.lanes import LANES
from steadyrank.backends.cpu.kernels.tails import fit_tails
from steadyrank.backends.cpu.kernels.trust import BINS, BINS_PER_UNIT, LOWEST_BIN
from steadyrank.factor.estimate.packing import GAUSSIAN_DOF, LEAST_NOISE
from steadyrank.factor.estimate.rows import RowSide

MOST_OUTLIERS = 0.45
_DOFS = np.append(np.geomspace(1, 64, 25), [100, 200, GAUSSIAN_DOF])
_PEAKS = np.exp(-betaln(0.5, _DOFS / 2)) / np.sqrt(_DOFS)
_SHAPES = [
    np.stack([np.resize(row[at:], LANES) for row in (_DOFS, _PEAKS)]) for at in range(0, len(_DOFS), LANES)
]
_RATIOS = np.exp(LOWEST_BIN + (np.arange(BINS) + 0.5) / BINS_PER_UNIT)
_ROW_DOFS = np.array([3, 4.5, 7, 10, 15, 25, 50, 150, GAUSSIAN_DOF])
_COUNT_BINS = 200  # for each factor of e


def column_noise(misfit: NDArray, freedom: NDArray) -> NDArray:
    """Each column's variance, drawn to a common one as far as chance explains their differences."""
    common = max(misfit.sum(), LEAST_NOISE) / max(freedom.sum(), 1e-3)
    informed, strength = freedom >= 4, GAUSSIAN_DOF
    if informed.sum() > 1:
        half = freedom[informed] / 2
        logs = np.log(misfit[informed] / freedom[informed] + LEAST_NOISE) + np.log(half) - digamma(half)
        chance = polygamma(1, half)
        centre = np.average(logs, weights=half)
        excess = np.average((logs - centre) ** 2 - chance, weights=half)
        common, strength = np.exp(centre), 2 + 2 / max(excess, 2 / GAUSSIAN_DOF)
    return np.maximum((misfit + strength * common) / (freedom + strength), LEAST_NOISE)


def cell_tails(histogram: NDArray) -> tuple[float, float, float]:
    """The likeliest degrees of freedom and scale of t noise, and share of outliers, for the binned scores."""
    used = histogram[:, 0] > 0
    counts, ratios = histogram[used, 0], _RATIOS[used]
    wild = histogram[used, 1] / (counts * (1 + ratios))
    fits = np.empty((len(_SHAPES), 3, LANES))
    for shapes, out in zip(_SHAPES, fits, strict=True):
        fit_tails(counts, ratios, wild, shapes, MOST_OUTLIERS, out)
    likelihoods, squares, shares = np.hstack(list(fits))[:, : len(_DOFS)]
    best = np.argmax(likelihoods - 5 / _DOFS)  # a slight prior for light tails decides among few scores
    return float(_DOFS[best]), float(np.sqrt(squares[best])), float(shares[best])


def row_tails(side: RowSide) -> float:
    """The likeliest degrees of freedom of the rows' scales, given each row's misfit and count."""
    used = side.rows.counts >= 1
    counts, misfits = side.rows.counts[used], side.rows.misfits[used]
    logs = side.block.total(np.array([np.log(misfits / counts + LEAST_NOISE) @ counts, counts.sum()]))
    misfits = misfits / np.exp(logs[0] / max(logs[1], 1))
    # The gamma functions are slow and smooth in the count, so like counts share them.
    bins = (_COUNT_BINS * np.log(counts)).astype(int)
    members = np.bincount(bins)
    halves, members = np.bincount(bins, counts)[members > 0] / members[members > 0] / 2, members[members > 0]
    dofs = _ROW_DOFS[:, None]
    likelihood = -(halves * np.log(dofs) + gammaln(dofs / 2) - gammaln(dofs / 2 + halves)) @ members
    likelihood -= [(dof + counts) @ np.log1p(misfits / dof) / 2 for dof in _ROW_DOFS]
    return float(_ROW_DOFS[np.argmax(side.block.total(likelihood) - 10 / _ROW_DOFS)])
