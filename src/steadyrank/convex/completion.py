"""Robust matrix completion: the estimators of Elsener and van de Geer."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from steadyrank.backends.block import Piece
from steadyrank.backends.cpu.threads import serial_blas
from steadyrank.convex.dispatch.entry import exact_call
from steadyrank.convex.duality.dual import Dual, norm_bound
from steadyrank.convex.pipeline.autosave import CheckpointPath, as_autosave
from steadyrank.convex.pipeline.formulation import Bounds, Formulation
from steadyrank.convex.pipeline.scaled_data import lay_out
from steadyrank.convex.solution import Solution
from steadyrank.convex.solvers import factored, proximal_gradient
from steadyrank.core.arguments import require_count, require_positive
from steadyrank.core.devices import Device
from steadyrank.core.errors import InputError, InputTypeError
from steadyrank.core.matrices import Absent, Matrix, as_observations
from steadyrank.core.observations import Observations, as_real
from steadyrank.core.progress import Progress, Step, reporter
from steadyrank.core.team import current_team
from steadyrank.losses.cellwise import CellLoss

Solver = Literal["auto", "factored", "proximal_gradient"]
NormWeights = tuple[ArrayLike, ArrayLike] | None
_SOLVERS = {"auto": None, "factored": factored, "proximal_gradient": proximal_gradient}
_PATH_LENGTH, _PATH_RANGE = 10, 30.0


@exact_call
def solve(
    data: Any,
    loss: CellLoss,
    penalty: float | None = None,
    *,
    radius: float | None = None,
    bounds: Bounds = None,
    weights: ArrayLike | None = None,
    norm_weights: NormWeights = None,
    max_rank: int | None = None,
    solver: Solver = "auto",
    absent: Absent = "missing",
    tol: float = 1e-3,
    max_iter: int | None = None,
    warm_start: Solution | None = None,
    progress: Progress = None,
    checkpoint: CheckpointPath = None,
    device: Device = None,
) -> Solution:
    """Minimise mean(loss(y - B[cell])) + `penalty` ||B||_*, to a certified relative gap of `tol`.

    Args:
        data: An array with NaN for gaps, a masked array, a sparse matrix, a table or `Observations`.
            A Dask array, or a Dask data frame of row, column and value, is solved on the current cluster.
        loss: `Huber(kappa)`, `Absolute()`, `Quantile(level)` or `Squared()`.
        penalty: The weight of the nuclear norm.
        radius: In place of `penalty`: minimise the loss alone, subject to ||B||_* <= radius.
        bounds: `(low, high)` for every cell of B, observed or not. Either side may be None.
        weights: One for each observation, or an array of the data's shape. The mean is then weighted.
        norm_weights: `(a, b)`, positive, for the norm ||diag(a) B diag(b)||_*. Not with `bounds`.
        max_rank: A cap on the rank. If it binds, the gap stays above `tol` and a warning says so.
        solver: "auto" picks the dense or the factored solver; "proximal_gradient" is the paper's Algorithm 1.
        absent: "zero" reads the cells that a sparse matrix does not store as observed zeros.
        max_iter: The most iterations to take.
        warm_start: An earlier `Solution` of the same shape to start from.
        progress: True, False, or a function that takes each `Step`. None shows long work on a terminal.
        checkpoint: A file that the run is saved to at intervals. The same call goes on from it.
        device: "cuda" solves on a GPU, through PyTorch. A tensor as `data` selects its own device.
    """
    if (penalty is None) == (radius is None):
        raise InputError("give either penalty or radius")
    formulation = replace(
        _formulate(data, loss, bounds, weights, norm_weights, max_rank, solver, radius),
        penalty=None if penalty is None else require_positive(penalty, "penalty"),
    )
    return formulation.solve(bounds, tol, max_iter, warm_start, progress, checkpoint)


@exact_call
def solve_path(
    data: Any,
    loss: CellLoss,
    penalties: Sequence[float] | NDArray | None = None,
    *,
    bounds: Bounds = None,
    weights: ArrayLike | None = None,
    norm_weights: NormWeights = None,
    max_rank: int | None = None,
    solver: Solver = "auto",
    absent: Absent = "missing",
    tol: float = 1e-3,
    max_iter: int | None = None,
    warm_start: Solution | None = None,
    progress: Progress = None,
    checkpoint: CheckpointPath = None,
    device: Device = None,
) -> list[Solution]:
    """`solve` at each of `penalties`, each started from the one before. Give them in falling order.

    The default is 10 penalties, evenly spaced in the logarithm, from the smallest that gives B = 0 down to
    a thirtieth of it. Each solution has its `penalty`.
    """
    formulation = _formulate(data, loss, bounds, weights, norm_weights, max_rank, solver, None)
    if penalties is None:
        penalties = largest_penalty(formulation) * np.geomspace(1, 1 / _PATH_RANGE, _PATH_LENGTH)
    penalties = [require_positive(penalty, "each of penalties") for penalty in penalties]
    report, path = reporter(progress), list[Solution]()
    if saves := as_autosave(checkpoint):
        saves.claim(partial(formulation.identity, bounds, penalties))
        saves.last_stage = len(penalties) - 1

    def report_path(step: Step) -> None:
        report(Step("path", (len(path) + step.done) / len(penalties), step.detail))

    for penalty in penalties:
        warm_start = replace(formulation, penalty=penalty).solve(
            bounds, tol, max_iter, warm_start, report_path, saves
        )
        path.append(warm_start)
    return path


def largest_penalty(formulation: Formulation) -> float:
    """The penalty from which B = 0 is optimal: the spectral norm of the loss's slopes there."""
    problem, _ = replace(formulation, penalty=1 / formulation.count).problem(None, 1e-3)
    block, softness = problem.block.astype(float), problem.loss.fixed_softness or 1e-12 * problem.scale
    slopes = block.empty(block.values.shape, float)
    split = problem.loss.outliers.split(block, lambda piece: block.values[piece.index], softness)

    def fill(piece: Piece) -> None:
        noise = split.noise(piece, block.residual(piece, np.zeros_like(slopes[piece.index])))
        slopes[piece.index] = noise / softness * (1.0 if piece.weights is None else piece.weights)

    with serial_blas():
        block.map(fill)
        norm, _ = norm_bound(Dual([(block, slopes)]), 0.0, 1e-2, insist=True)
    return norm * (1 + 1e-5) / formulation.count or 1.0


def _formulate(
    matrix: Matrix,
    loss: CellLoss,
    bounds: Bounds,
    weights: ArrayLike | None,
    norm_weights: NormWeights,
    max_rank: int | None,
    solver: Solver,
    radius: float | None,
) -> Formulation:
    if not isinstance(loss, CellLoss):
        raise InputTypeError(
            f"loss must be Huber(kappa), Absolute(), Quantile(level) or Squared(), not {loss!r}"
        )
    if solver not in _SOLVERS:
        raise InputError(f"solver must be one of {', '.join(map(repr, _SOLVERS))}, not {solver!r}")
    prices = count = scales = None
    if weights is not None:
        matrix, weights = _weighted(matrix, weights)
        prices, count = weights, current_team().total(float(weights.sum()))
    if norm_weights is not None:
        if bounds is not None:
            raise InputError("norm_weights cannot be combined with bounds")
        scales, seen = checked_norm_weights(norm_weights, matrix.shape), as_observations(matrix)
        stretch = scales[0][seen.rows] * scales[1][seen.cols]
        matrix = Observations(seen.rows, seen.cols, seen.values * stretch, seen.shape)
        prices = (1.0 if prices is None else prices) / stretch
        weights = prices / stretch
    may_be_dense = solver == "auto" and radius is None and max_rank is None
    layout = lay_out(matrix, may_be_dense=may_be_dense, weights=weights, prices=prices)
    return Formulation(
        layout,
        loss.parts(),
        radius=None if radius is None else require_positive(radius, "radius"),
        count=count or layout.block.count,
        max_rank=None if max_rank is None else require_count(max_rank, "max_rank"),
        norm_weights=scales,
        solver=_SOLVERS[solver],
    )


def _weighted(matrix: Matrix, weights: ArrayLike) -> tuple[Observations, NDArray]:
    """The observations that have weight, and their weights scaled to a mean of 1."""
    weights, seen = as_real(weights, "weights"), as_observations(matrix)
    if isinstance(matrix, Observations) and weights.shape == matrix.values.shape:
        weights = weights[~np.isnan(matrix.values)]
    elif weights.shape == matrix.shape:
        weights = weights[seen.rows, seen.cols]
    if weights.shape != seen.values.shape:
        raise InputError(
            f"weights must have one entry for each of the {len(seen)} observations, "
            f"or the data's shape {seen.shape}; their shape is {weights.shape}"
        )
    kept = weights > 0
    mass, count = current_team().total(np.array([weights.sum(dtype=float), np.count_nonzero(kept)]))
    if not (np.isfinite(weights).all() and weights.min(initial=0) >= 0 and count):
        raise InputError("weights must be finite, at least 0, and not all 0")
    return seen if kept.all() else seen.take(kept), weights[kept] / (mass / count)


def checked_norm_weights(
    norm_weights: tuple[ArrayLike, ArrayLike], shape: tuple[int, ...]
) -> tuple[NDArray, NDArray]:
    rows, cols = (as_real(side, "norm_weights").astype(float) for side in norm_weights)
    if (*rows.shape, *cols.shape) != shape or not all(
        ((side > 0) & (side < np.inf)).all() for side in (rows, cols)
    ):
        raise InputError(
            f"norm_weights must be two arrays of positive numbers, of lengths {shape[0]} and {shape[1]}"
        )
    return rows, cols
