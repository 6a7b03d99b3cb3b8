"""Lines of a log that stand twice, as after overlapping exports. They are one observation, not two."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.jit import bare_kernel
from steadyrank.backends.cpu.kernels.sparse import sort_by_row
from steadyrank.backends.cpu.threads import parallel_sum, threads_for
from steadyrank.core.observations import Observations
from steadyrank.core.team import current_team
from steadyrank.factor.scaling import common_sample

_MOST_BY_CHANCE = 0.1


def find_originals(seen: Observations) -> tuple[NDArray | None, int]:
    """For each observation the place of the first with its cell and value, or None if all are their own.

    Also the number of true repeats: observations of a cell that has another value already.
    """
    indptr, order = sort_by_row(seen.rows, seen.shape[0])
    originals, longest = np.empty_like(order), np.diff(indptr).max()
    cols, values = np.ascontiguousarray(seen.cols), np.ascontiguousarray(seen.values)

    def match(rows: tuple[int, int]) -> NDArray:
        latest, earlier = np.full(seen.shape[1], -1), np.empty(longest, np.int64)
        return np.array(
            _match(indptr[rows[0] : rows[1] + 1], order, cols, values, latest, earlier, originals)
        )

    edges = np.searchsorted(indptr, np.linspace(0, len(seen), threads_for(len(seen)) + 1))
    copies, repeats = parallel_sum(match, list(pairwise(edges))).tolist()
    return originals if copies else None, repeats


def without_copies(seen: Observations, originals: NDArray | None) -> tuple[Observations, NDArray | slice]:
    """The originals alone, and where each of the observations is found among them."""
    if originals is None:
        return seen, slice(None)
    kept = originals == np.arange(len(seen))
    return seen.take(kept), (np.cumsum(kept) - 1)[originals]


def are_copies(seen: Observations, originals: NDArray | None, repeats: int) -> bool:
    """Whether equal repeats are too many for independent observations, such as two ratings of one film."""
    team = current_team()
    copies = 0 if originals is None else np.count_nonzero(originals != np.arange(len(seen)))
    copies, repeats = team.total(np.array([copies, repeats]))
    if not copies:
        return False
    counts = np.unique(common_sample(seen.values), return_counts=True)[1]
    agreement = counts @ (counts - 1) / max(counts.sum() * (counts.sum() - 1), 1)
    return bool(repeats * agreement <= _MOST_BY_CHANCE * copies * (1 - agreement))


@bare_kernel
def _match(
    indptr: NDArray,
    order: NDArray,
    cols: NDArray,
    values: NDArray,
    latest: NDArray,
    earlier: NDArray,
    originals: NDArray,
) -> tuple[int, int]:
    """`latest` and `earlier` chain the distinct values of each cell in the present row."""
    copies = repeats = 0
    for row in range(len(indptr) - 1):
        start = indptr[row]
        for at in range(start, indptr[row + 1]):
            place = order[at]
            other, steps = latest[cols[place]], 0
            while other >= start and values[order[other]] != values[place] and steps < 16:
                other, steps = earlier[other - start], steps + 1
            if other >= start and values[order[other]] == values[place]:
                originals[place], copies = order[other], copies + 1
            else:
                originals[place], repeats = place, repeats + (steps > 0)
                earlier[at - start], latest[cols[place]] = latest[cols[place]], at
    return copies, repeats
