"""Random draws from a posterior."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.gaussians import CpuRowSolver
from steadyrank.backends.cpu.threads import serial_blas
from steadyrank.backends.gaussians import Mixture, RowSystem
from steadyrank.core.observations import Observations
from steadyrank.factor.posterior.calibration import Prediction
from steadyrank.factor.posterior.folding import resume, runs
from steadyrank.factor.posterior.posterior import Posterior
from steadyrank.factor.rows import RowSide

_LEAST_FREEDOM = 8.0
_RAREST = 1e-4  # noise beyond this chance would be an outlier


def draws(
    posterior: Posterior, seen: Observations, count: int, rng: np.random.Generator
) -> Iterator[Posterior]:
    """Each has drawn columns, noise levels and prior, and rows drawn given those and the observations `seen`.

    So its `mean` is a draw of the signal, and `with_noise` makes that a draw of the cells.
    """
    system, height = posterior.system, posterior.shape[0]
    with serial_blas():
        for run in (fitted := list(runs(posterior, seen))):
            resume(posterior, run)
        roots = _roots(system.covariances)
    # A column's doubt about its offset is its noise over its count, also where `seen` holds other rows.
    counts = np.maximum(
        np.bincount(seen.cols, minlength=len(roots)),
        system.noise / np.maximum(posterior.col_variances[:, -1], 1e-12 * system.noise),
    )
    freedom, fitted_rows = np.maximum(counts - posterior.rank, _LEAST_FREEDOM), max(height, counts.max())
    for _ in range(count):
        columns = system.means + _times(roots, rng.standard_normal(system.means.shape))
        noise = (system.noise * freedom / rng.chisquare(freedom)).astype(system.noise.dtype)
        prior = _drawn_prior(system.mixture, fitted_rows, rng)
        given = system._replace(means=columns, covariances=np.zeros_like(columns), noise=noise, mixture=prior)
        scales = np.minimum(system.dof / rng.chisquare(system.dof, height), posterior.scale_prior.largest)
        parts = rng.choice(len(prior.weights), height, p=prior.weights)
        rows = prior.means[parts] + _deviations(prior, parts, scales, rng)
        with serial_blas():
            for run in fitted:
                rows[run.rows], scales[run.rows] = _given_cells(run.side, given, rng)
        yield replace(
            posterior,
            col_factors=columns[:, :-2],
            col_offsets=columns[:, -1],
            likelihood=replace(posterior.likelihood, noise=noise),
            row_factors=rows[:, :-2],
            row_offsets=rows[:, -2] * (posterior.kind == "ratings"),
            row_scales=scales,
        )


def with_noise(
    posterior: Posterior, drawn: Posterior, rows: NDArray, cells: Prediction, rng: np.random.Generator
) -> NDArray:
    """A draw of the cells that `posterior` predicts, in the data's units. Noise has its column's shape."""
    cols, chances = cells.cols, rng.uniform(_RAREST, 1 - _RAREST, len(rows))
    noise = drawn.row_scales[rows] * drawn.likelihood.noise[cols]
    if calibration := posterior.calibration:
        # These errors include the row's doubt, which the drawn signal has already.
        errors = calibration.quantile(cells, chances) - calibration.corrected(cells.means, cols)
        errors *= np.sqrt(noise / cells.variances)
    else:
        errors = posterior.interval_factor * np.sqrt(noise) * posterior.likelihood.quantile(chances)
    return drawn.mean(rows, cols) + posterior.col_units[cols] * errors


def _drawn_prior(prior: Mixture, rows: float, rng: np.random.Generator) -> Mixture:
    """Dirichlet weights, and a normal-inverse-Wishart draw of each component, as so many rows leave them."""
    counts, (parts, size) = prior.weights * rows + 1, prior.means.shape
    freedom = counts + _LEAST_FREEDOM + size
    # Bartlett's triangle of a Wishart matrix with mean I.
    triangles = np.tril(rng.standard_normal((parts, size, size)), -1)
    triangles[:, range(size), range(size)] = np.sqrt(rng.chisquare(freedom[:, None] - np.arange(size)))
    roots = np.linalg.solve(triangles, _roots(prior.covariances).mT).mT
    roots *= np.sqrt(freedom - size - 1)[:, None, None]
    means = prior.means + _times(roots, rng.standard_normal((parts, size))) / np.sqrt(counts)[:, None]
    return Mixture(rng.dirichlet(counts), means, roots @ roots.mT)


def _given_cells(side: RowSide, system: RowSystem, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """Each row's component and scale, then its x: the solution for a perturbed prior mean and perturbed
    values.
    """
    whole = side.weighted()
    solved = CpuRowSolver(system).solve(whole, None, leave_out=False)
    parts = np.minimum(
        (solved.shares.cumsum(axis=1) < rng.random((len(side.lengths), 1))).sum(axis=1),
        solved.shares.shape[1] - 1,
    )
    scales = (system.dof + solved.misfits) / rng.chisquare(system.dof + side.counts)
    shifts = _deviations(system.mixture, parts, scales, rng) + (side.shifts if len(side.shifts) else 0)
    variances = np.repeat(scales, side.lengths) * system.noise[whole.cols] / np.maximum(whole.weights, 1e-12)
    values, rows = (
        whole.values + np.sqrt(variances) * rng.standard_normal(len(variances)),
        np.empty_like(shifts),
    )
    for part in np.unique(parts):
        chosen, one = parts == part, Mixture(np.ones(1), *(each[part, None] for each in system.mixture[1:]))
        own = side.weighted(np.flatnonzero(chosen))._replace(
            values=values[np.repeat(chosen, side.lengths)], shifts=shifts[chosen]
        )
        rows[chosen] = CpuRowSolver(system._replace(mixture=one)).solve(own, None, leave_out=False).means
    return rows, scales


def _deviations(mixture: Mixture, parts: NDArray, scales: NDArray, rng: np.random.Generator) -> NDArray:
    """Of rows from their components' means."""
    out = rng.standard_normal((len(parts), mixture.means.shape[1])) * np.sqrt(scales)[:, None]
    for part, root in enumerate(_roots(mixture.covariances)):
        out[parts == part] = out[parts == part] @ root.T
    return out


def _times(roots: NDArray, vectors: NDArray) -> NDArray:
    return roots * vectors if roots.ndim == 2 else np.einsum("jab,jb->ja", roots, vectors)


def _roots(covariances: NDArray) -> NDArray:
    """R with R R' = each covariance, which may be singular, or given by its diagonal."""
    if covariances.ndim == 2:
        return np.sqrt(covariances)
    variances, axes = np.linalg.eigh(covariances.astype(float))
    return (
        axes
        * np.sqrt(np.maximum(variances, 0))[:, None]
        * (np.diagonal(covariances, axis1=1, axis2=2) > 0)[..., None]
    )
