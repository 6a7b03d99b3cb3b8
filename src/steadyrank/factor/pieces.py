"""Some rows of a sparse block, for work that goes a few rows at a time."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.lanes import LANES
from steadyrank.backends.cpu.sparse import SparseBlock


class RowPiece(NamedTuple):
    """The rows, the places of their cells, and CSR pointers into those places."""

    rows: NDArray | slice
    places: NDArray | slice
    indptr: NDArray

    @classmethod
    def of(cls, block: SparseBlock, rows: NDArray) -> "RowPiece":
        starts = block.indptr[rows]
        lengths = block.indptr[rows + 1] - starts
        indptr = np.concatenate([[0], np.cumsum(lengths)])
        return cls(rows, np.arange(indptr[-1]) + np.repeat(starts - indptr[:-1], lengths), indptr)

    def places_of(self, cells: NDArray) -> NDArray:
        return self.places.start + cells if isinstance(self.places, slice) else self.places[cells]

    @property
    def positions(self) -> NDArray:
        return np.arange(self.rows.start, self.rows.stop) if isinstance(self.rows, slice) else self.rows


def pieces_of(block: SparseBlock, share: tuple[int, int], cells: int) -> Iterator[RowPiece]:
    """A range of rows, cut into pieces of about this many cells."""
    indptr = block.indptr[share[0] : share[1] + 1]
    for first, last in spans_of(indptr, cells):
        rows, places = slice(share[0] + first, share[0] + last), slice(indptr[first], indptr[last])
        yield RowPiece(rows, places, indptr[first : last + 1] - indptr[first])


def spans_of(indptr: NDArray, cells: int) -> list[tuple[int, int]]:
    """Runs of whole batches of rows, with about this many cells each."""
    height, count = len(indptr) - 1, round((indptr[-1] - indptr[0]) / cells)
    if count <= 1:
        return [(0, height)]
    edges = LANES * np.searchsorted(indptr[::LANES], np.linspace(indptr[0], indptr[-1], count + 1)[:-1])
    return list(pairwise(np.unique(np.append(np.minimum(edges, height), height)).tolist()))


def row_sums(cells: NDArray, indptr: NDArray) -> NDArray:
    filled, sums = indptr[:-1] < indptr[1:], np.zeros(len(indptr) - 1)
    sums[filled] = np.add.reduceat(cells, indptr[:-1][filled])
    return sums
