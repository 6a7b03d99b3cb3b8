"""One look at a log for signs of fraud."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.sparse import sort_by_row
from steadyrank.core.matrices import cell_numbers
from steadyrank.core.observations import Observations
from steadyrank.lockstep import pushes, traits
from steadyrank.lockstep.closeness import closest_accounts, lockstep_scores
from steadyrank.lockstep.groups import Group, find_groups


class Audit:
    """Rows are accounts and columns items. Of a repeated cell, the last line counts.

    The values are marks if `rated`, and are otherwise ignored. `times` has a number for each line, or NaN.
    `log` holds the lines that count, sorted by cell.
    """

    def __init__(self, observations: Observations, *, rated: bool, times: NDArray | None = None) -> None:
        lines = _last_of_each_cell(observations)
        self.log = log = observations.take(lines)
        acts = traits.acts(log) if rated else log.cols
        self.partners = closest_accounts(log.rows, acts, log.shape[0])
        self._favours = traits.top_marks(log.values) if rated else np.ones(len(log), bool)
        found = {"lockstep": self.partners.closeness[log.rows, 0], "mainstream": traits.mainstream(log)}
        if rated:
            found["acclaim"] = self._favours
        if times is not None:
            found["burst"] = traits.bursts(log, times[lines]) * self._favours
        self.pushes = pushes.judge(log.cols, log.shape[1], found)

    @cached_property
    def row_scores(self) -> NDArray:
        """How far each account is in lockstep with others, in robust deviations."""
        return lockstep_scores(self.partners, np.bincount(self.log.rows, minlength=self.log.shape[0]) > 0)

    @cached_property
    def pushing(self) -> NDArray:
        """For each account, the highest suspicion of its lines, or 0."""
        return self._largest_by_account(self.pushes.suspicion)

    @cached_property
    def pushed(self) -> NDArray:
        """The items with suspect lines, most pushed first, without those that serve as cover.

        An item is cover if most accounts that are suspect on it also back one that is twice as pushed.
        """
        suspect, scores = self.pushes.suspect, self.pushes.scores
        cols = self.log.cols[suspect]
        worst = self._largest_by_account(scores[cols])[self.log.rows[suspect]]
        votes = np.bincount(cols, np.where(2 * scores[cols] > worst, 1, -1), len(scores))
        found = np.flatnonzero(votes > 0)
        return found[np.argsort(-scores[found], kind="stable")]

    def groups(self) -> list[Group]:
        return find_groups(self.log, self._favours, self.partners, self.row_scores, self.pushes, self.pushed)

    def _largest_by_account(self, of_suspect_lines: NDArray) -> NDArray:
        found = np.zeros(self.log.shape[0])
        np.maximum.at(found, self.log.rows[self.pushes.suspect], of_suspect_lines)
        return found


def _last_of_each_cell(observations: Observations) -> NDArray:
    cells = cell_numbers(observations)
    if np.all(cells[:-1] <= cells[1:]):
        order = np.arange(len(cells))
    else:
        order = sort_by_row(observations.cols, observations.shape[1])[1]
        order = order[sort_by_row(observations.rows[order], observations.shape[0])[1]]
        cells = cells[order]
    return order[np.append(cells[:-1] != cells[1:], True)]
