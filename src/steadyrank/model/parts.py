"""What a `Model` is made of. The files beside this one work out its answers from these parts."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from steadyrank.choices import histories_of
from steadyrank.convex.tuning.record import Search
from steadyrank.core.errors import InputError
from steadyrank.core.matrices import Absent, as_observations, joined
from steadyrank.core.observations import Observations
from steadyrank.factor.classifier import Classifier
from steadyrank.factor.posterior import Posterior
from steadyrank.factor.scaling import Kind
from steadyrank.model import scores
from steadyrank.model.blocks import observed_counts
from steadyrank.model.censored import CensoredCells
from steadyrank.model.choosing import LazyChoices, Log
from steadyrank.model.components import Subspace
from steadyrank.model.detection import Detection
from steadyrank.model.review import FALSE_ALARM, Flagged, Review
from steadyrank.model.scale import Scale
from steadyrank.model.scores import RowFacts
from steadyrank.series.clock import Clock
from steadyrank.tables.table import Table


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelParts:
    table: Table
    posterior: Posterior
    scale: Scale
    col_counts: NDArray  # of the fitted data
    missing: list[float]
    absent: Absent
    fixed_subspace: Subspace | None = None  # by default it is worked out when first needed
    search: Search | None = None
    fitted_rows: scores.Typical | None = None  # what new rows are compared with; set by `fold_in`
    reviewed: Review | None = None  # from the last pass of the fit, which spares another
    row_facts: RowFacts | None = None  # after a fit on a cluster, whose `table` holds the outliers alone
    choices: LazyChoices = field(default_factory=LazyChoices)
    clock: Clock | None = None
    timeless: str | None = None  # why the clock could not be used
    earlier: Observations | None = None  # what was known of the rows before; set by `fold_in`
    detection: Detection | None = None
    classifiers: list[Classifier] = field(default_factory=list)  # one for each of the table's categories

    def __post_init__(self) -> None:
        if self.choices.log is None and self.kind != "table" and not (self.is_folded or self.row_facts):
            self.choices.log = Log(self.table, self.choices.rated)

    @property
    def is_folded(self) -> bool:
        return self.earlier is not None or self.fitted_rows is not None

    @property
    def method(self) -> str:
        return "auto" if self.search is None else "convex"

    @property
    def gap(self) -> float | None:
        """The certified duality gap of a convex fit. `method="auto"` has no certificate, and gives None."""
        return None if self.search is None else self.search.gap

    @property
    def kind(self) -> Kind | Literal["choices"]:
        return self.posterior.kind if self.choices.rated else "choices"

    @property
    def shape(self) -> tuple[int, int]:
        return self.posterior.shape

    @property
    def rank(self) -> int:
        return self.posterior.rank

    @property
    def rows(self) -> NDArray:
        return self.table.rows.values

    @property
    def columns(self) -> NDArray:
        return self.table.cols.values

    @cached_property
    def row_counts(self) -> NDArray:
        return self.row_facts.counts if self.row_facts else observed_counts(self.table.matrix)[0]

    @cached_property
    def histories(self) -> csr_array:
        """The columns that each row has."""
        if self.choices.log and not self.is_folded:
            return self.choices.log.histories
        return histories_of(
            joined(as_observations(self.table.matrix), self.earlier), counted=not self.choices.rated
        )

    @cached_property
    def known_cols(self) -> NDArray[np.bool_]:
        return self.col_counts > 0

    @cached_property
    def censored_cells(self) -> CensoredCells | None:
        if self.posterior.limits is None:
            return None
        return CensoredCells.of(self.table, self.earlier, self.posterior, self.scale)

    @property
    def nondetect(self) -> list[float | str]:
        return self.detection.codes if self.detection else []

    def with_limits(self, table: Table) -> Table:
        """New cells that do not state their limit get that of the fit."""
        return table if table.censored is None else self.detection_rule().applied(table)

    def detection_rule(self) -> Detection:
        if self.kind != "table" or self.search is not None or self.row_facts:
            raise InputError("censored values need a model of a table, fitted automatically in one process")
        unknown = np.full(self.shape[1], np.nan)
        return self.detection or Detection.of(self.table, [], unknown, self.scale.logged)

    @cached_property
    def subspace(self) -> Subspace:
        if self.fixed_subspace:
            return self.fixed_subspace
        rows = np.flatnonzero(self.row_counts)
        return Subspace.of(self.posterior, scores.without_far_rows(self.posterior, rows), self.known_cols)

    @cached_property
    def typical_rows(self) -> scores.Typical:
        if facts := self.row_facts:
            return scores.typical_of(self.posterior, facts.counts, self._review.row_distances, facts.rarity)
        return self.fitted_rows or scores.typical_rows(
            self.posterior, self.scale.modelled(self.table), self.row_counts, self.col_counts, self.reviewed
        )

    @property
    def explained_variance(self) -> NDArray:
        return self.subspace.variances

    @property
    def explained_variance_ratio(self) -> NDArray:
        return self.subspace.variances / (self.subspace.total_variance or 1.0)

    def review(self, false_alarm: float = FALSE_ALARM) -> Review:
        """The outliers and distances by position, on the modelled scale. Categories have none."""
        review = self._review_at(false_alarm)
        if not self.table.layout.categories:
            return review
        numbers = ~self.table.indicators[review.flagged.cols]
        return replace(review, flagged=Flagged(*(part[numbers] for part in review.flagged)))

    def _review_at(self, false_alarm: float) -> Review:
        if false_alarm == FALSE_ALARM:
            return self._review
        if 0 < false_alarm < FALSE_ALARM:
            return self._review.beyond(self.posterior.likelihood.threshold(false_alarm))
        if FALSE_ALARM < false_alarm < 1:
            self.require_data(f"a false_alarm above {FALSE_ALARM:g}")
        return Review.of(self.posterior, self.scale.modelled(self.table), false_alarm)

    def require_data(self, what: str, way_out: str = "call it on fold_in of the rows that you want") -> None:
        """Refuse `what` if the observations are not here."""
        if self.row_facts:
            raise InputError(f"{what} needs the observations, which stayed on the cluster; {way_out}")

    @cached_property
    def _review(self) -> Review:
        return self.reviewed or Review.of(self.posterior, self.scale.modelled(self.table), FALSE_ALARM)
