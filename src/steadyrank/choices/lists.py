"""The best columns for a history."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from steadyrank.backends.cpu.kernels.lanes import LANES, aligned_empty, aligned_zeros, padded, padded_width
from steadyrank.backends.cpu.kernels.ranking import best_in_product
from steadyrank.backends.cpu.kernels.sparse import gather_wide
from steadyrank.backends.cpu.threads import parallel_map, thread_count
from steadyrank.choices.gram import at_partners
from steadyrank.choices.model import ChoiceModel

_TIE_BREAK = 1e-6  # the weight of popularity, which alone orders the list of an empty history
_FEWEST_ROWS, _MOST_ROWS = 64, 4096  # for a thread at a time


class Lists(NamedTuple):
    """A line for each row, best first. Past the last column that can be offered, `cols` holds -1."""

    cols: NDArray
    scores: NDArray


class Ranker:
    """A `ChoiceModel`, laid out for scoring.

    With G = LL' + floor I + links, the ridge regression of a column on all the others has the coefficients
    -P[i, j] / P[j, j], where P = inv(G + ridge I) (Steck 2019). Woodbury's identity gives P without the
    links, and they enter to first order.

    With `col_appeal`, a positive score is multiplied by the chance that the row likes the column: the
    logistic function of `row_appeal @ col_appeal.T`.

    Inside, columns stand in order of falling length, so that a search can skip most of a long tail.
    """

    def __init__(self, model: ChoiceModel, col_appeal: NDArray | None = None) -> None:
        eigenvalues, shrinkage, loadings = model.eigenvalues, model.shrinkage, model.loadings
        last = eigenvalues[-1]
        ridge, floor = shrinkage.ridge * eigenvalues[model.rank // 4], shrinkage.floor * last
        filters = ((1 - floor / eigenvalues) / (eigenvalues + ridge)).astype(np.float32)
        squares = loadings**2
        gains = (model.counts / model.counts.max()).clip(1e-9) ** -shrinkage.novelty
        gains = (gains / (model.col_scales * (1 - squares @ filters))).astype(np.float32)
        lengths = np.sqrt(squares @ filters) * gains

        self.order = np.argsort(-lengths, kind="stable")
        self.places = np.empty(len(lengths), np.uint32)
        self.places[self.order] = np.arange(len(lengths))
        roots = np.sqrt(filters)
        self._col_scales, self._sources = model.col_scales, padded(loadings * roots, np.float32)
        self._targets = aligned_zeros((padded_width(len(lengths)), self._sources.shape[1]), np.float32)
        np.multiply(self._sources[self.order], gains[self.order, None], out=self._targets[: len(lengths)])
        self._tiles = _tiled(self._targets)
        self._lengths = lengths[self.order[::LANES]]
        self._offsets = np.full((len(self._lengths), LANES), -np.inf, np.float32)
        popularity = np.where(model.counts > 0, _TIE_BREAK * model.counts / model.counts.max(), -np.inf)
        self._offsets.ravel()[self.places] = popularity
        self._appeal = padded(np.zeros((0, 1)) if col_appeal is None else col_appeal[self.order], np.float32)

        noise = at_partners(loadings * (floor / eigenvalues).astype(np.float32), loadings, model.partners)
        links = np.where(model.links != 0, model.links + model.link_shares[:, None] * noise, 0)
        links *= gains[model.partners] * np.float32(shrinkage.link_weight / (ridge + last))
        used = slice(None if shrinkage.link_weight else 0)
        self._links = self.places[model.partners[:, used]], np.ascontiguousarray(links[:, used])

    def best(
        self,
        histories: csr_array,
        rows: NDArray,
        n: int,
        *,
        barred: csr_array | None = None,
        allowed: NDArray | None = None,
        row_appeal: NDArray | None = None,
    ) -> Lists:
        """The `n` best columns for these `rows` of `histories`, where -1 stands for an empty one.

        Cells of `barred` are left out, and so are columns outside the mask `allowed`. `row_appeal` has a line
        for each of `rows`, to go with `col_appeal`.
        """
        offsets = self._offsets
        if allowed is not None:
            offsets = offsets.copy()
            offsets.ravel()[self.places[~allowed]] = -np.inf
        tiles = self._targets, self._tiles, offsets, self._lengths, np.float32(_TIE_BREAK)
        cols, scores = np.full((len(rows), n), -1), np.full((len(rows), n), -np.inf, np.float32)

        def search(part: slice) -> None:
            given = indptr, chosen, _ = self._given(histories, rows[part])
            if barred is None:
                indptr, chosen = np.zeros_like(indptr), chosen[:0]
            elif barred is not histories:
                indptr, chosen, _ = self._given(barred, rows[part])
            own = self._appeal[:0] if row_appeal is None else padded(row_appeal[part], np.float32)
            bars, logits = (indptr, self.places[chosen]), (own, self._appeal)
            best_in_product(
                self._factors(*given), tiles, given, self._links, bars, logits, cols[part], scores[part]
            )

        step = min(max(len(rows) // (4 * thread_count()), _FEWEST_ROWS), _MOST_ROWS)
        parallel_map(search, [slice(first, first + step) for first in range(0, len(rows), step)])
        return Lists(np.where(cols < 0, -1, self.order[cols]), scores)

    def scores(self, histories: csr_array, rows: NDArray, cols: NDArray) -> NDArray:
        """Of cells, without appeal; 0 where an index is -1."""
        (targets, strengths), width, out = self._links, len(self.places), np.zeros(len(rows))
        links = csr_array(
            (strengths.ravel(), targets.ravel(), np.arange(width + 1) * targets.shape[1]), (width, width)
        )
        known = np.flatnonzero((rows >= 0) & (cols >= 0))
        for part in (
            np.array_split(known[np.argsort(rows[known])], len(known) // _MOST_ROWS + 1) if len(known) else ()
        ):
            distinct, lines = np.unique(rows[part], return_inverse=True)
            given, places = self._given(histories, distinct), self.places[cols[part]]
            linked = csr_array(given[::-1], (len(distinct), width)) @ links
            own = self._targets[places]
            out[part] = np.einsum("nk,nk->n", self._factors(*given)[lines], own) + linked[lines, places]
        return out

    def _factors(self, indptr: NDArray, cols: NDArray, weights: NDArray) -> NDArray:
        out = aligned_empty((len(indptr) - 1, self._sources.shape[1]), np.float32)
        gather_wide(0, len(out), indptr, cols, weights, self._sources, out)
        return out

    def _given(self, histories: csr_array, rows: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """`histories[rows]` with its columns scaled, as (indptr, cols, values)."""
        starts = histories.indptr[rows]
        lengths = np.where(rows < 0, 0, histories.indptr[rows + 1] - starts)
        indptr = np.zeros(len(rows) + 1, np.int64)
        np.cumsum(lengths, out=indptr[1:])
        entries = np.repeat(starts - indptr[:-1], lengths) + np.arange(indptr[-1])
        cols = histories.indices[entries]
        return indptr, cols.astype(np.uint32), histories.data[entries] * self._col_scales[cols]


def _tiled(factors: NDArray) -> NDArray:
    """Each LANES rows transposed, one tile below the other."""
    rank = factors.shape[1]
    tiles = aligned_empty((len(factors) // LANES, rank, LANES), np.float32)
    tiles[:] = factors.reshape(-1, LANES, rank).transpose(0, 2, 1)
    return tiles.reshape(-1, LANES)
