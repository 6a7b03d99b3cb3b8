"""Where a row's robust fit starts. The start decides which of its cells end up as outliers."""

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.gaussians import LeftOut
from steadyrank.factor.pieces import RowPiece, pieces_of, row_sums
from steadyrank.factor.rows import HELD_OUT, RowModel, RowSide, Surprise
from steadyrank.factor.settings import SETTINGS

_SOFT_ROUNDS, _ROUNDS = 2, 10
_PIECE_CELLS = 1 << 16
_BEYOND_BELIEF = 1e6  # column units
_LEAST_LEVERAGE, _MANY_REJECTED = 0.5, 0.1


def fit_afresh(side: RowSide, model: RowModel, out: Surprise | None = None) -> None:
    """Approach each row with soft weights first, so that its outliers cannot capture it."""
    levels = soften(side, model)
    for _ in range(_SOFT_ROUNDS):
        side.settle(model, 0)
        soften(side, model, levels)
    side.settle(model, _ROUNDS, out)
    reconsider(side, model, out)


def reconsider(side: RowSide, model: RowModel, out: Surprise | None = None) -> None:
    """Rows with several outliers start again from trusting all their cells, and keep the likelier result.

    Far cells that agree with each other can only come in together.
    """
    rejected = ~side.clean & (side.weights >= 0) & (np.abs(side.block.values) < _BEYOND_BELIEF)
    rows = np.flatnonzero(row_sums(rejected.astype(np.float32), side.block.indptr) >= 2)
    if len(rows) and len(model.system.mixture.weights) == 1:
        rows = rows[_could_come_in(side, model, rows, rejected)]
    if not len(rows):
        return
    before, trusting = side.part(rows), side.part(rows)
    trusting.weights[rejected[RowPiece.of(side.block, rows).places]] = 1
    trusting.counts = row_sums((trusting.weights > 0).astype(np.float32), trusting.block.indptr)
    found = Surprise.room(len(trusting.weights))
    with np.errstate(all="ignore"):  # a row that overflows is not the likelier
        trusting.settle(model, _ROUNDS, found)
        better = np.flatnonzero(_log_densities(trusting, model) > _log_densities(before, model) + 1)
    if len(better):
        side.adopt(rows[better], trusting.part(better))
        for whole, own in zip(out or (), found, strict=False):
            whole[RowPiece.of(side.block, rows[better]).places] = own[
                RowPiece.of(trusting.block, better).places
            ]


def _could_come_in(side: RowSide, model: RowModel, rows: NDArray, rejected: NDArray) -> NDArray:
    """Whether a row's `rejected` cells together could move its factors, or are enough to raise its scale."""
    cells, (_, places, indptr) = side.look(model, rows), RowPiece.of(side.block, rows)
    rejected = rejected[places].astype(np.float32)
    leverages = row_sums(rejected * cells.row_variances / cells.noise, indptr)
    return (leverages > _LEAST_LEVERAGE) | (row_sums(rejected, indptr) > _MANY_REJECTED * np.diff(indptr))


def resume(side: RowSide, model: RowModel, scales: NDArray, out: Surprise | None = None) -> None:
    """Recover the sites of fitted rows from their means and scales, so that one round settles most."""
    residuals = side.residuals(model.system.means)

    def judge(piece: RowPiece) -> None:
        values, scale = side.block.values[piece.places], np.repeat(scales[piece.rows], np.diff(piece.indptr))
        none, whole = np.zeros(len(values), np.float32), np.ones(len(values), np.float32)
        left_out = LeftOut(values - residuals[piece.places], none, none, scale, whole, none)
        sites = model.likelihood.sites(side.cavity(piece, left_out, model))
        side.weights[piece.places], side.counts[piece.rows] = (
            sites.weights,
            row_sums(sites.clean, piece.indptr),
        )

    side.block.map_over(judge, _pieces(side))
    side.settle(model, _ROUNDS, out)


def soften(side: RowSide, model: RowModel, scales: NDArray | None = None) -> NDArray:
    """Weigh each cell by its distance from the present means, beside the others in its row.

    This needs no noise level. A row's level is the geometric mean of its squared residuals. The first levels
    are returned, and stand for the rows' `scales` afterwards: a row that is far out throughout keeps its
    pull.
    """
    system, found = model.system, np.empty(len(side.lengths))
    residuals, noise = side.residuals(system.means), system.noise.astype(np.float32)
    # Under heavy tails the prior is far narrower than the column's unit, and the weights must still outdo it.
    widths = np.sum(system.means @ system.mixture.merged().covariances[0] * system.means, axis=1) + noise
    widths = np.minimum(widths, 1).astype(np.float32)
    largest = max(model.largest_scale * float(widths.mean()), 1)

    def weigh(piece: RowPiece) -> None:
        rows, places, indptr = piece
        cols, lengths = side.block.cols[places], np.diff(indptr)
        squares, own = residuals[places].astype(np.float32) ** 2, noise[cols]
        level = np.exp(row_sums(np.log(squares + own), indptr) / np.maximum(lengths, 1))
        found[rows] = np.clip(level, 1, largest) if scales is None else scales[rows]
        level, scale = (np.repeat(each.astype(np.float32), lengths) for each in (level, found[rows]))
        added = SETTINGS.soft_weight * (squares + np.minimum(level, 4 * scale)) / scale * widths[cols]
        fitted = side.weights[places] >= 0
        side.weights[places] = np.where(fitted, own / (own + added), HELD_OUT)
        side.counts[rows] = row_sums(fitted.astype(np.float32), indptr)

    side.block.map_over(weigh, _pieces(side))
    return found


def _log_densities(side: RowSide, model: RowModel) -> NDArray:
    """The sum over each row's fitted cells, each given the others."""
    cells = side.look(model, np.arange(len(side.lengths)))
    return row_sums(np.where(side.weights >= 0, model.likelihood.log_density(cells), 0), side.block.indptr)


def _pieces(side: RowSide) -> list[RowPiece]:
    return [piece for share in side.block.shares for piece in pieces_of(side.block, share, _PIECE_CELLS)]
