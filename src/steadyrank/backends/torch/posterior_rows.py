"""A batch of rows' Gaussian posteriors: the counterpart of `kernels.gaussian` and of a row's update."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

ENTRIES = 1 << 26  # the largest temporary, in numbers


class Batch(NamedTuple):
    """Some rows and their cells, row after row. `owners` count within `rows`, `places` within the block."""

    rows: Tensor
    starts: Tensor
    ends: Tensor
    owners: Tensor
    places: Tensor
    cols: Tensor
    values: Tensor

    def row_sums(self, cells: Tensor) -> Tensor:
        return cells.new_zeros(len(self.rows)).index_add_(0, self.owners, cells)

    def products(self, per_row: Tensor, per_col: Tensor) -> Tensor:
        """For each cell, the dot product of its row's vector and its column's."""
        out = torch.empty_like(self.values)
        for part in self.slices(per_col.shape[1]):
            out[part] = (per_row[self.owners[part]] * per_col[self.cols[part]]).sum(1)
        return out

    def gather(self, weights: Tensor, per_col: Tensor) -> Tensor:
        """For each row, the weighted sum of its columns' vectors."""
        return embedding_bag(self.cols, per_col, self.starts, mode="sum", per_sample_weights=weights)

    def scatter(self, weights: Tensor, per_row: Tensor, per_col: Tensor) -> None:
        """Add to each column's vector the weighted sum of its rows'."""
        for part in self.slices(per_col.shape[1]):
            per_col.index_add_(0, self.cols[part], per_row[self.owners[part]].mul_(weights[part, None]))

    def slices(self, length: int) -> Iterator[slice]:
        step = max(ENTRIES // length, 1)
        return (slice(start, start + step) for start in range(0, len(self.cols), step))


class Posterior(NamedTuple):
    """The likeliest component of each row, and the row's weighted mean and moments if they are summed."""

    means: Tensor
    covariances: Tensor
    targets: Tensor | None = None
    moments: Tensor | None = None


def packed(matrices: Tensor) -> Tensor:
    """The lower triangles, row by row."""
    down, across = torch.tril_indices(*matrices.shape[-2:], device=matrices.device)
    return matrices[..., down, across]


def outer(vectors: Tensor) -> Tensor:
    return vectors[..., :, None] * vectors[..., None, :]


def update_rows(batch: Batch, trust: Tensor, rows: Any, columns: Any, prior: Any, sums: Any) -> Posterior:
    """The records are those of `kernels.records`, holding tensors without padding."""
    shifts, freedom = rows.shifts[batch.rows], prior.row_dof + rows.counts[batch.rows]
    centres = (prior.means + shifts[:, None])[..., :-1]
    pulls = torch.einsum("pab,npb->npa", prior.precisions[:, :-1, :-1], centres)
    forms = _evidence(batch, trust, columns)[:, None] + prior.precisions
    forms[..., -1, :-1] -= pulls
    forms[..., :-1, -1] -= pulls
    forms[..., -1, -1] += (pulls * centres).sum(2)
    log_dets = _eliminate(forms)

    misfits = forms[..., -1, -1].clamp(min=0)
    means, covariances = pad(-forms[..., -1, :-1], (0, 1), value=1), pad(-forms[..., :-1, :-1], (0, 1, 0, 1))
    logs = prior.log_weights - (log_dets + freedom[:, None] * (prior.row_dof + misfits).log()) / 2
    shares, best = logs.softmax(1), (torch.arange(len(logs), device=logs.device), logs.argmax(1))
    rows.means[batch.rows] = ((shares * (shares > 1e-9))[..., None] * means).sum(1)
    rows.misfits[batch.rows] = misfits[best]
    rows.scales[batch.rows] = (prior.row_dof + misfits[best]) / freedom
    if not len(sums.moments):
        return Posterior(means[best], covariances[best])

    shares = shares * (shares > 1e-4)
    weights = (shares * freedom[:, None] / (prior.row_dof + misfits))[..., None]
    doubts = shares[..., None] * packed(covariances)
    sums.components[:, 0] += shares.sum(0)
    sums.components[:, 1:] += (doubts + weights * packed(outer(means - shifts[:, None]))).sum(0)
    moments = (doubts + weights * packed(outer(means))).sum(1)
    return Posterior(means[best], covariances[best], (weights * means).sum(1), moments)


def _evidence(batch: Batch, trust: Tensor, columns: Any) -> Tensor:
    """For each row, the form of sum w (x . z - y)^2."""
    size, weights = columns.means.shape[1], trust / columns.noise[batch.cols]
    down, across = torch.tril_indices(size, size, device=trust.device)
    moments, forms = batch.gather(weights, columns.moments), trust.new_empty(len(batch.rows), size, size)
    forms[:, down, across] = forms[:, across, down] = moments
    targets = batch.gather(weights * batch.values, columns.means)
    forms[:, -1] -= targets
    forms[:, :, -1] -= targets
    forms[:, -1, -1] += batch.row_sums(weights * batch.values**2)
    return forms


def _eliminate(forms: Tensor) -> Tensor:
    """As in `gaussian.condition`. Unlike a Cholesky factorisation, it survives a pivot lost to rounding."""
    log_dets = forms.new_zeros(forms.shape[:2])
    for pivot in range(forms.shape[-1] - 1):
        diagonal = forms[..., pivot, pivot, None].clamp(min=1e-12)
        log_dets += diagonal[..., 0].log()
        row, column = forms[..., pivot, :] / diagonal, forms[..., pivot].clone()
        forms.addcmul_(column[..., None], row[..., None, :], value=-1)
        forms[..., pivot], forms[..., pivot, :] = column / diagonal, row
        forms[..., pivot, pivot] = -1 / diagonal[..., 0]
    return log_dets
