"""Who chose what in a model's data, and what is learned from that when it is first needed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from steadyrank.backends.cpu.threads import serial_blas
from steadyrank.choices import ChoiceModel, Ranker, fit_choices, histories_of, refresh_choices
from steadyrank.choices.histories import without_cells
from steadyrank.core.matrices import as_observations
from steadyrank.core.observations import Observations
from steadyrank.factor.posterior import Posterior
from steadyrank.lockstep import Audit
from steadyrank.tables.table import Table


@dataclass(frozen=True, eq=False)
class Log:
    """A table's values as marks if `rated`, and else as counts."""

    table: Table
    rated: bool

    @cached_property
    def histories(self) -> csr_array:
        return histories_of(as_observations(self.table.matrix), counted=not self.rated)

    @property
    def is_audited(self) -> bool:
        return "audit" in vars(self)

    @cached_property
    def audit(self) -> Audit:
        matrix, times = self.table.matrix, None
        if self.table.layout.long and self.table.frame is not None:
            from steadyrank.tables.line_times import line_times

            times = line_times(self.table)
        seen = matrix if isinstance(matrix, Observations) else as_observations(matrix)
        counted = ~np.isnan(seen.values) if self.rated else seen.values > 0
        if not counted.all():
            seen, times = seen.take(counted), None if times is None else times[counted]
        return Audit(seen, rated=self.rated, times=times)


@dataclass(eq=False)
class LazyChoices:
    """The model of choices, shared by a `Model` and those that `fold_in` derives from it.

    It is `fitted` on first use, from `log`, starting from an `earlier` one if there is any. A table has no
    log, and neither has a model whose observations are elsewhere.
    """

    seed: int = 0
    rated: bool = True
    fitted: ChoiceModel | None = None
    earlier: ChoiceModel | None = None
    log: Log | None = None
    _ranker: Ranker | None = None

    def get(self, rank: int | None = None) -> ChoiceModel | None:
        if self.fitted is None and self.log is not None:
            audit = self.log.audit
            honest = without_cells(self.log.histories, audit.pushes.suspect)
            if self.earlier is not None and self.earlier.suits(honest):
                self.fitted = refresh_choices(self.earlier, honest)
            else:
                self.fitted = fit_choices(honest, rank=rank, seed=self.seed)
            self.earlier = None
        return self.fitted

    def ranker(self, ratings: Posterior | None = None) -> Ranker | None:
        """With `ratings`, it favours what a row would like, and is None if choices cannot be foretold."""
        if self._ranker is None and (fitted := self.get()) and (ratings is None or fitted.informative):
            with serial_blas():
                self._ranker = Ranker(fitted, _col_appeal(ratings, fitted.counts) if ratings else None)
        return self._ranker

    def successor(self) -> "LazyChoices":
        """For the same log with more lines."""
        return LazyChoices(self.seed, self.rated, earlier=self.fitted or self.earlier)


def row_appeal(ratings: Posterior, rows: NDArray) -> NDArray:
    """Its product with `_col_appeal` is the predicted rating's distance from the mean, in held-out errors."""
    appeal = np.ones((len(rows), ratings.rank + 2), np.float32)
    appeal[:, :-2], appeal[:, -2] = ratings.row_factors[rows], ratings.row_offsets[rows]
    appeal[rows < 0, :-1] = 0
    return appeal


def _col_appeal(ratings: Posterior, counts: NDArray) -> NDArray:
    units, error = ratings.col_units, ratings.held_out.model
    if not error > 0:
        error = np.average(units * np.sqrt(ratings.likelihood.noise), weights=counts)
    levels = ratings.levels - np.average(ratings.levels, weights=counts)
    return np.column_stack([ratings.loadings * units[:, None], units, levels]) / error
