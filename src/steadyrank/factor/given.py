"""The noise around factors that were fitted elsewhere, so that they too give outliers and intervals."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from steadyrank.backends.cpu.threads import serial_blas
from steadyrank.core.observations import Observations
from steadyrank.factor import shapes, starts
from steadyrank.factor.column_sample import ColumnSample
from steadyrank.factor.export import from_factors
from steadyrank.factor.likelihoods import GAUSSIAN_DOF, Cavity, StudentNoise
from steadyrank.factor.posterior import HeldOutErrors, Posterior
from steadyrank.factor.posterior.calibration import Calibration
from steadyrank.factor.posterior.folding import without_empty_rows
from steadyrank.factor.priors.columns import ColumnPrior
from steadyrank.factor.priors.rows import RowPrior
from steadyrank.factor.rows import RowSide, standard_block
from steadyrank.factor.sampling import some_rows
from steadyrank.factor.scaling import ColumnScales, Kind
from steadyrank.factor.settings import SETTINGS
from steadyrank.factor.sweep import Approximation

_GROSS = 6.0  # robust deviations
_DOFS = np.array([4.0, 6, 10, 20, GAUSSIAN_DOF])
_SWEEPS = 12


class GivenFit(NamedTuple):
    """In column units.

    The residuals are those of the `held` cells when left out: the fit's, and the centres'.
    """

    row_factors: NDArray
    col_factors: NDArray
    row_offsets: NDArray
    col_offsets: NDArray
    held: Observations
    residuals: NDArray
    plain_residuals: NDArray


def posterior_around(given: GivenFit, cells: Observations, kind: Kind, scales: ColumnScales) -> Posterior:
    """In column units, with the very means that were given. No row or column of `cells` is empty."""
    width = cells.shape[1]
    likelihood, clean = _student_noise(given.residuals, scales.floors, given.held.cols)
    posterior = from_factors(kind, *given[:2], np.zeros(width), np.ones(width), likelihood, given.row_offsets)
    posterior = replace(
        posterior,
        col_offsets=given.col_offsets,
        col_covariances=np.zeros((width, posterior.rank + 2, posterior.rank + 2), np.float32),
    )
    if kind == "table":
        with serial_blas():
            posterior, clean = _with_shapes(posterior, given, cells, scales)
    errors = (np.sqrt(np.mean(each[clean] ** 2)) for each in (given.residuals, given.plain_residuals))
    return replace(posterior, held_out=HeldOutErrors(*errors) if clean.any() else HeldOutErrors())


def _student_noise(residuals: NDArray, floors: NDArray, cols: NDArray) -> tuple[StudentNoise, NDArray]:
    """One t distribution for all residuals, matched at their quantiles; and which of them are clean."""
    sizes, least = np.abs(residuals), np.sqrt(SETTINGS.least_noise)
    clean = sizes <= _GROSS * np.maximum(1.4826 * np.median(sizes) + least, np.sqrt(floors)[cols])
    half, most, tail = np.maximum(np.quantile(sizes[clean], [0.5, 0.9, 0.98]), least)
    dof = float(_DOFS[np.abs(stdtrit(_DOFS, 0.99) / stdtrit(_DOFS, 0.75) - tail / half).argmin()])
    noise = np.full(len(floors), max(most / stdtrit(dof, 0.95), least) ** 2)
    return StudentNoise(noise=noise, floors=floors, dof=dof, outlier_share=float(1 - clean.mean())), clean


def _with_shapes(
    posterior: Posterior, given: GivenFit, cells: Observations, scales: ColumnScales
) -> tuple[Posterior, NDArray]:
    """Learn all but the columns as the automatic model does, and calibrate on the held cells."""
    system, held = posterior.system, given.held
    share = min(SETTINGS.shape_sample / np.bincount(cells.cols).min(), 1)
    sample = without_empty_rows(some_rows(cells, share, 0))[1]
    first = StudentNoise(
        noise=np.full(len(scales.units), SETTINGS.first_noise), floors=scales.floors, dof=4.0
    )
    block = standard_block(sample, posterior.col_centres, posterior.col_units)
    state = Approximation(block, scales, first, RowPrior(system.mixture), ColumnPrior())
    state.means, state.covariances = system.means, system.covariances
    state.side = side = RowSide(block, posterior.rank + 2, system.dtype)
    starts.fit_afresh(side, state.row_model())
    for sweep in range(_SWEEPS + 4):
        state.sweep(columns=False)
        if sweep in (_SWEEPS - 1, _SWEEPS + 3):
            state.likelihood = shapes.shaped_noise(state, SETTINGS.tolerant_dof, 0.0)
    if share < 1:
        block = standard_block(cells, posterior.col_centres, posterior.col_units)
        side = RowSide(block, posterior.rank + 2, state.dtype)
        side.means[:, :-2] = given.row_factors
        starts.resume(side, state.row_model(), np.ones(len(side.lengths)))
    posterior = replace(
        posterior,
        likelihood=state.likelihood,
        prior=state.row_prior.mixture,
        scale_prior=state.row_scales,
        row_scales=side.scales(state.row_scales.dof),
        typical_doubts=state.row_variances,
        learned_from=len(sample),
    )
    judged = side.in_given_order(side.clean)
    outlying = np.isin(
        held.rows.astype(np.int64) * held.shape[1] + held.cols,
        (cells.rows.astype(np.int64) * held.shape[1] + cells.cols)[~judged],
    )
    cols, _, variances, row_scales, _ = posterior.prediction(held.rows, held.cols)
    means = held.values - given.residuals
    cavity = Cavity(cols, held.values, means, given.residuals, variances, variances, variances, row_scales)
    lines = ColumnSample.of(cavity, ~outlying, scales.least_noise)
    return replace(posterior, calibration=Calibration.of(lines, scales, correct=False)), ~outlying
