"""The prior on a row's scale, which multiplies both its factors' covariance and its noise."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from steadyrank.factor.likelihoods import GAUSSIAN_DOF
from steadyrank.factor.rows import RowSide

_DOFS = np.array([0.5, 1, 2, 3, 4.5, 7, 10, 15, 25, 50, 150, GAUSSIAN_DOF])
_COUNT_BINS = 50  # for each factor of e
_LOG_EDGES = np.arange(-10, 40, 0.25)
_LEAST_LIMIT = 100.0


class RowScales(NamedTuple):
    """Inverse gamma with `dof` degrees of freedom, so that a row as a whole follows Student's t."""

    dof: float = GAUSSIAN_DOF
    largest: float = _LEAST_LIMIT
    """Far beyond the scales of nine rows in ten. A row that needs more is taken for garbage."""

    def updated(self, side: RowSide) -> "RowScales":
        """The likeliest degrees of freedom, given each row's misfit and count."""
        used, total = side.counts >= 1, side.block.total
        counts, misfits = side.counts[used].astype(np.float32), side.misfits[used].astype(np.float32)
        logs = total(np.array([np.log(misfits / counts + 1e-3) @ counts, counts.sum()]))
        misfits = misfits / float(np.exp(logs[0] / max(logs[1], 1)))
        # The gamma functions are slow and smooth in the count, so like counts share them.
        bins = (_COUNT_BINS * np.log(counts)).astype(int)
        members = np.bincount(bins)
        halves, members = (
            np.bincount(bins, counts)[members > 0] / members[members > 0] / 2,
            members[members > 0],
        )
        # It moves little from sweep to sweep.
        near = _DOFS if self.dof == GAUSSIAN_DOF else _DOFS[np.argsort(np.abs(np.log(_DOFS / self.dof)))[:4]]
        dofs = near[:, None]
        likelihood = -(halves * np.log(dofs) + gammaln(dofs / 2) - gammaln(dofs / 2 + halves)) @ members
        likelihood -= [
            np.sum((dof + counts) * np.log1p(misfits / dof), dtype=float) / 2 for dof in near.tolist()
        ]
        dof = float(near[np.argmax(total(likelihood) - 10 / near)])

        places = np.clip((np.log(side.scales(dof)[used]) - _LOG_EDGES[0]) * 4, 0, len(_LOG_EDGES) - 1)
        below = np.cumsum(total(np.bincount(places.astype(int), minlength=len(_LOG_EDGES))))
        middle, high = _LOG_EDGES[np.searchsorted(below, np.array([0.5, 0.9]) * below[-1])]
        return RowScales(dof, float(np.clip(np.exp(high + 3 * (high - middle)), _LEAST_LIMIT, 1e12)))
