"""Random draws from a posterior."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.threads import serial_blas
from steadyrank.backends.gaussians import Mixture
from steadyrank.core.observations import Observations
from steadyrank.factor.posterior.folding import resume, runs
from steadyrank.factor.posterior.posterior import Posterior
from steadyrank.factor.rows import RowModel, RowSide


def draws(
    posterior: Posterior, seen: Observations, count: int, rng: np.random.Generator
) -> Iterator[Posterior]:
    """Each has drawn columns, and rows drawn given those and the observations `seen` that they were fitted
    to.

    So its `mean` is a draw of the signal, and `likelihood.draw` at its `row_scales` adds the noise.
    """
    system, height = posterior.system, posterior.shape[0]
    with serial_blas():
        for run in (fitted := list(runs(posterior, seen))):
            resume(posterior, run)
        roots = _roots(system.covariances)
    for _ in range(count):
        columns = system.means + np.einsum("jab,jb->ja", roots, rng.standard_normal(system.means.shape))
        given = system._replace(means=columns, covariances=np.zeros_like(columns))
        scales = system.dof / rng.chisquare(system.dof, height)
        scales = np.minimum(scales, posterior.scale_prior.largest)
        parts = rng.choice(len(system.mixture.weights), height, p=system.mixture.weights)
        rows = system.mixture.means[parts] + _deviations(system.mixture, parts, scales, rng)
        with serial_blas():
            for run in fitted:
                rows[run.rows], scales[run.rows] = _given_cells(
                    run.side, RowModel(given, posterior.likelihood, np.inf, None), rng
                )
        yield replace(
            posterior,
            col_factors=columns[:, :-2],
            col_offsets=columns[:, -1],
            row_factors=rows[:, :-2],
            row_offsets=rows[:, -2] * (posterior.kind == "ratings"),
            row_scales=scales,
        )


def _given_cells(side: RowSide, model: RowModel, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """Each row's component and scale, then its x: the solution for a perturbed prior mean and perturbed
    values.
    """
    system, whole = model.system, side.weighted()
    solved = model.solver.solve(whole, None, leave_out=False)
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
        rows[chosen] = (
            RowModel(system._replace(mixture=one), model.likelihood, np.inf, None)
            .solver.solve(own, None, leave_out=False)
            .means
        )
    return rows, scales


def _deviations(mixture: Mixture, parts: NDArray, scales: NDArray, rng: np.random.Generator) -> NDArray:
    """Of rows from their components' means."""
    out = rng.standard_normal((len(parts), mixture.means.shape[1])) * np.sqrt(scales)[:, None]
    for part, root in enumerate(_roots(mixture.covariances)):
        out[parts == part] = out[parts == part] @ root.T
    return out


def _roots(covariances: NDArray) -> NDArray:
    """R with R R' = each covariance, which may be singular, or given by its diagonal."""
    if covariances.ndim == 2:
        return np.sqrt(covariances)[..., None] * np.eye(covariances.shape[1])
    variances, axes = np.linalg.eigh(covariances.astype(float))
    return (
        axes
        * np.sqrt(np.maximum(variances, 0))[:, None]
        * (np.diagonal(covariances, axis1=1, axis2=2) > 0)[..., None]
    )
