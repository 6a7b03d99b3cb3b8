"""The exact decompositions as models, which can place and score new rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.automatic.components import Subspace
from steadyrank.automatic.model import Model
from steadyrank.automatic.scale import Scale
from steadyrank.estimate import Estimate
from steadyrank.exact import pursuit
from steadyrank.exact.solution import Solution
from steadyrank.matrices import Matrix, as_observations
from steadyrank.observations import Observations
from steadyrank.tables.table import Table, read_table

EXACT = ("pcp", "stable_pcp", "sqrt_pcp", "outlier_pursuit")
_DOF = 4.0
# Exact recovery leaves no residual to take a noise level from. This share of the signal stands in for it.
_LEAST_NOISE = 1e-3


def decompose(matrix: Matrix, formulation: str, **options: Any) -> tuple[Model, Solution, NDArray]:
    """Solve the formulation for the data less its column medians.

    The last result marks the ordinary rows: those with data, less the outliers of Outlier Pursuit.
    """
    table = read_table(matrix)
    seen = as_observations(table.matrix)
    medians = _medians(seen)
    centred = Observations(seen.rows, seen.cols, seen.values - medians[seen.cols], seen.shape)
    data = centred if isinstance(matrix, Observations) else matrix - medians
    axis = {"axis": "rows"} if formulation == "outlier_pursuit" else {}
    solution = getattr(pursuit, formulation)(data, **options, **axis, progress=False)
    ordinary = np.bincount(seen.rows, minlength=seen.shape[0]) > 0
    if axis:
        clean = ordinary & (np.ravel(abs(solution.sparse()).sum(axis=1)) == 0)
        ordinary = clean if 2 * clean.sum() > ordinary.sum() else ordinary
    return _model(table, centred, medians, solution, ordinary), solution, ordinary


def _medians(seen: Observations) -> NDArray:
    """Of each column; 0 for an empty one."""
    ends = np.bincount(seen.cols, minlength=seen.shape[1]).cumsum()
    columns = np.split(seen.values[np.argsort(seen.cols, kind="stable")], ends[:-1])
    return np.array([np.median(column) if len(column) else 0 for column in columns], seen.values.dtype)


def _model(
    table: Table, centred: Observations, medians: NDArray, solution: Solution, ordinary: NDArray
) -> Model:
    """The `ordinary` rows give the centre, the components, and the prior for new rows."""
    height, width = centred.shape
    factors = (solution.U * solution.s).astype(np.float64)
    centre = factors[ordinary].mean(axis=0)
    factors -= centre
    # Medians lie off the subspace, which costs the solution a direction that centring frees again.
    _, sizes, turn = np.linalg.svd(factors[ordinary], full_matrices=False)
    turn = turn[sizes > _LEAST_NOISE * sizes.max(initial=0)]
    sample = centred.take(np.random.default_rng(0).integers(len(centred), size=min(len(centred), 100_000)))
    misses = np.abs(sample.values - solution.predict(sample.rows, sample.cols))
    spread = np.abs(sample.values[sample.values != 0])
    unit = float(np.median(spread)) if len(spread) else 1.0
    col_counts = np.bincount(centred.cols, minlength=width)
    estimate = Estimate(
        kind="table",
        row_factors=factors[ordinary] @ turn.T / unit,
        col_factors=(turn @ solution.Vt).T,
        row_offsets=np.zeros(np.count_nonzero(ordinary)),
        col_offsets=medians + centre @ solution.Vt,
        col_units=np.full(width, unit),
        col_noise=np.full(width, max(1.4826 * np.median(misses) / unit, _LEAST_NOISE) ** 2),
        dof=_DOF,
    )
    # The prior stays that of the ordinary rows.
    estimate = replace(
        estimate,
        row_factors=factors @ turn.T / unit,
        row_offsets=np.zeros(height),
        row_noise=np.empty(0),
        row_counts=np.empty(0),
    )
    return Model(
        table=table,
        estimate=estimate,
        scale=Scale.of(table, False, None),
        subspace=Subspace.of(estimate, ordinary, col_counts > 0),
        col_counts=col_counts,
        missing=[],
        absent="missing",
    )
