"""The passes of `kernels.posterior`, in batches on a PyTorch device and in float64.

The observations stay there. Each pass sends the rows, the columns and the cells' trust, and fetches
what it changed, so that the schedule, the priors and the noise model see NumPy arrays as always.
"""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from steadyrank.backends.cpu.kernels.records import Cells, Columns, Prior, Rows, Sums
from steadyrank.backends.torch.posterior_cells import judge_cells, tally
from steadyrank.backends.torch.posterior_rows import ENTRIES, Batch, update_rows
from steadyrank.backends.torch.transfer import download, upload

_CELL_ENTRIES = 8  # what a cell adds to a batch's largest temporary


class DevicePasses:
    """One block's observations on a device. Every pass updates its NumPy arguments in place."""

    def __init__(self, cells: Cells, device: torch.device) -> None:
        self.device = device
        self.indptr, self.values = self._sent(cells.indptr).long(), self._sent(cells.values)
        self.cols = self._sent(cells.cols.view(np.int32))
        counts = np.diff(cells.indptr)
        # Rows of like length share a batch, which lasts as long as its longest row.
        order = np.argsort(counts, kind="stable")[np.count_nonzero(counts == 0) :]
        self.order, self.counts = self._sent(order), counts[order].astype(np.int64)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def soften(self, cells: Cells, rows: Rows, columns: Columns) -> None:
        trust, counts = self._sent(cells.trust), self._sent(np.zeros_like(rows.counts))
        means, loadings, noises = (
            self._sent(part).double() for part in (rows.means, columns.means, columns.noise)
        )
        for chosen in self._chunks(means.shape[1]):
            batch = self._batch(chosen)
            squares = (batch.values - batch.products(means[chosen], loadings)) ** 2
            noise, old = noises[batch.cols], trust[batch.places]
            level = (batch.row_sums((squares + noise).log()) / (batch.ends - batch.starts)).exp().clamp(max=4)
            soft = noise / (noise + 0.2 * (squares + level[batch.owners]))
            trust[batch.places] = torch.where(old < 0, old, soft.to(old.dtype))
            counts[chosen] = batch.row_sums((old >= 0).double())
        _fetch([cells.trust, rows.counts], [trust, counts])

    def solve(
        self, cells: Cells, rows: Rows, columns: Columns, prior: Prior, rounds: int, sums: Sums, out: NDArray
    ) -> None:
        """As `kernels.posterior.solve_rows`, up to `rounds` times for each row while it moves."""
        size = prior.precisions.shape[1]
        pairs = size * (size + 1) // 2
        unpadded: list[Any] = [
            Rows(rows.means[:, :size], rows.shifts[:, :size], *rows[2:]),
            Columns(columns.means[:, :size], columns.moments[:, :pairs], *columns[2:]),
            prior._replace(means=prior.means[:, :size], precisions=prior.precisions[..., :size]),
            sums._replace(
                moments=sums.moments[:, :pairs],
                targets=sums.targets[:, :size],
                components=sums.components[:, : 1 + pairs],
            ),
        ]
        records = [
            record._make(
                self._sent(part).double() if isinstance(part, np.ndarray) else part for part in record
            )
            for record in unpadded
        ]
        trust, results = self._sent(cells.trust), self._sent(out)
        for chosen in self._chunks(len(prior.means) * size**2):
            for _ in range(max(rounds, 1)):
                chosen = _round(self._batch(chosen, trust), trust, records, rounds > 0, results)
                if not len(chosen):
                    break
        _fetch([cells.trust, out, *unpadded[0], *unpadded[3]], [trust, results, *records[0], *records[3]])

    def _chunks(self, row_entries: int) -> Iterator[Tensor]:
        batches = np.cumsum(row_entries + _CELL_ENTRIES * self.counts) // ENTRIES
        sizes = np.unique(batches, return_counts=True)[1].tolist()
        yield from self.order.split(sizes)

    def _batch(self, rows: Tensor, trust: Tensor | None = None) -> Batch:
        """Given the trust, without the cells held out."""
        counts = self.indptr[rows + 1] - self.indptr[rows]
        owners = torch.repeat_interleave(counts)
        gaps = self.indptr[rows + 1] - counts.cumsum(0)
        places = torch.arange(len(owners), device=self.device) + gaps[owners]
        if trust is not None:
            kept = trust[places] >= 0
            owners, places = owners[kept], places[kept]
            counts = torch.bincount(owners, minlength=len(rows))
        ends = counts.cumsum(0)
        return Batch(
            rows, ends - counts, ends, owners, places, self.cols[places].long(), self.values[places].double()
        )

    def _sent(self, array: NDArray) -> Tensor:
        return upload(array, self.device)


def _round(batch: Batch, trust: Tensor, records: list[Any], judge: bool, out: Tensor) -> Tensor:
    """Update the rows, then the trust in their cells. Return the rows that this moved."""
    rows, columns, prior, sums = records
    old = trust[batch.places].double()
    posterior = update_rows(batch, old, rows, columns, prior, sums)
    if not judge:
        return batch.rows[:0]
    verdicts, moved = judge_cells(batch, old, posterior, rows, columns, prior)
    trust[batch.places], rows.counts[batch.rows] = (
        verdicts.trust.to(trust.dtype),
        batch.row_sums(verdicts.clean),
    )
    if len(out):
        out[batch.places] = torch.stack([verdicts.apart, verdicts.variance], 1)
    if posterior.moments is not None and posterior.targets is not None:
        weights = old / columns.noise[batch.cols]
        batch.scatter(weights, posterior.moments, sums.moments)
        batch.scatter(weights * batch.values, posterior.targets, sums.targets)
        tally(batch, verdicts, rows.scales, columns, sums)
    return batch.rows[moved]


def _fetch(arrays: list[NDArray], tensors: list[Tensor]) -> None:
    for array, tensor in zip(arrays, tensors, strict=True):
        array[...] = download(tensor)
