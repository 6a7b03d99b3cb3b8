"""The rows' Gaussian posteriors on a PyTorch device, in float64."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from steadyrank.backends.gaussians import (
    LEAST_PIVOT,
    LEAST_SHARE,
    LeftOut,
    MomentSums,
    RowSolver,
    RowSystem,
    SolvedRows,
    WeightedRows,
    without_cell,
)
from steadyrank.backends.torch.array import DeviceArray, tensor_of, to_device
from steadyrank.backends.torch.transfer import download, upload

ENTRIES = 1 << 27  # the largest temporary, in numbers
_PIECE_CELLS = 1 << 23


class DeviceRowSolver(RowSolver):
    piece_cells = _PIECE_CELLS

    def __init__(self, system: RowSystem, device: torch.device) -> None:
        self.system, self.device = system, device
        self.means, covariances, self.noise, self.prior_means, self.log_weights, self.prior_precisions = map(
            self._sent, (*system[:3], system.mixture.means, *system.mixture.natural())
        )
        covariances = covariances if covariances.ndim == 3 else torch.diag_embed(covariances)
        self.variances, self.squares = covariances.diagonal(0, 1, 2), _packed(_outer(self.means))
        self.moments = self.squares + _packed(covariances)

    def hold(self, array: NDArray) -> NDArray:
        return to_device(array.view(np.int32) if array.dtype == np.uint32 else array, self.device)

    def map(self, function: Callable[[Any], Any], parts: Sequence[Any]) -> list[Any]:
        return [function(part) for part in parts]

    def no_sums(self) -> MomentSums:
        shapes = self.moments.shape, self.means.shape, (len(self.prior_means), 1 + self.moments.shape[1])
        return MomentSums._make(DeviceArray(self.means.new_zeros(shape)) for shape in shapes)

    def solve(self, rows: WeightedRows, sums: MomentSums | None, leave_out: bool) -> SolvedRows:
        indptr, cols = (tensor_of(self.hold(part)).long() for part in rows[:2])
        values, weights, counts, shifts = map(self._sent, rows[2:])
        shifts = shifts if len(shifts) else counts.new_zeros(len(counts), self.means.shape[1])
        precisions, solved = weights.clamp(min=0) / self.noise[cols], []
        for span in _slices(len(counts), self.prior_precisions.numel()):
            ends = indptr[span.start : span.stop + 1]
            cells = slice(rows.indptr[span.start], rows.indptr[span.stop])
            batch = _Batch(ends - cells.start, cols[cells], values[cells], precisions[cells])
            solved.append(self._solved(batch, self.system.dof + counts[span], shifts[span], sums, leave_out))
        means, misfits, shares, *left_out = map(torch.cat, zip(*solved, strict=True))
        found = LeftOut._make(map(DeviceArray, left_out))
        return SolvedRows(download(means), download(misfits), download(shares), found)

    def _solved(
        self, batch: "_Batch", freedom: Tensor, shifts: Tensor, sums: MomentSums | None, leave_out: bool
    ) -> list[Tensor]:
        dof, centres = self.system.dof, (self.prior_means + shifts[:, None])[..., :-1]
        pulls = torch.einsum("pab,npb->npa", self.prior_precisions[:, :-1, :-1], centres)
        forms = self._evidence(batch)[:, None] + self.prior_precisions
        forms[..., -1, :-1] -= pulls
        forms[..., :-1, -1] -= pulls
        forms[..., -1, -1] += (pulls * centres).sum(2)
        log_dets = _eliminate(forms)
        misfits, means = forms[..., -1, -1].clamp(min=0), pad(-forms[..., -1, :-1], (0, 1), value=1)
        covariances = pad(-forms[..., :-1, :-1], (0, 1, 0, 1))
        shares = (self.log_weights - (log_dets + freedom[:, None] * (dof + misfits).log()) / 2).softmax(1)
        if sums is not None:
            moments, targets, components = map(tensor_of, sums)
            taught = shares * (shares > LEAST_SHARE)
            weights = (taught * freedom[:, None] / (dof + misfits))[..., None]
            spreads = taught[..., None] * _packed(covariances)
            components[:, 0] += taught.sum(0)
            components[:, 1:] += (spreads + weights * _packed(_outer(means - shifts[:, None]))).sum(0)
            own = (spreads + weights * _packed(_outer(means))).sum(1)
            moments += batch.by_column(batch.precisions, own, len(moments))
            targets += batch.by_column(
                batch.precisions * batch.values, (weights * means).sum(1), len(moments)
            )
        mean, misfit = torch.einsum("np,npa->na", shares, means), (shares * misfits).sum(1)
        if not leave_out:
            return [mean, misfit, shares, *[misfit[:0]] * len(LeftOut._fields)]
        covariance = torch.einsum("np,npab->nab", shares, covariances)
        doubled = _packed(2 * covariance - torch.diag_embed(covariance.diagonal(0, 1, 2)))
        per_cell = (
            batch.precisions,
            batch.values,
            batch.products(mean, self.means),
            batch.products(doubled, self.squares).clamp(min=0),
            batch.products(mean**2, self.variances),
            misfit[batch.rows],
            freedom[batch.rows],
        )
        return [mean, misfit, shares, *map(tensor_of, without_cell(*map(DeviceArray, per_cell), dof=dof))]  # type: ignore[misc]

    def _evidence(self, batch: "_Batch") -> Tensor:
        """For each row, the form of sum precision * (x . z - y)^2."""
        size, pulls = self.means.shape[1], batch.precisions * batch.values
        down, across = torch.tril_indices(size, size, device=self.device)
        forms, targets = pulls.new_empty(len(batch.indptr) - 1, size, size), batch.by_row(pulls, self.means)
        forms[:, down, across] = forms[:, across, down] = batch.by_row(batch.precisions, self.moments)
        forms[:, -1] -= targets
        forms[:, :, -1] -= targets
        forms[:, -1, -1] += batch.by_row(pulls * batch.values, pulls.new_ones(len(self.means), 1))[:, 0]
        return forms

    def _sent(self, array: NDArray) -> Tensor:
        return upload(array, self.device).double()


class _Batch:
    """Some rows' cells in CSR order, and their products with a vector for each row or column."""

    def __init__(self, indptr: Tensor, cols: Tensor, values: Tensor, precisions: Tensor) -> None:
        self.indptr, self.cols, self.values, self.precisions = indptr, cols, values, precisions
        self.rows = torch.repeat_interleave(indptr.diff(), output_size=len(cols))

    def products(self, per_row: Tensor, per_col: Tensor) -> Tensor:
        out = torch.empty_like(self.values)
        for part in _slices(len(out), per_col.shape[1]):
            out[part] = (per_row[self.rows[part]] * per_col[self.cols[part]]).sum(1)
        return out

    def by_row(self, weights: Tensor, per_col: Tensor) -> Tensor:
        return embedding_bag(self.cols, per_col, self.indptr[:-1], mode="sum", per_sample_weights=weights)

    def by_column(self, weights: Tensor, per_row: Tensor, width: int) -> Tensor:
        cols, order = self.cols.sort(stable=True)
        starts = torch.searchsorted(cols, torch.arange(width, device=cols.device))
        return embedding_bag(self.rows[order], per_row, starts, mode="sum", per_sample_weights=weights[order])


def _slices(count: int, entries_each: int) -> Iterator[slice]:
    step = max(ENTRIES // entries_each, 1)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def _packed(matrices: Tensor) -> Tensor:
    down, across = torch.tril_indices(*matrices.shape[-2:], device=matrices.device)
    return matrices[..., down, across]


def _outer(vectors: Tensor) -> Tensor:
    return vectors[..., :, None] * vectors[..., None, :]


def _eliminate(forms: Tensor) -> Tensor:
    """Sweep all variables, and return the log determinants.

    Unlike Cholesky, it survives a pivot lost to rounding.
    """
    log_dets = forms.new_zeros(forms.shape[:2])
    for pivot in range(forms.shape[-1] - 1):
        diagonal = forms[..., pivot, pivot, None].clamp(min=LEAST_PIVOT)
        log_dets += diagonal[..., 0].log()
        row, column = forms[..., pivot, :] / diagonal, forms[..., pivot].clone()
        forms.addcmul_(column[..., None], row[..., None, :], value=-1)
        forms[..., pivot], forms[..., pivot, :] = column / diagonal, row
        forms[..., pivot, pivot] = -1 / diagonal[..., 0]
    return log_dets
