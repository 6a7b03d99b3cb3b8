"""Add observations to a posterior without a refit."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.gaussian import absorb_cells
from steadyrank.backends.cpu.threads import serial_blas
from steadyrank.core.observations import Observations
from steadyrank.factor import starts
from steadyrank.factor.posterior.doubt import doubt_by_count
from steadyrank.factor.posterior.folding import in_all_rows, resume, runs, store_rows
from steadyrank.factor.posterior.posterior import ROW_FIELDS, Posterior
from steadyrank.factor.posterior.unobserved import with_unobserved_columns


def absorb(posterior: Posterior, seen: Observations, new: NDArray) -> Posterior:
    """The posterior that also knows the observations marked `new`. The priors and the noise stay as they are.

    `seen` holds the rows that have new observations, with their earlier ones too. Its shape may add rows
    after the posterior's, and for ratings columns. Those rows are solved again; the columns take a Kalman
    update.
    """
    posterior = in_all_rows(posterior.by_row_alone(), np.arange(posterior.shape[0]), seen.shape[0])
    if (added := seen.shape[1] - posterior.shape[1]) > 0:
        known = np.arange(seen.shape[1]) < posterior.shape[1]
        centres, units = (
            np.pad(each, (0, added), "edge") for each in (posterior.col_centres, posterior.col_units)
        )
        if posterior.col_centres.min() < posterior.col_centres.max():
            centres[~known] = posterior.col_centres.mean()
        posterior = replace(with_unobserved_columns(posterior, known), col_centres=centres, col_units=units)
    rows, system = {name: getattr(posterior, name) for name in ROW_FIELDS}, posterior.system
    means, covariances = system.means.copy(), system.covariances
    covariances = (
        covariances.copy() if covariances.ndim == 3 else covariances[..., None] * np.eye(means.shape[1])
    )
    with serial_blas():
        for run in (solved := list(runs(posterior, seen))):
            side = run.side
            if posterior.kind == "ratings":
                resume(posterior, run)
            else:
                starts.fit_afresh(side, posterior.row_model())
            # A line that only repeats an earlier one is not new.
            old = np.zeros(len(side.weights), bool)
            old[np.arange(len(old))[run.originals][~new[run.places]]] = True
            places = np.flatnonzero(~old[side.block.order] & (side.weights > 0))
            owners, cols = (
                np.searchsorted(side.block.indptr, places, "right") - 1,
                side.block.cols[places].astype(int),
            )
            support = side.counts[owners] / posterior.typical_count
            doubts = doubt_by_count(posterior.prior_doubts[cols], posterior.typical_doubts[cols], support)
            noise = side.scales(system.dof)[owners] * (system.noise[cols] / side.weights[places] + doubts)
            values = side.site_values[places].astype(float)
            absorb_cells(cols, side.means[owners].astype(float), values, noise, means, covariances)
        posterior = replace(
            posterior,
            col_factors=means[:, :-2].copy(),
            col_offsets=means[:, -1].copy(),
            col_covariances=covariances,
        )
        for run in solved:
            if added > 0:
                run.side.settle(posterior.row_model(), 0)
            store_rows(rows, run.rows, run.side, posterior)
    return posterior
