"""Robust matrix completion: the estimators of Elsener and van de Geer."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from steadyrank.convex.dispatch.entry import exact_call
from steadyrank.convex.pipeline.autosave import CheckpointPath, as_autosave
from steadyrank.convex.pipeline.censoring import in_block_order
from steadyrank.convex.pipeline.formulation import Bounds, Formulation
from steadyrank.convex.pipeline.largest_penalty import largest_penalty
from steadyrank.convex.pipeline.scaled_data import scale_data
from steadyrank.convex.pipeline.weights import checked_norm_weights, weighted_observations
from steadyrank.convex.solution import Solution
from steadyrank.convex.solvers import factored, proximal_gradient
from steadyrank.core.arguments import require_count, require_positive
from steadyrank.core.devices import Device
from steadyrank.core.errors import InputError, InputTypeError
from steadyrank.core.matrices import Absent, Matrix, as_observations
from steadyrank.core.observations import Observations
from steadyrank.core.progress import Progress, Step, reporter
from steadyrank.core.team import current_team
from steadyrank.losses.cellwise import CellLoss
from steadyrank.losses.censored import CensoredCost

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
    censored: ArrayLike | None = None,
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
        censored: Shaped as `weights`: -1 where the truth is at most the value, 1 at least, else 0. The loss
            is flat on that side. A frame's cells such as `<0.05` set it.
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
        _formulate(data, loss, bounds, weights, censored, norm_weights, max_rank, solver, radius),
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
    censored: ArrayLike | None = None,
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
    formulation = _formulate(data, loss, bounds, weights, censored, norm_weights, max_rank, solver, None)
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


def _formulate(
    matrix: Matrix,
    loss: CellLoss,
    bounds: Bounds,
    weights: ArrayLike | None,
    censored: ArrayLike | None,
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
    parts = loss.parts()
    if censored is not None:
        matrix, sides, weights = in_block_order(matrix, censored, weights)
        parts = replace(parts, outliers=CensoredCost(**vars(parts.outliers), sides=sides))
    if weights is not None:
        matrix, weights = weighted_observations(matrix, weights)
        prices, count = weights, current_team().total(float(weights.sum()))
    if norm_weights is not None:
        if bounds is not None:
            raise InputError("norm_weights cannot be combined with bounds")
        scales, seen = checked_norm_weights(norm_weights, matrix.shape), as_observations(matrix)
        stretch = scales[0][seen.rows] * scales[1][seen.cols]
        matrix = Observations(seen.rows, seen.cols, seen.values * stretch, seen.shape)
        prices = (1.0 if prices is None else prices) / stretch
        weights = prices / stretch
    may_be_dense = solver == "auto" and radius is None and max_rank is None and censored is None
    scaled = scale_data(matrix, may_be_dense=may_be_dense, weights=weights, prices=prices)
    return Formulation(
        scaled,
        parts,
        radius=None if radius is None else require_positive(radius, "radius"),
        count=count or scaled.block.count,
        max_rank=None if max_rank is None else require_count(max_rank, "max_rank"),
        norm_weights=scales,
        solver=_SOLVERS[solver],
    )
