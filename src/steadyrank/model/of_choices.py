"""The result of `fit` for clicks, purchases and counts, where what is absent was not chosen."""

from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from steadyrank.backends.cpu.threads import serial_blas
from steadyrank.choices import ChoiceModel
from steadyrank.choices.histories import scaled
from steadyrank.core.errors import InputError, option
from steadyrank.core.matrices import Absent, as_observations
from steadyrank.factor.export import from_factors
from steadyrank.factor.likelihoods import StudentNoise
from steadyrank.factor.posterior import Posterior
from steadyrank.model import fraud, prediction, scores
from steadyrank.model.choosing import LazyChoices, Log
from steadyrank.model.components import Subspace
from steadyrank.model.history import earlier_lines
from steadyrank.model.model import Model
from steadyrank.model.review import FALSE_ALARM
from steadyrank.model.scale import Scale
from steadyrank.model.updating import grown_table
from steadyrank.tables.new_rows import read_new_rows
from steadyrank.tables.table import Table

_COMPONENTS = 10


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelOfChoices(Model):
    """It has no intervals, fills or outliers. Its `posterior` holds the components alone."""

    @property
    def rank(self) -> int:
        return self._fitted.rank

    def predict(self, rows: Any, cols: Any) -> NDArray:
        """The scores that order the lists, for pairs of labels. An unseen label gets 0."""
        cells = prediction.AskedCells(self, rows, cols)
        return cells.shaped(self._scores(cells))

    def predictions(self, rows: Any, cols: Any, level: float = 0.9) -> Any:
        """A table: `row`, `col`, `prediction`, `known_row` and `known_col`."""
        cells = prediction.AskedCells(self, rows, cols)
        return cells.table(self, {"prediction": self._scores(cells)})

    def interval(self, rows: Any, cols: Any, level: float = 0.9) -> NoReturn:
        _refuse("intervals")

    def impute(self, *, every_cell: bool = False, max_gap: Any = None) -> NoReturn:
        _refuse("gaps to fill")

    def low_rank(self, *, every_cell: bool = False, max_gap: Any = None) -> NoReturn:
        _refuse("estimates of the values")

    def review(self, false_alarm: float = FALSE_ALARM) -> NoReturn:
        _refuse("outlying cells")

    def row_scores(self, *, parts: bool = False) -> Any:
        audit = fraud.required_audit(self, "row_scores")
        rarity = scores.row_rarity(self.posterior, audit.log, self.col_counts)
        assert rarity is not None
        found = {"score": scores.deviations(rarity, self.row_counts > 0), "rarity": rarity}
        return self._scored("row", fraud.with_lockstep(found, audit), parts)

    def column_scores(self, *, parts: bool = False) -> Any:
        return self._scored("col", fraud.with_pushes({}, fraud.required_audit(self, "column_scores")), parts)

    def transform(self, new_rows: Any = None) -> Any:
        return super().transform() if new_rows is None else self.fold_in(new_rows).transform()

    def fold_in(self, new_rows: Any, *, long: Any = None) -> "ModelOfChoices":
        table = read_new_rows(new_rows, self.table, long, self.missing, "missing", [])
        table = self.with_limits(table)
        _require_counts(table)
        folded = replace(self, table=table, earlier=earlier_lines(self, table))
        return replace(folded, posterior=_leading_part(self._fitted, folded.histories))

    def update(self, new: Any, *, long: Any = None) -> "ModelOfChoices":
        return replace(self, **_parts(grown_table(self, new, long)[0], self.choices.successor(), None))

    @property
    def _fitted(self) -> ChoiceModel:
        assert self.choices.fitted is not None
        return self.choices.fitted

    def _scores(self, cells: prediction.AskedCells) -> NDArray:
        ranker = self.choices.ranker()
        assert ranker is not None
        return ranker.scores(self.histories, cells.rows, cells.cols)


def fit_to_choices(
    table: Table, rank: int | None, seed: int, missing: list[float], absent: Absent
) -> ModelOfChoices:
    return ModelOfChoices(
        **_parts(table, LazyChoices(seed, rated=False), rank), missing=missing, absent=absent
    )


def _parts(table: Table, choices: LazyChoices, rank: int | None) -> dict[str, Any]:
    _require_counts(table)
    choices.log = log = Log(table, rated=False)
    if not log.histories.nnz:
        raise InputError("data holds no choice: every count is 0")
    fitted = choices.get(rank)
    assert fitted is not None
    posterior = _leading_part(fitted, log.histories)
    counts = np.bincount(log.histories.indices, minlength=len(table.cols))
    with serial_blas():
        subspace = Subspace.of(posterior, np.diff(log.histories.indptr) > 0, counts > 0)
    return {
        "table": table,
        "choices": choices,
        "posterior": posterior,
        "scale": Scale.of(table, False, None),
        "fixed_subspace": subspace,
        "col_counts": counts,
    }


def _leading_part(fitted: ChoiceModel, histories: csr_array) -> Posterior:
    """The scaled choices along their first directions, with all the rest as noise."""
    matrix, (height, width) = scaled(histories, fitted.col_scales), histories.shape
    axes = fitted.loadings[:, :_COMPONENTS]
    axes = axes / np.linalg.norm(axes, axis=0)
    factors = matrix @ axes
    rest = (np.sum(matrix.data**2, dtype=float) - np.sum(factors**2, dtype=float)) / height
    noise = np.full(width, max(rest / np.count_nonzero(fitted.counts), 1e-12))
    likelihood = StudentNoise(noise=noise, floors=np.zeros(width))
    return from_factors("ratings", factors, axes, np.zeros(width), np.ones(width), likelihood)


def _require_counts(table: Table) -> None:
    if (table.values < 0).any():
        seen = as_observations(table.matrix)
        line = (seen.values < 0).argmax()
        raise InputError(
            f"choices are counted from 0, but row {table.rows.name(seen.rows[line])!r}, column "
            f"{table.cols.name(seen.cols[line])!r} holds {seen.values[line]:g}; drop such lines, "
            f"or fit with {option('kind', 'ratings')}"
        )


def _refuse(what: str) -> NoReturn:
    raise InputError(
        f"a model of choices has no {what}; to model values, fit with {option('kind', 'ratings')}"
    )
