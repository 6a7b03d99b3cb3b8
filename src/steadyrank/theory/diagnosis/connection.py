"""How the clean cells tie rows and columns together. A pair of masks picks some rows and some columns."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from steadyrank.backends.cpu.kernels.graph import link_columns

Lines = tuple[NDArray, NDArray]
_SMOOTHING_STEPS = 40


def counts_and_groups(clean: csr_array) -> tuple[Lines, Lines, int]:
    """Each line's clean cells, the lines that have some but lie outside the largest group, and the groups."""
    row_counts = np.diff(clean.indptr)
    col_counts, col_groups = link_columns(clean.indptr, clean.indices, clean.shape[1])
    sizes = np.bincount(col_groups, col_counts)
    cols_apart = (col_groups != sizes.argmax()) & (col_counts > 0)
    rows_apart = row_counts > 0
    rows_apart[rows_apart] = cols_apart[clean.indices[clean.indptr[:-1][rows_apart]]]
    return (row_counts, col_counts), (rows_apart, cols_apart), int(np.count_nonzero(sizes))


def core(clean: csr_array, kept: Lines, rank: int) -> Lines:
    """The largest part of the `kept` lines in which each has `rank` cells."""
    rows, cols = kept
    while True:
        fewer_rows = rows & (clean @ cols.astype(np.int32) >= rank)
        fewer_cols = cols & (clean.T @ fewer_rows.astype(np.int32) >= rank)
        if np.array_equal(fewer_cols, cols):
            return fewer_rows, cols
        rows, cols = fewer_rows, fewer_cols


def loose_group(clean: csr_array, rank: int) -> tuple[Lines, int] | None:
    """Lines that fewer than rank^2 cells tie to the rest, and that number, if a spectral sweep finds any.

    Such a group's factors can be turned by a rank x rank matrix without moving a clean cell.
    No line may be empty.
    """
    (height, width), cells = clean.shape, clean.astype(float)
    row_counts, col_counts = cells.sum(axis=1), cells.sum(axis=0)
    col_places = np.random.default_rng(0).standard_normal(width)
    for _ in range(_SMOOTHING_STEPS):
        row_places = cells @ col_places / row_counts
        col_places = cells.T @ row_places / col_counts
        col_places -= np.average(col_places, weights=col_counts)
        if not (size := np.abs(col_places).max()) > 1e-12:
            return None
        col_places /= size
    order = np.argsort(np.concatenate([cells @ col_places / row_counts, col_places]))
    place = np.argsort(order)
    ends = np.repeat(place[:height], np.diff(clean.indptr)), place[height:][clean.indices]
    starting, ending = (np.bincount(end(*ends), minlength=len(order)) for end in (np.minimum, np.maximum))
    rows_before, cols_before = np.cumsum(order < height), np.cumsum(order >= height)
    thinnest = np.min([rows_before, cols_before, height - rows_before, width - cols_before], axis=0)
    crossing = np.where(thinnest >= rank, np.cumsum(starting - ending), rank**2)
    cut = crossing.argmin()
    if crossing[cut] >= rank**2:
        return None
    smaller = place <= cut if 2 * cut < len(order) else place > cut
    return (smaller[:height], smaller[height:]), int(crossing[cut])
