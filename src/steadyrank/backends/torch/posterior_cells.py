"""The trust in a batch of rows' cells: the counterpart of `kernels.trust.judge_cells`.

A row's cells are judged in order, and a cell whose trust changes much moves the row for those after it.
So all rows judge a window of cells at once, and each goes on from the first cell that moved it.
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from steadyrank.backends.cpu.kernels.trust import BINS, BINS_PER_UNIT, LEAST_SLACK, LOWEST_BIN, OUTLIER_SCALE
from steadyrank.backends.torch.posterior_rows import Batch, Posterior, outer, packed

_WINDOW_CELLS = 1 << 18  # over all rows: about as much work as it costs to launch a step
_NARROWEST, _WIDEST = 8, 256


class Verdicts(NamedTuple):
    """One entry a cell. `apart` and `variance` are of the residual without that cell."""

    trust: Tensor
    clean: Tensor
    residual: Tensor
    slack: Tensor
    doubt: Tensor
    apart: Tensor
    variance: Tensor


def judge_cells(
    batch: Batch, trust: Tensor, posterior: Posterior, rows: Any, columns: Any, prior: Any
) -> tuple[Verdicts, Tensor]:
    """The verdicts, and which rows they moved. The posterior's means and covariances are used up."""
    means, covariances = posterior[:2]
    doubled = packed(2 * outer(means) - torch.diag_embed(means**2))
    col_doubts = batch.products(doubled, columns.moments) - batch.products(means, columns.means) ** 2
    scales, misfits = rows.scales[batch.rows], rows.misfits[batch.rows]
    freedoms = prior.row_dof + rows.counts[batch.rows]
    verdicts = trust.new_empty(len(Verdicts._fields), len(trust))
    cursors, moved = batch.starts.clone(), torch.zeros_like(batch.rows, dtype=torch.bool)
    while len(active := (cursors < batch.ends).nonzero()[:, 0]):
        remaining = int((batch.ends - cursors).max())
        width = min(max(_WINDOW_CELLS // len(active), _NARROWEST), _WIDEST, remaining)
        # Past a row's end the window repeats its last cell, which gives the same verdict again.
        window = cursors[active, None] + torch.arange(width, device=trust.device)
        window = torch.minimum(window, batch.ends[active, None] - 1)
        cols, scale, misfit = batch.cols[window], scales[active, None], misfits[active, None]
        noise, floor, loadings = columns.noise[cols], columns.floors[cols], columns.means[cols]
        weight, col_doubt = trust[window] / noise, col_doubts[window].clamp(min=0)
        residual = batch.values[window] - (loadings * means[active, None]).sum(2)
        gains = loadings @ covariances[active]
        row_doubt = (gains * loadings).sum(2).clamp(min=0)

        row_slack = (1 - weight * row_doubt).clamp(min=LEAST_SLACK)
        col_slack = (1 - weight * col_doubt / scale).clamp(min=0.2)
        slack, doubt = row_slack * col_slack, row_doubt / row_slack
        others = prior.row_dof + (misfit - weight * residual**2 / row_slack).clamp(min=0)
        variance = others / (freedoms[active, None] - 1) * (noise + doubt) + col_doubt / col_slack
        apart = residual / slack
        clean = _clean_chance(apart, torch.maximum(variance, floor) + prior.tolerance, prior)
        expected = (residual**2 + col_doubt) / scale + row_doubt
        tail = (prior.dof + 1) / (prior.dof + expected / (torch.maximum(noise, floor) + prior.tolerance))
        new = clean * noise / (noise / tail + (1 - clean) * doubt)
        verdicts[:, window] = torch.stack(Verdicts(new, clean, residual, slack, doubt, apart, variance))

        change = new / noise - weight
        moves = (change.abs() * row_doubt > 0.1 * row_slack) | (change.abs() * residual**2 > scale)
        steady = (moves.cumsum(1) == 0).sum(1)
        cursors[active] += (steady + 1).clamp(max=width)
        movers = (steady < width).nonzero()[:, 0]
        first, movers = (movers, steady[movers]), active[movers]
        step = (change / (row_slack + new / noise * row_doubt).clamp(min=LEAST_SLACK))[first]
        means[movers] += (step * residual[first])[:, None] * gains[first]
        covariances[movers] -= step[:, None, None] * outer(gains[first])
        misfits[movers] = (misfits[movers] + step * residual[first] ** 2).clamp(min=0)
        moved.index_fill_(0, movers, True)
    return Verdicts(*verdicts), moved


def tally(batch: Batch, verdicts: Verdicts, scales: Tensor, columns: Any, sums: Any) -> None:
    """Add the cells to the tallies and to the histogram."""
    trust, clean, residual, slack, doubt, apart, variance = verdicts
    misfit = trust * residual**2 / scales[batch.rows][batch.owners]
    sums.tallies.index_add_(0, batch.cols, torch.stack([misfit, clean * slack, clean, clean * doubt], 1))
    variance = torch.maximum(variance, columns.floors[batch.cols])
    ratio = apart**2 / variance
    bins = (((ratio + 1e-30).log() - LOWEST_BIN) * BINS_PER_UNIT).nan_to_num().clamp(0, BINS - 1).long()
    wild = (1 + ratio) * _outlier_density(apart, variance)
    sums.histogram.index_add_(0, bins, torch.stack([torch.ones_like(wild), wild], 1))


def _clean_chance(residual: Tensor, variance: Tensor, prior: Any) -> Tensor:
    thinness = ((prior.dof + 1) / 2 * (residual**2 / (variance * prior.dof)).log1p()).clamp(max=200)
    return 1 / (1 + prior.outlier_odds * thinness.exp() * _outlier_density(residual, variance))


def _outlier_density(residual: Tensor, variance: Tensor) -> Tensor:
    return variance.sqrt() / (math.pi * (OUTLIER_SCALE + residual * residual / OUTLIER_SCALE))
