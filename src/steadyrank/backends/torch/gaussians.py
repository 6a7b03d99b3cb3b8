"""The rows' Gaussian posteriors on a PyTorch device."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from steadyrank.backends.cpu.kernels.lanes import LANES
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
from steadyrank.backends.torch.pattern import SparsityPattern
from steadyrank.backends.torch.transfer import download

ENTRIES = 1 << 28  # the largest temporary, in numbers
_PIECE_CELLS = 1 << 24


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
        components = self.means.new_zeros(
            (len(self.prior_means), 1 + self.moments.shape[1]), dtype=torch.float64
        )
        return MomentSums._make(
            map(DeviceArray, (torch.zeros_like(self.moments), torch.zeros_like(self.means), components))
        )

    def solve(self, rows: WeightedRows, sums: MomentSums | None, leave_out: bool) -> SolvedRows:
        indptr, cols = (tensor_of(self.hold(part)).int() for part in rows[:2])
        values, weights, counts, shifts = map(self._sent, rows[2:])
        shifts = shifts if len(shifts) else counts.new_zeros(len(counts), self.means.shape[1])
        precisions, solved = weights.clamp(min=0) / self.noise[cols], []
        for span in _slices(len(counts), self.prior_precisions.numel()):
            ends = indptr[span.start : span.stop + 1]
            cells = slice(rows.indptr[span.start], rows.indptr[span.stop])
            batch = _Batch(ends - cells.start, cols[cells], len(self.means), values[cells], precisions[cells])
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
            components[:, 1:] += (spreads + weights * _packed(_outer(means - shifts[:, None]))).sum(
                0, dtype=torch.float64
            )
            moments += batch.transposed_times(
                batch.precisions, (spreads + weights * _packed(_outer(means))).sum(1)
            )
            targets += batch.transposed_times(batch.precisions * batch.values, (weights * means).sum(1))
        mean, misfit = torch.einsum("np,npa->na", shares, means), (shares * misfits).sum(1)
        if not leave_out:
            return [mean, misfit, shares, *[misfit[:0]] * len(LeftOut._fields)]
        covariance = torch.einsum("np,npab->nab", shares, covariances)
        doubled = _packed(2 * covariance - torch.diag_embed(covariance.diagonal(0, 1, 2)))
        per_cell = (
            batch.precisions,
            batch.values,
            batch.sample(mean, self.means),
            batch.sample(doubled, self.squares).clamp(min=0),
            batch.sample(mean**2, self.variances),
            misfit[batch.rows],
            freedom[batch.rows],
        )
        return [mean, misfit, shares, *map(tensor_of, without_cell(*map(DeviceArray, per_cell), dof=dof))]  # type: ignore[misc]

    def _evidence(self, batch: "_Batch") -> Tensor:
        """For each row, the form of sum precision * (x . z - y)^2."""
        size, pulls = self.means.shape[1], batch.precisions * batch.values
        down, across = torch.tril_indices(size, size, device=self.device)
        forms, targets = pulls.new_empty(batch.shape[0], size, size), batch.times(pulls, self.means)
        forms[:, down, across] = forms[:, across, down] = batch.times(batch.precisions, self.moments)[
            :, : len(down)
        ]
        forms[:, -1] -= targets
        forms[:, :, -1] -= targets
        forms[:, -1, -1] += batch.times(pulls * batch.values, pulls.new_ones(len(self.means), 1))[:, 0]
        return forms

    def _sent(self, array: NDArray) -> Tensor:
        return tensor_of(self.hold(array).astype(self.system.dtype, copy=False))


class _Batch(SparsityPattern):
    """Some rows' cells in CSR order."""

    def __init__(self, indptr: Tensor, cols: Tensor, width: int, values: Tensor, precisions: Tensor) -> None:
        super().__init__(
            torch.repeat_interleave(indptr.diff(), output_size=len(cols)), cols, (len(indptr) - 1, width)
        )
        self.values, self.precisions = values, precisions


def _slices(count: int, entries_each: int) -> Iterator[slice]:
    step = max(ENTRIES // entries_each, 1)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def _packed(matrices: Tensor) -> Tensor:
    """Packed, and filled up to whole lanes as on the host."""
    down, across = torch.tril_indices(*matrices.shape[-2:], device=matrices.device)
    return pad(matrices[..., down, across], (0, -len(down) % LANES))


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
