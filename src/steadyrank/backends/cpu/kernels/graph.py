"""Which columns a sparse pattern connects."""

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.jit import kernel


@kernel
def link_columns(indptr: NDArray, cols: NDArray, width: int) -> tuple[NDArray, NDArray]:
    """Each column's count, and the first column that shared rows lead to from it: union-find, in one pass."""
    counts, parents = np.zeros(width, np.int64), np.arange(width)
    for row in range(len(indptr) - 1):
        first = -1
        for k in range(indptr[row], indptr[row + 1]):
            root = int(cols[k])
            counts[root] += 1
            while parents[root] != root:
                parents[root] = parents[parents[root]]
                root = parents[root]
            if first < 0:
                first = root
            elif root != first:
                parents[max(root, first)] = min(root, first)
                first = min(root, first)
    for col in range(width):
        parents[col] = parents[parents[col]]
    return counts, parents
