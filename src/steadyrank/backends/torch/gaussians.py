"""The rows' Gaussian posteriors on a PyTorch device."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from steadyrank.backends.cpu.kernels.lanes import padded_width
from steadyrank.backends.gaussians import (
    LEAST_PIVOT,
    LEAST_SHARE,
    LeftOut,
    MomentSums,
    RowSolver,
    RowSystem,
    SolvedRows,
    WeightedRows,
    lower_triangle,
    packed_places,
    without_cell,
)
from steadyrank.backends.torch.array import DeviceArray, tensor_of, to_device
from steadyrank.backends.torch.device import fused_kernels
from steadyrank.backends.torch.pattern import SparsityPattern
from steadyrank.backends.torch.transfer import download, upload

ENTRIES = 1 << 28  # the largest temporary, in numbers
_PIECE_CELLS = 1 << 24


class DeviceRowSolver(RowSolver):
    piece_cells = _PIECE_CELLS

    def __init__(self, system: RowSystem, device: torch.device) -> None:
        self.system, self.device, self.packing = system, device, _packing(system.means.shape[1], device)
        self.means, covariances, self.noise, self.log_weights, self.prior_forms = map(
            self._sent, (*system[:3], *system.mixture.forms())
        )
        covariances = covariances if covariances.ndim == 3 else torch.diag_embed(covariances)
        self.variances, self.squares = covariances.diagonal(0, 1, 2), self.packing.packed(_outer(self.means))
        self.moments = self.squares + self.packing.packed(covariances)

    def hold(self, array: NDArray) -> NDArray:
        return to_device(array.view(np.int32) if array.dtype == np.uint32 else array, self.device)

    def map(self, function: Callable[[Any], Any], parts: Sequence[Any]) -> list[Any]:
        return [function(part) for part in parts]

    def no_sums(self) -> MomentSums:
        components = self.means.new_zeros(
            (len(self.prior_forms), 1 + self.moments.shape[1]), dtype=torch.float64
        )
        return MomentSums._make(
            map(DeviceArray, (torch.zeros_like(self.moments), torch.zeros_like(self.means), components))
        )

    def solve(self, rows: WeightedRows, sums: MomentSums | None, leave_out: bool) -> SolvedRows:
        values, weights, freedom = map(self._sent, (rows.values, rows.weights, self.system.dof + rows.counts))
        cols, solved = tensor_of(self.hold(rows.cols)).int(), []
        precisions = weights.clamp(min=0) / self.noise[cols]
        for span in _slices(len(freedom), self.prior_forms.numel()):
            cells, key = slice(rows.indptr[span.start], rows.indptr[span.stop]), (span.start, span.stop)
            patterns = {} if rows.patterns is None else rows.patterns
            if key not in patterns:
                lengths = upload(
                    np.diff(rows.indptr[span.start : span.stop + 1]).astype(np.int32), self.device
                )
                owners = torch.repeat_interleave(lengths, output_size=cells.stop - cells.start)
                patterns[key] = SparsityPattern(owners, cols[cells], (len(lengths), len(self.means)))
            shifts = self._sent(rows.shifts[span]) if len(rows.shifts) else None
            batch = _Batch(patterns[key], values[cells], precisions[cells], freedom[span], shifts)
            solved.append(self._solved(batch, sums, leave_out))
        by_row, *left_out = solved[0] if len(solved) == 1 else map(torch.cat, zip(*solved, strict=True))
        found, size = download(by_row), self.means.shape[1]
        cavities = LeftOut._make(map(DeviceArray, left_out))
        return SolvedRows(found[:, :size], found[:, size], found[:, size + 1 :], cavities)

    def _solved(self, batch: "_Batch", sums: MomentSums | None, leave_out: bool) -> list[Tensor]:
        """The rows' means, misfits and shares side by side, and then the fields of `LeftOut`."""
        dof, pattern, freedom = self.system.dof, batch.pattern, batch.freedom[:, None]
        forms = self._evidence(batch)[:, None] + self.prior_forms
        log_dets = _eliminate(forms)
        misfits, centred = forms[..., -1, -1].clamp(min=0), pad(-forms[..., -1, :-1], (0, 1), value=1)
        means, spreads = centred if batch.shifts is None else centred + batch.shifts[:, None], misfits + dof
        covariances = self.packing.packed(forms) * self.packing.covariance_signs
        shares = (self.log_weights - torch.addcmul(log_dets, freedom, spreads.log()) / 2).softmax(1)
        if sums is not None:
            moments, targets, components = map(tensor_of, sums)
            taught = (shares * (shares > LEAST_SHARE))[..., None]
            weights, doubts = taught * (freedom / spreads)[..., None], taught * covariances
            own = torch.addcmul(doubts, weights, self.packing.packed(_outer(centred)))
            components += torch.cat([taught, own], 2).sum(0, dtype=torch.float64)
            if batch.shifts is not None:
                own = torch.addcmul(doubts, weights, self.packing.packed(_outer(means)))
            moments += pattern.transposed_times(batch.precisions, own.sum(1))
            targets += pattern.transposed_times(batch.precisions * batch.values, (weights * means).sum(1))
        mean, misfit = (shares[:, None] @ means)[:, 0], (shares * misfits).sum(1)
        by_row = torch.column_stack([mean, misfit, shares])
        if not leave_out:
            return [by_row, *[misfit[:0]] * len(LeftOut._fields)]
        doubled = (shares[:, None] @ covariances)[:, 0] * self.packing.multiples
        per_cell = (
            batch.precisions,
            batch.values,
            pattern.sample(mean, self.means),
            pattern.sample(doubled, self.squares).clamp(min=0),
            pattern.sample(mean**2, self.variances),
            misfit[pattern.rows],
            batch.freedom[pattern.rows],
        )
        return [by_row, *map(tensor_of, without_cell(*map(DeviceArray, per_cell), dof=dof))]  # type: ignore[misc]

    def _evidence(self, batch: "_Batch") -> Tensor:
        """For each row, the form of sum precision * (x . z - y)^2, with its origin at the row's shift."""
        times, pulls = batch.pattern.times, batch.precisions * batch.values
        forms, targets = (
            times(batch.precisions, self.moments)[:, self.packing.square],
            times(pulls, self.means),
        )
        targets[:, -1:] -= times(pulls * batch.values, pulls.new_full((len(self.means), 1), 0.5))
        forms[:, -1] -= targets
        forms[:, :, -1] -= targets
        if batch.shifts is not None:
            forms[:, -1:] += batch.shifts[:, None] @ forms
            forms[:, :, -1:] += forms @ batch.shifts[..., None]
        return forms

    def _sent(self, array: NDArray) -> Tensor:
        return tensor_of(self.hold(array).astype(self.system.dtype, copy=False))


class _Batch(NamedTuple):
    """Some rows, and their cells in CSR order."""

    pattern: SparsityPattern
    values: Tensor
    precisions: Tensor
    freedom: Tensor
    shifts: Tensor | None


class _Packing(NamedTuple):
    """Between square matrices and packed ones, which repeat their first entry to fill whole lanes."""

    places: Tensor
    square: Tensor
    multiples: Tensor
    """How often each packed entry stands in the square."""
    covariance_signs: Tensor
    """By which a swept form's entries become those of the covariance."""

    def packed(self, matrices: Tensor) -> Tensor:
        return matrices.flatten(-2)[..., self.places]


@cache
def _packing(size: int, device: torch.device) -> _Packing:
    (down, across), square = lower_triangle(size), packed_places(size)
    lines = down * size + across, (2 - (down == across)).astype(np.int8), -(down < size - 1).astype(np.int8)
    places, multiples, signs = (np.pad(line, (0, padded_width(len(down)) - len(down))) for line in lines)
    return _Packing._make(upload(each, device) for each in (places, square, multiples, signs))


def _slices(count: int, entries_each: int) -> Iterator[slice]:
    step = max(ENTRIES // entries_each, 1)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def _outer(vectors: Tensor) -> Tensor:
    return vectors[..., :, None] * vectors[..., None, :]


def _eliminate(forms: Tensor) -> Tensor:
    """Sweep all variables, and return the log determinants.

    Unlike Cholesky, it survives a pivot lost to rounding.
    """
    fused = fused_kernels(forms.device)
    if fused and forms.shape[-1] <= fused.LARGEST_FORM and forms.is_contiguous():
        return fused.eliminate(forms, LEAST_PIVOT)
    log_dets = forms.new_zeros(forms.shape[:2])
    for pivot in range(forms.shape[-1] - 1):
        diagonal = forms[..., pivot, pivot, None].clamp(min=LEAST_PIVOT)
        log_dets += diagonal[..., 0].log()
        row, column = forms[..., pivot, :] / diagonal, forms[..., pivot].clone()
        forms.addcmul_(column[..., None], row[..., None, :], value=-1)
        forms[..., pivot], forms[..., pivot, :] = column / diagonal, row
        forms[..., pivot, pivot] = -1 / diagonal[..., 0]
    return log_dets
