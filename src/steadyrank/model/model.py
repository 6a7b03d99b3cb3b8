"""The result of `fit`: an estimate, with the labels and the form of the data."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.convex.tuning.record import Search
from steadyrank.core.errors import InputError, option
from steadyrank.core.matrices import Absent
from steadyrank.factor.estimate import Estimate, Kind
from steadyrank.model import filling, prediction, ranking, scores
from steadyrank.model.blocks import observed_counts
from steadyrank.model.components import Subspace
from steadyrank.model.folding import solve_new_rows
from steadyrank.model.review import FALSE_ALARM, Review, spend_last_pass
from steadyrank.model.scale import Scale
from steadyrank.model.scores import RowFacts
from steadyrank.model.summary import Summary, summarise
from steadyrank.tables.table import Table


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model:
    """A fitted low-rank model. Rows and columns go by the data's labels, and by position for arrays.

    Tables of results are frames of the kind that was fitted, or structured arrays. Values are in the
    data's units and within the bounds.
    """

    table: Table
    estimate: Estimate
    scale: Scale
    subspace: Subspace
    col_counts: NDArray  # of the fitted data
    missing: list[float]
    absent: Absent
    search: Search | None = None
    fitted_rows: scores.Typical | None = None  # what new rows are compared with; set by `fold_in`
    reviewed: Review | None = None  # from the last pass of the fit, which spares another
    row_facts: RowFacts | None = None  # after a fit on a cluster, whose `table` holds the outliers alone

    @property
    def method(self) -> str:
        return "auto" if self.search is None else "convex"

    @property
    def gap(self) -> float | None:
        """The certified duality gap of a convex fit. `method="auto"` has no certificate, and gives None."""
        return None if self.search is None else self.search.gap

    @property
    def kind(self) -> Kind:
        return self.estimate.kind

    @property
    def shape(self) -> tuple[int, int]:
        return self.estimate.shape

    @property
    def rank(self) -> int:
        return self.estimate.rank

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
    def known_cols(self) -> NDArray[np.bool_]:
        return self.col_counts > 0

    @property
    def explained_variance(self) -> NDArray:
        return self.subspace.variances

    @property
    def explained_variance_ratio(self) -> NDArray:
        return self.subspace.variances / (self.subspace.total_variance or 1.0)

    def predict(self, rows: Any, cols: Any) -> NDArray:
        """Estimates for pairs of labels, which broadcast. Unseen labels get the offsets, and a warning."""
        cells = prediction.AskedCells(self, rows, cols)
        cells.warn_of_unseen()
        return cells.shaped(prediction.means(self, cells.rows, cells.cols))

    def interval(self, rows: Any, cols: Any, level: float = 0.9) -> tuple[NDArray, NDArray]:
        """Low and high ends that hold a new clean observation with probability `level`."""
        cells = prediction.AskedCells(self, rows, cols)
        cells.warn_of_unseen()
        low, high = prediction.interval(self, cells.rows, cells.cols, level)
        return cells.shaped(low), cells.shaped(high)

    def predictions(self, rows: Any, cols: Any, level: float = 0.9) -> Any:
        """A table: `row`, `col`, `prediction`, `low`, `high`, `known_row` and `known_col`."""
        return prediction.predictions(self, rows, cols, level)

    def impute(self, *, every_cell: bool = False) -> Any:
        """The data with its gaps filled. A long frame keeps its lines, unless you ask for `every_cell`."""
        return filling.filled(self, None, every_cell)

    def clean(self, false_alarm: float = FALSE_ALARM, *, every_cell: bool = False) -> Any:
        """Like `impute`, with the cells of `outliers(false_alarm)` replaced too."""
        return filling.filled(self, self.review(false_alarm).flagged, every_cell)

    def low_rank(self, *, every_cell: bool = False) -> Any:
        """Like `impute`, with the estimate in every place."""
        return filling.estimated(self, every_cell)

    def outliers(self, false_alarm: float = FALSE_ALARM, *, with_labels: bool = False) -> Any:
        """A table, worst first: `row`, `col`, `value`, `expected` and `score`, the distance in noise scales.

        A clean cell is listed with probability `false_alarm`. `with_labels` adds the label columns.
        """
        places, rows, cols, expected, distances = self.review(false_alarm).flagged
        found = {"row": self.table.rows.take(rows), "col": self.table.cols.take(cols)}
        found |= {"value": self.table.values.ravel()[places], "expected": self.scale.restored(expected, cols)}
        return self.table.records(found | {"score": np.abs(distances)}, rows if with_labels else None)

    def row_scores(self, *, parts: bool = False) -> Any:
        """One number a row; higher is stranger. `parts` adds the distances that it comes from."""
        facts = self.row_facts
        rarity = (
            facts.rarity if facts else scores.row_rarity(self.estimate, self.table.matrix, self.col_counts)
        )
        found = self._typical_rows.scores(
            scores.row_positions(self.estimate), self.review().row_distances, rarity
        )
        return self._scored("row", found, parts)

    def column_scores(self, *, parts: bool = False) -> Any:
        """`row_scores` for the columns."""
        positions, distances = scores.col_positions(self.estimate), self.review().col_distances
        typical = scores.Typical.of(positions[self.known_cols], distances[self.known_cols])
        return self._scored("col", typical.scores(positions, distances), parts)

    def components(self) -> Any:
        """Orthonormal axes in column units, by falling variance: a line for each column of the data."""
        return self.table.labelled("col", dict(zip(self.subspace.names, self.subspace.axes.T, strict=True)))

    def transform(self, new_rows: Any = None) -> Any:
        """The coordinates of `new_rows`, or of the fitted rows, along the components."""
        table, estimate = (self.table, self.estimate) if new_rows is None else solve_new_rows(self, new_rows)
        coordinates = self.subspace.coordinates(estimate.row_factors)
        return table.labelled("row", dict(zip(self.subspace.names, coordinates.T, strict=True)))

    def fold_in(self, new_rows: Any, *, long: Any = None) -> "Model":
        """The model of `new_rows` over the same columns, without refitting: it imputes, scores, recommends.

        Each row is solved by itself, and robustly. `long` is as in `fit`, and defaults to the fitted form.
        """
        table, estimate = solve_new_rows(self, new_rows, long, keep_pass=True)
        estimate, reviewed = spend_last_pass(estimate, self.scale.modelled(table))
        return replace(
            self,
            table=table,
            estimate=estimate,
            fitted_rows=self._typical_rows,
            reviewed=reviewed,
            row_facts=None,
        )

    def recommend(self, rows: Any = None, n: int = 10, *, include_seen: bool = False) -> Any:
        """The `n` best columns of each row, or of all: `row`, `rank`, `col`, `prediction` and `known_row`."""
        return ranking.recommendations(self, rows, n, None if include_seen else self._seen)

    def summary(self) -> Summary:
        """What was modelled and chosen, and the held-out error beside a baseline."""
        return summarise(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, with the data it was fitted to, to one file for `load`."""
        from steadyrank.model.storage import write_model

        write_model(self, path)

    def review(self, false_alarm: float = FALSE_ALARM) -> Review:
        """The outliers and distances by position, on the modelled scale."""
        if false_alarm == FALSE_ALARM:
            return self._review
        if 0 < false_alarm < FALSE_ALARM:
            return self._review.beyond(self.estimate.threshold(false_alarm))
        if FALSE_ALARM < false_alarm < 1:
            self.require_data(f"a false_alarm above {FALSE_ALARM:g}")
        return Review.of(self.estimate, self.scale.modelled(self.table), false_alarm)

    def require_data(self, what: str, way_out: str = "call it on fold_in of the rows that you want") -> None:
        """Refuse `what` if the observations are not here."""
        if self.row_facts:
            raise InputError(f"{what} needs the observations, which stayed on the cluster; {way_out}")

    def __repr__(self) -> str:
        return f"<Model: {self.shape[0]:,} x {self.shape[1]:,} {self.kind}, rank {self.rank}, {self.method}>"

    @cached_property
    def _review(self) -> Review:
        return self.reviewed or Review.of(self.estimate, self.scale.modelled(self.table), FALSE_ALARM)

    @cached_property
    def _seen(self) -> Any:
        self.require_data(
            "leaving out seen columns",
            f"pass {option('include_seen', True)}, or serve the rows that you want as new ones",
        )
        return ranking.seen_pattern(self.table.matrix)

    @cached_property
    def _typical_rows(self) -> scores.Typical:
        if facts := self.row_facts:
            return scores.typical_of(self.estimate, facts.counts, self._review.row_distances, facts.rarity)
        return self.fitted_rows or scores.typical_rows(
            self.estimate, self.scale.modelled(self.table), self.row_counts, self.col_counts, self.reviewed
        )

    def _scored(self, axis: str, found: dict[str, NDArray], parts: bool) -> Any:
        if not parts:
            return self.table.labelled(axis, {"score": found["score"]}, series=True)
        return self.table.labelled(axis, found) if self.table.layout.backend else self.table.records(found)


def load(path: str | os.PathLike[str]) -> Model:
    """Read a file that `Model.save` wrote. Nothing in it is ever run."""
    from steadyrank.model.storage import read_model

    return read_model(path)
