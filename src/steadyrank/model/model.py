"""The result of `fit`: a posterior, with the labels and the form of the data."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.errors import InputError
from steadyrank.lockstep import Group
from steadyrank.model import classes, drawing, filling, fraud, gaps, prediction, ranking, scores
from steadyrank.model.folding import folded_in, solve_new_rows
from steadyrank.model.parts import ModelParts
from steadyrank.model.review import FALSE_ALARM
from steadyrank.model.storage import write_parts
from steadyrank.model.summary import Summary, summarise
from steadyrank.model.updating import updated


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model(ModelParts):
    """A fitted low-rank model. Rows and columns go by the data's labels, and by position for arrays.

    Tables of results are frames of the kind that was fitted, or structured arrays. Values are in the
    data's units and within the bounds.
    """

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

    def impute(self, *, every_cell: bool = False, max_gap: Any = None) -> Any:
        """The data with its gaps filled. A long frame keeps its lines, unless you ask for `every_cell`.

        In a series, gaps longer than `max_gap` stay empty: a number of steps, or a duration such as "6h".
        """
        return filling.filled(self, None, every_cell, max_gap)

    def clean(
        self, false_alarm: float = FALSE_ALARM, *, every_cell: bool = False, max_gap: Any = None
    ) -> Any:
        """Like `impute`, with the cells of `outliers(false_alarm)` and `contradictions()` replaced too."""
        return filling.filled(self, self.review(false_alarm).flagged, every_cell, max_gap)

    def fills(self, level: float = 0.9, *, max_gap: Any = None) -> Any:
        """A table of the cells that `impute` fills: `row`, `col`, `value`, and the interval `low`
        to `high`.
        """
        return gaps.fills(self, level, max_gap)

    def episodes(self) -> Any:
        """A table of the runs of faulty readings in a series: `col`, `start`, `end`, `kind` and `score`."""
        return gaps.episodes(self)

    def draws(self, n: int, seed: int = 0, *, every_cell: bool = False) -> list[Any]:
        """For multiple imputation: `n` tables like `impute`'s, each with a random draw in every gap."""
        return list(drawing.completed_tables(self, n, seed, every_cell, kept=n))

    def low_rank(self, *, every_cell: bool = False) -> Any:
        """Like `impute`, with the estimate in every place."""
        return filling.estimated(self, every_cell)

    def outliers(self, false_alarm: float = FALSE_ALARM, *, with_labels: bool = False) -> Any:
        """A table, worst first: `row`, `col`, `value`, `expected` and `score`, the distance in noise scales.

        A clean cell is listed with probability `false_alarm`. `with_labels` adds the label columns.
        """
        places, rows, cols, expected, distances = self.review(false_alarm).flagged
        found = {"row": self.table.rows.take(rows), "col": self.table.cols.take(cols)}
        found |= {
            "value": self.table.values.ravel()[places],
            "expected": self.scale.restored(expected, cols, rows),
        }
        if self.table.censored is not None:
            found["censored"] = np.array(["below", "no", "above"])[np.sign(self.table.sides[places]) + 1]
        return self.table.records(found | {"score": np.abs(distances)}, rows if with_labels else None)

    def probabilities(self, category: Any) -> Any:
        """For each row, the chance of each of a category's levels, given the rest of the row."""
        return classes.probabilities(self, category)

    def contradictions(self, false_alarm: float = classes.CONTRADICTION) -> Any:
        """A table of levels unlikely in their rows: `row`, `col`, `value`, `expected`, `probability`."""
        return classes.contradictions(self, false_alarm)

    def row_scores(self, *, parts: bool = False) -> Any:
        """One number a row; higher is stranger. `parts` adds the figures that it comes from."""
        found = {name: part.copy() for name, part in self._row_parts.items()}
        return self._scored("row", fraud.with_lockstep(found, fraud.own_audit(self)), parts)

    def outlying_rows(self, false_alarm: float = scores.ROW_FALSE_ALARM, *, with_labels: bool = False) -> Any:
        """A table of a table's strange rows, worst first: `row`, and the columns of `row_scores(parts=True)`.

        A row of Gaussian data is listed with a probability of about `false_alarm`, or less.
        """
        found = self._row_parts
        rows = np.flatnonzero(self.row_flags(false_alarm))
        rows = rows[np.argsort(-found["score"][rows], kind="stable")]
        listed = {"row": self.table.rows.take(rows)} | {name: part[rows] for name, part in found.items()}
        return self.table.records(listed, rows if with_labels else None)

    def row_flags(self, false_alarm: float = scores.ROW_FALSE_ALARM) -> NDArray[np.bool_]:
        """`outlying_rows` as a mask, by position."""
        if self.kind != "table":
            raise InputError("only a table's rows are flagged; for a log see row_scores and groups")
        return (self._row_parts["score"] > self.typical_rows.threshold(false_alarm)) & (self.row_counts > 0)

    def column_scores(self, *, parts: bool = False) -> Any:
        """`row_scores` for the columns."""
        positions, distances = scores.col_positions(self.posterior), self.review().col_distances
        typical = scores.Typical.of(positions[self.known_cols], distances[self.known_cols])
        found = fraud.with_pushes(typical.scores(positions, distances), fraud.own_audit(self))
        return self._scored("col", found, parts)

    def components(self) -> Any:
        """Orthonormal axes in column units, by falling variance: a line for each column of the data."""
        return self.table.labelled("col", dict(zip(self.subspace.names, self.subspace.axes.T, strict=True)))

    def transform(self, new_rows: Any = None) -> Any:
        """The coordinates of `new_rows`, or of the fitted rows, along the components."""
        table, posterior = (
            (self.table, self.posterior) if new_rows is None else solve_new_rows(self, new_rows)
        )
        coordinates = self.subspace.coordinates(posterior.row_factors)
        return table.labelled("row", dict(zip(self.subspace.names, coordinates.T, strict=True)))

    def fold_in(self, new_rows: Any, *, long: Any = None) -> "Model":
        """The model of `new_rows` over the same columns, without refitting: it imputes, scores, recommends.

        Each row is solved by itself, and robustly. A known row of a long frame keeps its earlier lines.
        `long` is as in `fit`, and defaults to the fitted form.
        """
        return replace(
            self,
            **folded_in(self, new_rows, long),
            fitted_rows=self.typical_rows,
            fixed_subspace=self.subspace,
            row_facts=None,
        )

    def update(self, new: Any, *, long: Any = None) -> "Model":
        """A model that also knows these lines of a log, or these rows of a table, without a refit.

        Lines may name new rows and new columns. `long` is as in `fit`, and defaults to the fitted names.
        """
        return replace(self, **updated(self, new, long))

    def recommend(
        self,
        rows: Any = None,
        n: int = 10,
        *,
        by: ranking.Order = "choice",
        among: Any = None,
        exclude: Any = None,
        include_seen: bool = False,
    ) -> Any:
        """The `n` best columns of each row, or of all: those that it is likely to choose and to like.

        The table has `row`, `rank`, `col`, `prediction`, `known_row` and `score`. `by="rating"` goes by the
        prediction alone. `among` lists the only columns to offer, and `exclude` those never to offer.
        """
        return ranking.recommendations(self, rows, n, by, among, exclude, include_seen)

    def groups(self) -> list[Group]:
        """Sets of accounts in lockstep, strangest first: `rows`, the `cols` that they push, and `score`."""
        return fraud.groups(self)

    def summary(self, *, lists: bool = True) -> Summary:
        """What was modelled and chosen, and the held-out error beside a baseline.

        For ratings it fits the model of choices, to report its recall, unless `lists` is false.
        """
        return summarise(self, lists)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, with the data it was fitted to, to one file for `load`."""
        if self.is_folded:  # the file will not hold the log to learn them from
            self.choices.get()
        write_parts(self, path)

    def __repr__(self) -> str:
        return f"<Model: {self.shape[0]:,} x {self.shape[1]:,} {self.kind}, rank {self.rank}, {self.method}>"

    @cached_property
    def _row_parts(self) -> dict[str, NDArray]:
        facts = self.row_facts
        rarity = (
            facts.rarity if facts else scores.row_rarity(self.posterior, self.table.matrix, self.col_counts)
        )
        return self.typical_rows.scores(
            scores.row_positions(self.posterior), self.review().row_distances, rarity
        )

    def _scored(self, axis: str, found: dict[str, NDArray], parts: bool) -> Any:
        if not parts:
            return self.table.labelled(axis, {"score": found["score"]}, series=True)
        return self.table.labelled(axis, found) if self.table.layout.backend else self.table.records(found)
