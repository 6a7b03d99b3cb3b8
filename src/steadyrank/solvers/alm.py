"""The solver for dense data: the inexact augmented Lagrangian method (ADMM).

The low-rank matrix has a twin that carries the loss, and another for the box if there is one. Each
iteration is one sweep over the data, which updates the twins and multiplies by a basis, and then a
thresholded SVD within that basis.
"""

from collections.abc import Callable, Iterator
from functools import partial
from math import sqrt

import numpy as np
from numpy.typing import NDArray

from steadyrank.blocks.base import Block, Piece
from steadyrank.certificate import OUTLIER_LIMIT
from steadyrank.dual import Dual
from steadyrank.kernels.dense import shifted_residual, update_twin
from steadyrank.losses.outliers import PieceMap
from steadyrank.problem import Problem, State
from steadyrank.solvers.pace import Refinement, working_dtype
from steadyrank.spectral import Factors, factor_svd, orthonormal, whitener

MAX_ITER = 5000
import os
T = dict(RELAX=1.5, START=3.0, STRIDE=1.6, BAL=1.0, EARLY=1.0, GAIN=0.5, BAND=1.5, EXACT=30.0)
T.update(eval(os.environ.get("ALM", "{}")))


class _Twin:
    """A dense copy of the low-rank matrix, and the multiplier of the constraint that they agree."""

    def __init__(self, block: Block) -> None:
        self.matrix, self.dual = np.zeros(block.shape, block.dtype), np.zeros(block.shape, block.dtype)

    def widen(self) -> None:
        self.matrix = self.matrix.astype(float)
        self.dual = self.dual.astype(float)

    def shifted(self, piece: Piece, data: NDArray, fitted: NDArray, steps: NDArray) -> NDArray:
        flat = (array.ravel() for array in (data, fitted, self.matrix[piece.index], self.dual[piece.index]))
        return shifted_residual(*flat, steps).reshape(fitted.shape)

    def update(self, piece: Piece, data: NDArray, fitted: NDArray, noise: PieceMap, steps: NDArray, target: NDArray) -> NDArray:
        shifted = self.shifted(piece, data, fitted, steps)
        arrays = (fitted, shifted, noise(piece, shifted), self.matrix[piece.index], self.dual[piece.index])
        return update_twin(*(array.ravel() for array in arrays), steps, target.ravel())


def iterate(problem: Problem, start: Factors | None) -> Iterator[State]:
    block = problem.block.astype(working_dtype(problem))
    (height, width), bounds = block.shape, problem.bounds
    twins = [_Twin(block) for _ in range(2 if bounds else 1)]
    rng = np.random.default_rng(0)
    start = start or Factors.zero(block.shape)
    left, right, values = block.prepare(start.scaled_left()), block.prepare(start.right), start.values
    basis = _widened(start.right, max(start.rank + 16, min(width // 16, 64), 24), rng)
    step = next_step = softness = T["START"] * problem.natural_softness() / (3 if problem.loss.fixed_softness else 1)
    relax, refinement, pace = 1.0, Refinement(problem), _Pace()
    while True:
        def steps(softness: float) -> NDArray:
            return np.array([relax, step, next_step, 1 / softness, OUTLIER_LIMIT * problem.scale], block.dtype)

        split, softness = problem.loss.split(
            block,
            lambda piece: twins[0].shifted(piece, block.values[piece.index], piece.sample(left, right), steps(step)),
            step,
            softness,
            accuracy=0.5,
        )
        loss_steps, box_steps, working_basis = steps(softness), steps(step), block.prepare(basis)
        image = np.empty((height, basis.shape[1]), block.dtype)
        sums = np.zeros((len(block.pieces), 2, 5))

        def sweep(piece: Piece) -> NDArray:
            fitted, own = piece.sample(left, right), sums[block.pieces.index(piece)]
            target = np.zeros_like(fitted)
            own[0] = twins[0].update(piece, block.values[piece.index], fitted, split.noise, loss_steps, target)
            if bounds:
                own[1] = twins[1].update(piece, np.zeros_like(fitted), fitted, lambda _, cells: cells - cells.clip(-bounds[1], -bounds[0]), box_steps, target)
            np.matmul(target, working_basis, out=image[piece.rows])
            return np.concatenate([target.T @ image[piece.rows], image[piece.rows].T @ image[piece.rows]])

        products = block.sum_over_cells(sweep)
        (apart, moved, cost, inliers, misfit), (box_apart, box_moved, *_) = block.total(sums.sum(axis=0))
        objective = values.sum() + cost + 1e-300
        primal = problem.loss.outliers.cell_price(block) * (apart + box_apart) / objective if not problem.loss.fixed_softness else 0.0
        if problem.loss.fixed_softness:
            primal = (apart + box_apart) / block.count / problem.scale
        dual_error = sqrt((moved + box_moved) / max(len(values), 1)) / step
        refining = refinement.continues(values, inliers, misfit, block.dtype)
        terms = [(block, twin.dual) for twin in twins]
        box_value = partial(_box_value, block, twins[1].dual, bounds)() if bounds else 0.0
        if os.environ.get("V"): print(len(values), basis.shape[1], f"step {step/problem.natural_softness():.3g} primal {primal:.2e} dual {dual_error:.2e} inl {inliers/block.count:.3f} mis {refinement.misfit:.1e} {refining} soft {softness/step:.3g}")
        yield State(partial(factor_svd, left, right, block.total), len(values), Dual(terms, box_value), softness, primal + dual_error, refining)

        to_basis = whitener(products[width:])
        projected = products[:width] @ (to_basis / len(twins))
        squares, rotation = np.linalg.eigh(projected.T @ projected)
        kept = squares > 1e-15 * squares.max(initial=0)
        singular, rotation = np.sqrt(squares[kept][::-1]), rotation[:, kept][:, ::-1]
        basis = projected @ (rotation / singular)
        values, _ = problem.shrink(singular, next_step / len(twins))
        rank = len(values)
        left, right = image, block.prepare(basis[:, :rank] @ (to_basis @ rotation[:, :rank] * values).T)
        spare = max(8, rank // 8)
        basis = _widened(basis, rank + (max(16, rank // 2) if rank + 2 >= len(squares) else spare), rng)

        ratio = T["BAL"] * primal * (T["EXACT"] if refining else 1) / (dual_error + 1e-300)
        softness += next_step - step
        step, next_step = next_step, next_step * pace.factor(ratio)
        relax = T["RELAX"] if not refining else T["EARLY"]


class _Pace:
    def factor(self, ratio: float) -> float:
        if 1 / T["BAND"] < ratio < T["BAND"]:
            return 1.0
        return float(np.clip((ratio + 1e-300) ** -T["GAIN"], 1 / T["STRIDE"], 1.1))


def _widened(basis: NDArray, size: int, rng: np.random.Generator) -> NDArray:
    """The first `size` columns of an orthonormal basis, made up with random directions."""
    missing = min(size, len(basis)) - basis.shape[1]
    if missing <= 0:
        return basis[:, :size]
    fresh = rng.standard_normal((len(basis), missing))
    return np.hstack([basis, orthonormal(fresh - basis @ (basis.T @ fresh))])


def _box_value(block: Block, push: NDArray, bounds: tuple[float, float]) -> float:
    return block.sum_over_cells(lambda piece: least_product(push[piece.index], bounds))


from steadyrank.box import least_product
