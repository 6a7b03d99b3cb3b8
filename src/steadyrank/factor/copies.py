"""Lines of a log that stand twice, as after overlapping exports. They are one observation, not two."""

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.jit import bare_kernel
from steadyrank.backends.cpu.kernels.sparse import sort_by_row
from steadyrank.core.observations import Observations
from steadyrank.core.team import current_team
from steadyrank.factor.scaling import common_sample

_MOST_BY_CHANCE = 0.1


def find_originals(seen: Observations) -> tuple[NDArray | None, int]:
    """For each observation the place of the first with its cell and value, or None if all are their own.

    Also the number of true repeats: observations of a cell that has another value already.
    """
    indptr, order = sort_by_row(seen.rows, seen.shape[0])
    originals, earlier = np.empty_like(order), np.empty(np.diff(indptr).max(), np.int64)
    latest, values = np.full(seen.shape[1], -1), np.ascontiguousarray(seen.values)
    copies, repeats = _match(
        indptr, order, np.ascontiguousarray(seen.cols), values, latest, earlier, originals
    )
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
