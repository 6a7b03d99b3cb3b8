"""Dense matrix products on our own threads, for the time that BLAS is held to one."""

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.lanes import aligned_empty
from steadyrank.backends.cpu.threads import parallel_map

_SHARE = 1 << 23  # multiplications that are worth waking a thread for
_MOST_SHARES = 16


def product(first: NDArray, second: NDArray) -> NDArray:
    """`first @ second`. The split depends on the shapes alone, so the bits do not depend on the threads."""
    (height, inner), width = first.shape, second.shape[1]
    if height * inner * width < 2 * _SHARE:
        return first @ second
    count = min(height * inner * width // _SHARE, _MOST_SHARES, max(height, inner) // 256) // 2 * 2
    if count < 2 or not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray)):
        return first @ second
    shares = [
        slice(max(height, inner) * k // count, max(height, inner) * (k + 1) // count) for k in range(count)
    ]
    if inner > height:
        return np.sum(parallel_map(lambda share: first[:, share] @ second[share], shares), axis=0)
    out = aligned_empty((height, width), np.result_type(first, second))
    parallel_map(lambda share: np.matmul(first[share], second, out=out[share]), shares)
    return out
