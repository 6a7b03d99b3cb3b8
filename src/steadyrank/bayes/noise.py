"""The noise level of each column and the weight of the tails, from the sums of a pass."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln, digamma, polygamma

from steadyrank.estimate.rows import GAUSSIAN_DOF, LEAST_NOISE, RowSide
from steadyrank.kernels.posterior import BINS, BINS_PER_UNIT, LOWEST_BIN

MOST_OUTLIERS = 0.45
_DOFS = np.append(np.geomspace(1, 64, 25), [100, 200, GAUSSIAN_DOF])[:, None]
_RATIOS = np.exp(LOWEST_BIN + (np.arange(BINS) + 0.5) / BINS_PER_UNIT)
_ROW_DOFS = np.array([3, 4.5, 7, 10, 15, 25, 50, 150, GAUSSIAN_DOF])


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
    peaks = np.exp(-betaln(0.5, _DOFS / 2)) / np.sqrt(_DOFS)
    squares, shares = np.ones_like(_DOFS), np.full_like(_DOFS, 0.05)
    for _ in range(25):  # expectation-maximisation, for every dof at once
        base = 1 + ratios / (_DOFS * squares)
        clean = (1 - shares) * peaks / np.sqrt(squares) * base ** (-(_DOFS + 1) / 2)
        density = clean + shares * wild
        members = counts * clean / density
        weights = members / base
        squares = np.clip(weights @ ratios / (weights.sum(axis=1) + 1e-300), 0.1, 10)[:, None]
        shares = np.clip(1 - members.sum(axis=1) / counts.sum(), 1e-6, MOST_OUTLIERS)[:, None]
    # A slight prior for light tails decides when there are few scores.
    best = np.argmax(np.log(density) @ counts - 5 / _DOFS[:, 0])
    return float(_DOFS[best, 0]), float(np.sqrt(squares[best, 0])), float(shares[best, 0])


def row_tails(side: RowSide) -> float:
    """The likeliest degrees of freedom of the rows' scales, given each row's misfit and count."""
    used = side.rows.counts >= 1
    counts, misfits = side.rows.counts[used], side.rows.misfits[used]
    logs = side.block.total(np.array([np.log(misfits / counts + LEAST_NOISE) @ counts, counts.sum()]))
    misfits = misfits / np.exp(logs[0] / max(logs[1], 1))
    likelihood = [
        -np.sum(
            (dof + counts) / 2 * np.log1p(misfits / dof)
            + counts / 2 * np.log(dof)
            + betaln(dof / 2, counts / 2)
        )
        for dof in _ROW_DOFS
    ]
    return float(_ROW_DOFS[np.argmax(side.block.total(np.array(likelihood)) - 10 / _ROW_DOFS)])
