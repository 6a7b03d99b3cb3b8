"""Who holds the other rows of the matrix.

On a cluster every worker makes the very same call on its own rows. They meet only in `total` and
`largest`, which give all of them the same bits, so they all take the same branches.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray

Summable = TypeVar("Summable")


@dataclass
class Traffic:
    """What one member exchanged with the others. `seconds` includes waiting for slower ones."""

    exchanges: int = 0
    bytes_summed: int = 0
    bytes_sent: int = 0
    seconds: float = 0.0


class Team:
    """One member's view of its team. This base class is the team of one, which holds everything."""

    remote = False
    """Whether this member runs on a worker, on data that was checked as a whole and then shared out."""
    index, size = 0, 1
    by_columns = False
    """Whether members hold ranges of the user's columns, because that is the longer side."""
    offset = 0
    """Where this member's range starts."""
    threads: int | None = None

    def total(self, share: Summable) -> Summable:
        """The sum of a number or an array over all members."""
        return share

    def largest(self, share: float) -> float:
        """The maximum of a number over all members."""
        return share

    def gather(self, share: NDArray) -> NDArray:
        """Every member's array, stacked in order."""
        stacked = np.zeros((self.size, *share.shape), share.dtype)
        stacked[self.index] = share
        return self.total(stacked)

    def concatenate(self, share: NDArray) -> NDArray:
        """Every member's 1-D array, end to end. They may differ in length."""
        if self.size == 1:
            return share
        ends = np.cumsum(self.gather(np.array([len(share)])))
        joined = np.zeros(ends[-1], share.dtype)
        joined[ends[self.index] - len(share) : ends[self.index]] = share
        return self.total(joined)

    def whole_cell(self, row: int, col: int) -> tuple[int, int]:
        """Where a cell of this member's share lies in the user's matrix."""
        return (row, col + self.offset) if self.by_columns else (row + self.offset, col)


if TYPE_CHECKING:
    team_property = cached_property
else:

    class team_property(cached_property):
        """A cached property that may wait for other members.

        Python 3.11 locks `cached_property` across instances, which would deadlock members in one process.
        """

        def __init__(self, function):
            super().__init__(function)
            self.lock = nullcontext()


ALONE = Team()
_current = ContextVar("team", default=ALONE)
current_team = _current.get


@contextmanager
def working_in(team: Team) -> Iterator[None]:
    """Make the blocks that this thread builds part of `team`."""
    token = _current.set(team)
    try:
        yield
    finally:
        _current.reset(token)
