"""Add observations to a posterior without a refit."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.gaussian import absorb_cells
from steadyrank.backends.cpu.threads import serial_blas
from steadyrank.core.observations import Observations
from steadyrank.factor import starts
from steadyrank.factor.pieces import row_sums
from steadyrank.factor.posterior.doubt import doubt_by_count
from steadyrank.factor.posterior.folding import in_all_rows, resume, runs, store_rows
from steadyrank.factor.posterior.posterior import ROW_FIELDS, Posterior
from steadyrank.factor.posterior.unobserved import with_unobserved_columns
from steadyrank.factor.rows import RowSide

_PEERS = 400
_LEANING = 0.02  # of a row's cells


def absorb(posterior: Posterior, seen: Observations, new: NDArray, col_counts: NDArray) -> Posterior:
    """The posterior that also knows the observations marked `new`. The priors and the noise stay as they are.

    `seen` holds the rows that have new observations, with their earlier ones too. Its shape may add rows
    after the posterior's, and for ratings columns. Those rows are solved again; the columns take a Kalman
    update. `col_counts` include the new observations.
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
        _start_from_peers(posterior, known, col_counts)
    rows, system = {name: getattr(posterior, name) for name in ROW_FIELDS}, posterior.system
    means, covariances = system.means.copy(), system.covariances
    if covariances.ndim == 2:
        covariances = covariances[..., None] * np.eye(means.shape[1])
    elif not added:  # or they are a copy already, which the row model packs before the first update
        covariances = covariances.copy()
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
                _follow_new_columns(run.side, posterior, seen.shape[1] - added)
            store_rows(rows, run.rows, run.side, posterior)
    return posterior


def _follow_new_columns(side: RowSide, posterior: Posterior, first_new: int) -> None:
    """Solve again the rows that lean on columns which were unknown a moment ago."""
    leaning = row_sums((side.block.cols >= first_new).astype(np.float32), side.block.indptr)
    if len(rows := np.flatnonzero(leaning > _LEANING * side.lengths)):
        part = side.part(rows)
        part.settle(posterior.row_model(), 0)
        side.adopt(rows, part)


def _start_from_peers(posterior: Posterior, known: NDArray, col_counts: NDArray) -> None:
    """A new column is taken to be like the known ones that are about as often observed."""
    levels, logs = np.column_stack([posterior.col_factors, posterior.col_offsets]), np.log1p(col_counts)
    means, covariances = np.insert(levels, posterior.rank, 0, axis=1), posterior.col_covariances
    if (count := min(_PEERS, known.sum() // 4)) <= 2 * means.shape[1]:
        return
    for log in np.unique(logs[~known]):
        peers, cols = np.argsort(np.abs(logs[known] - log), kind="stable")[:count], ~known & (logs == log)
        centre, spread = levels[peers].mean(axis=0), np.cov(means[peers].T)
        posterior.col_factors[cols], posterior.col_offsets[cols] = centre[:-1], centre[-1]
        covariances[cols] = covariances[peers].mean(axis=0) + (
            spread if covariances.ndim == 3 else np.diag(spread)
        )
