"""Low-rank plus sparse decompositions: the robust PCA family.

Every function takes `bounds` on the low-rank part and `absent`, `tol`, `max_iter`, `warm_start`,
`progress`, `checkpoint` and `device`, as `solve` does. P keeps the observed cells of the p x q matrix M.
"""

from math import inf, sqrt
from typing import Any, Literal

import numpy as np

from steadyrank.backends.block import Line
from steadyrank.convex.dispatch.entry import exact_call
from steadyrank.convex.pipeline.autosave import CheckpointPath
from steadyrank.convex.pipeline.formulation import Bounds, Formulation
from steadyrank.convex.pipeline.repeats import has_repeats, repeated_cell
from steadyrank.convex.pipeline.scaled_data import ScaledData, scale_data
from steadyrank.convex.solution import Solution
from steadyrank.core.arguments import require_positive
from steadyrank.core.devices import Device
from steadyrank.core.errors import InputError
from steadyrank.core.matrices import Absent, Matrix, as_observations, cell_numbers
from steadyrank.core.observations import Observations
from steadyrank.core.progress import Progress
from steadyrank.core.team import current_team
from steadyrank.losses.loss import Loss
from steadyrank.losses.noise import BoundedNoise, NoiseCost, NormNoise, QuadraticNoise
from steadyrank.losses.outliers import CellCost, LineCost, OutlierCost

_AXES: dict[object, Line] = {"rows": "rows", "columns": "columns", 0: "rows", 1: "columns"}


@exact_call
def pcp(
    data: Any,
    sparse_penalty: float | None = None,
    *,
    bounds: Bounds = None,
    absent: Absent = "missing",
    tol: float = 1e-3,
    max_iter: int | None = None,
    warm_start: Solution | None = None,
    progress: Progress = None,
    checkpoint: CheckpointPath = None,
    device: Device = None,
) -> Solution:
    """Principal component pursuit: minimise ||L||_* + w ||S||_1 subject to P(L + S) = P(M).

    w is `sparse_penalty`, by default 1 / sqrt(observed share x max(p, q)).
    """
    scaled = _one_value_a_cell(data)
    loss = Loss(_cell_cost(scaled, sparse_penalty), _noise_within(0))
    return Formulation(scaled, loss).solve(bounds, tol, max_iter, warm_start, progress, checkpoint)


@exact_call
def stable_pcp(
    data: Any,
    noise: float,
    sparse_penalty: float | None = None,
    *,
    bounds: Bounds = None,
    absent: Absent = "missing",
    tol: float = 1e-3,
    max_iter: int | None = None,
    warm_start: Solution | None = None,
    progress: Progress = None,
    checkpoint: CheckpointPath = None,
    device: Device = None,
) -> Solution:
    """`pcp` subject to ||P(M - L - S)||_F <= `noise`: about sigma sqrt(n) for n cells with noise sigma."""
    scaled = _one_value_a_cell(data)
    loss = Loss(_cell_cost(scaled, sparse_penalty), _noise_within(noise))
    return Formulation(scaled, loss).solve(bounds, tol, max_iter, warm_start, progress, checkpoint)


@exact_call
def sqrt_pcp(
    data: Any,
    sparse_penalty: float | None = None,
    noise_penalty: float | None = None,
    *,
    bounds: Bounds = None,
    absent: Absent = "missing",
    tol: float = 1e-3,
    max_iter: int | None = None,
    warm_start: Solution | None = None,
    progress: Progress = None,
    checkpoint: CheckpointPath = None,
    device: Device = None,
) -> Solution:
    """Minimise ||L||_* + w ||S||_1 + m ||P(M - L - S)||_F, which needs no noise level.

    w is as in `pcp`. m is `noise_penalty`, by default sqrt(min(p, q) / 2).
    """
    scaled = _one_value_a_cell(data)
    if noise_penalty is None:
        noise_penalty = sqrt(scaled.block.shape[1] / 2)
    loss = Loss(
        _cell_cost(scaled, sparse_penalty), NormNoise(require_positive(noise_penalty, "noise_penalty"))
    )
    return Formulation(scaled, loss).solve(bounds, tol, max_iter, warm_start, progress, checkpoint)


@exact_call
def outlier_pursuit(
    data: Any,
    sparse_penalty: float | None = None,
    *,
    noise: float = 0,
    axis: Line | Literal[0, 1] = "columns",
    bounds: Bounds = None,
    absent: Absent = "missing",
    tol: float = 1e-3,
    max_iter: int | None = None,
    warm_start: Solution | None = None,
    progress: Progress = None,
    checkpoint: CheckpointPath = None,
    device: Device = None,
) -> Solution:
    """Minimise ||L||_* + w (the sum of C's column norms) subject to ||P(M - L - C)||_F <= `noise`.

    With `axis="rows"` (or 0) the outliers are whole rows. w is `sparse_penalty`. Among q columns only
    1 / sqrt(q) < w < 1 is useful; the default is 2 / sqrt(0.1 q), and at most 0.9.
    Noisy data needs a `noise`; `select_outlier_pursuit` chooses both.
    """
    given, scaled = line_of(axis), _one_value_a_cell(data)
    line = _in_block(scaled, given)
    if sparse_penalty is None:
        sparse_penalty = min(
            2 / sqrt(0.1 * (scaled.block.height if line == "rows" else scaled.block.shape[1])), 0.9
        )
    loss = Loss(LineCost(require_positive(sparse_penalty, "sparse_penalty"), line), _noise_within(noise))
    return Formulation(scaled, loss).solve(bounds, tol, max_iter, warm_start, progress, checkpoint)


@exact_call
def low_rank_plus_sparse(
    data: Any,
    penalty: float,
    sparse_penalty: float,
    *,
    bounds: Bounds = None,
    sparse_bound: float | None = None,
    sparsity: Literal["cells"] | Line = "cells",
    absent: Absent = "missing",
    tol: float = 1e-3,
    max_iter: int | None = None,
    warm_start: Solution | None = None,
    progress: Progress = None,
    checkpoint: CheckpointPath = None,
    device: Device = None,
) -> Solution:
    """The estimator of Klopp, Lounici and Tsybakov. Cells may repeat.

    Minimise mean((y - (L + S)[cell])^2) + `penalty` ||L||_* + `sparse_penalty` ||S||_1, with every
    abs(S) <= `sparse_bound`. `sparsity="columns"` or `"rows"` takes the sum of those norms of S instead.
    """
    if sparsity not in ("cells", "rows", "columns"):
        raise InputError(f"sparsity must be 'cells', 'rows' or 'columns', not {sparsity!r}")
    matrix, repeats, scatter = data, None, 0.0
    if isinstance(matrix, Observations) and has_repeats(matrix := as_observations(matrix)):
        # S is per cell, so repeats enter through their mean and their number.
        _, first, cell, repeats = np.unique(
            cell_numbers(matrix), return_index=True, return_inverse=True, return_counts=True
        )
        means = np.bincount(cell, matrix.values) / repeats
        scatter = current_team().total(float(np.square(matrix.values - means[cell]).sum()))
        matrix = Observations(matrix.rows[first], matrix.cols[first], means, matrix.shape)
    scaled = scale_data(matrix, weights=repeats)
    count = scaled.block.count if repeats is None else scaled.block.total(int(repeats.sum()))
    price = count * require_positive(sparse_penalty, "sparse_penalty")
    bound = inf if sparse_bound is None else require_positive(sparse_bound, "sparse_bound")
    cost: OutlierCost = CellCost(-price, price, bound)
    if sparsity != "cells":
        cost = LineCost(price, _in_block(scaled, sparsity), bound)
    formulation = Formulation(
        scaled,
        Loss(cost, QuadraticNoise(0.5)),
        require_positive(penalty, "penalty"),
        count=count,
        constant=scatter,
    )
    return formulation.solve(bounds, tol, max_iter, warm_start, progress, checkpoint)


def line_of(axis: object) -> Line:
    if axis not in _AXES:
        raise InputError(f"axis must be 'rows' (or 0) or 'columns' (or 1), not {axis!r}")
    return _AXES[axis]


def _one_value_a_cell(matrix: Matrix) -> ScaledData:
    if isinstance(matrix, Observations) and (cell := repeated_cell(matrix := as_observations(matrix))):
        raise InputError(
            f"row {cell[0]}, column {cell[1]} is observed more than once, and this model needs "
            "one value a cell; solve and low_rank_plus_sparse take repeats"
        )
    return scale_data(matrix)


def _cell_cost(scaled: ScaledData, price: float | None) -> CellCost:
    if price is None:
        price = 1 / sqrt(scaled.block.cells_per("columns"))
    price = require_positive(price, "sparse_penalty")
    return CellCost(-price, price)


def _noise_within(radius: float) -> NoiseCost:
    return (
        BoundedNoise(float(radius))
        if require_positive(radius, "noise", or_zero=True)
        else QuadraticNoise(0.0)
    )


def _in_block(scaled: ScaledData, line: Line) -> Line:
    return line if not scaled.transposed else "rows" if line == "columns" else "columns"
