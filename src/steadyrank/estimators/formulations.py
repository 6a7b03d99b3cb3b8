"""The exact decompositions as models, which can place and score new rows."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.sparse import by_column
from steadyrank.convex import pursuit
from steadyrank.convex.solution import Solution
from steadyrank.core.matrices import Matrix, as_observations
from steadyrank.core.observations import Observations
from steadyrank.factor.export import from_factors
from steadyrank.factor.likelihoods import StudentNoise
from steadyrank.factor.posterior import Posterior
from steadyrank.model.blocks import observed_counts
from steadyrank.model.components import Subspace
from steadyrank.model.model import Model
from steadyrank.model.scale import Scale
from steadyrank.tables import read_table

EXACT = ("pcp", "stable_pcp", "sqrt_pcp", "outlier_pursuit")
_DOF = 4.0
_SAMPLE_CELLS = 100_000
# Exact recovery leaves no residual to take a noise level from. This share of the signal stands in for it.
_LEAST_NOISE = 1e-3


def decompose(matrix: Matrix, formulation: str, **options: Any) -> tuple[Model, Solution, NDArray]:
    """Solve the formulation for the data less its column medians.

    The last result marks the ordinary rows: those with data, less the outliers of Outlier Pursuit.
    """
    table = read_table(matrix)
    medians, centred = _centred(table.matrix)
    axis = {"axis": "rows"} if formulation == "outlier_pursuit" else {}
    solution = getattr(pursuit, formulation)(centred, **options, **axis, progress=False)
    row_counts, col_counts = observed_counts(centred)
    ordinary = row_counts > 0
    if axis:
        clean = ordinary & (np.ravel(abs(solution.sparse()).sum(axis=1)) == 0)
        ordinary = clean if 2 * clean.sum() > ordinary.sum() else ordinary
    posterior = _posterior(solution, medians, _sample(centred), ordinary)
    model = Model(
        table=table,
        posterior=posterior,
        scale=Scale.of(table, False, None),
        fixed_subspace=Subspace.of(posterior, ordinary, col_counts > 0),
        col_counts=col_counts,
        missing=[],
        absent="missing",
    )
    return model, solution, ordinary


def _centred(matrix: Matrix) -> tuple[NDArray, Matrix]:
    """Each column's median, 0 for an empty one, and the matrix less those."""

    def medians_of(columns: Iterable[NDArray], dtype: np.dtype) -> NDArray:
        return np.array([np.median(column) if len(column) else 0 for column in columns], dtype)

    if not isinstance(matrix, Observations):
        medians = medians_of((column[~np.isnan(column)] for column in matrix.T), matrix.dtype)
        return medians, matrix - medians
    seen = as_observations(matrix)
    medians = medians_of(by_column(seen.values, seen.cols, seen.shape[1]), seen.values.dtype)
    return medians, Observations(seen.rows, seen.cols, seen.values - medians[seen.cols], seen.shape)


def _sample(matrix: Matrix) -> Observations:
    def drawn(count: int) -> NDArray:
        return np.random.default_rng(0).integers(count, size=min(count, _SAMPLE_CELLS))

    if isinstance(matrix, Observations):
        return matrix.take(drawn(len(matrix)))
    places, (height, width) = np.flatnonzero(~np.isnan(matrix)), matrix.shape
    rows, cols = np.divmod(places[drawn(len(places))], width)
    return Observations(rows, cols, matrix[rows, cols], (height, width))


def _posterior(solution: Solution, medians: NDArray, sample: Observations, ordinary: NDArray) -> Posterior:
    """The `ordinary` rows give the centre and the prior for new rows; the `sample`, the unit and noise."""
    factors = (solution.U * solution.s).astype(np.float64)
    centre = factors[ordinary].mean(axis=0)
    factors -= centre
    # Medians lie off the subspace, which costs the solution a direction that centring frees again.
    _, sizes, turn = np.linalg.svd(factors[ordinary], full_matrices=False)
    turn = turn[sizes > _LEAST_NOISE * sizes.max(initial=0)]
    misses = np.abs(sample.values - solution.predict(sample.rows, sample.cols))
    spread = np.abs(sample.values[sample.values != 0])
    unit = float(np.median(spread)) if len(spread) else 1.0
    noise = np.full(sample.shape[1], max(1.4826 * np.median(misses) / unit, _LEAST_NOISE) ** 2)
    return from_factors(
        "table",
        factors @ turn.T / unit,
        (turn @ solution.Vt).T,
        medians + centre @ solution.Vt,
        np.full(len(noise), unit),
        StudentNoise(noise=noise, floors=np.zeros(len(noise)), dof=_DOF),
        ordinary=ordinary,
    )
