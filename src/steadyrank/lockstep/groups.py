"""Sets of accounts that act together, with the items that they push."""

from typing import NamedTuple

import numpy as np
import scipy  # its parts load on first use
from numpy.typing import NDArray
from scipy.sparse import coo_array

from steadyrank.backends.cpu.kernels.sparse import by_column
from steadyrank.core.observations import Observations
from steadyrank.lockstep.closeness import Partners
from steadyrank.lockstep.pushes import Pushes

_SMALLEST = 3
_IN_LOCKSTEP = 4.0  # an account's score
_CLOSE = 0.3


class Group(NamedTuple):
    """Accounts (`rows`), the items that they push (`cols`, most pushed first), and how strange that is."""

    rows: NDArray
    cols: NDArray
    score: float


def find_groups(
    log: Observations,
    favours: NDArray,
    partners: Partners,
    row_scores: NDArray,
    pushes: Pushes,
    pushed: NDArray,
) -> list[Group]:
    """The strangest first.

    Accounts are joined if both are in lockstep and close to each other, or if both have a suspect line on one
    item. A real account that a suspect one copied is not joined to it.

    A group's items are those of `pushed` on which its lines are suspect. If there are none, they are those
    that have most of their top marks, and three or more, from it.
    """
    height, width = log.shape
    backers, backed = log.rows[pushes.suspect], log.cols[pushes.suspect]
    backs = np.bincount(backers, minlength=height) > 0
    alike = row_scores >= _IN_LOCKSTEP
    one, place = np.nonzero((partners.closeness >= _CLOSE) & alike[:, None] & alike[partners.rows])
    other = partners.rows[one, place]
    same = backs[one] == backs[other]
    ends = np.append(one[same], backers), np.append(other[same], height + backed.astype(np.int64))
    count, labels = scipy.sparse.csgraph.connected_components(
        coo_array((np.ones(len(ends[0]), bool), ends), (height + width,) * 2), directed=False
    )
    large = np.bincount(labels[:height], minlength=count) >= _SMALLEST
    numbers = np.where(large, np.cumsum(large) - 1, -1)[labels[:height]]
    members, lines = np.flatnonzero(numbers >= 0), np.flatnonzero((numbers >= 0)[log.rows])
    all_favours = np.bincount(log.cols[favours], minlength=width)

    def described(rows: NDArray, own: NDArray) -> Group:
        cols = np.intersect1d(log.cols[own[pushes.suspect[own]]], pushed)
        if not len(cols):
            cols, given = np.unique(log.cols[own[favours[own]]], return_counts=True)
            cols = cols[(given >= _SMALLEST) & (2 * given > all_favours[cols])]
        cols = cols[np.argsort(-pushes.scores[cols], kind="stable")]
        return Group(rows, cols, float(max(row_scores[rows].mean(), pushes.scores[cols].max(initial=0))))

    groups = map(
        described,
        by_column(members, numbers[members], large.sum()),
        by_column(lines, numbers[log.rows[lines]], large.sum()),
    )
    return sorted(groups, key=lambda group: -group.score)
