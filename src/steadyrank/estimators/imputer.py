"""Fill gaps, and replace outliers, inside a pipeline."""

import warnings
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from steadyrank.core.errors import EmptyColumnWarning, InputError
from steadyrank.core.matrices import Absent
from steadyrank.estimators.base import RowTransformer
from steadyrank.estimators.parameters import (
    BOOLEAN,
    COUNT,
    LIST,
    NONE,
    NUMBER,
    PANDAS_NA,
    PROBABILITY,
    Allowed,
    check_parameters,
    one_of,
)
from steadyrank.factor.scaling import Kind
from steadyrank.model.fit import fit
from steadyrank.model.model import Model
from steadyrank.model.review import FALSE_ALARM
from steadyrank.model.scale import Bounds
from steadyrank.tables import Labels, Table, read_table
from steadyrank.tables.censored import read_censored_text
from steadyrank.tables.frame import Frame
from steadyrank.tables.table import as_list


def completed(model: Model, false_alarm: float | None) -> NDArray:
    """The model's data, filled; with a `false_alarm` rate, cleaned too. Columns never observed hold 0."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", EmptyColumnWarning)
        values = model.impute() if false_alarm is None else model.clean(false_alarm)
    if isinstance(values, np.ndarray):
        values[:, ~model.known_cols] = np.nan_to_num(values[:, ~model.known_cols])
    return values


class RobustImputer(OneToOneFeatureMixin, RowTransformer):
    """Fill gaps from a robust low-rank model. Each new row is solved by itself, and resists its own outliers.

    Parameters
    ----------
    replace_outliers : bool, default=False
        Also replace outlying cells by their estimates. All other observed values come back unchanged.
    false_alarm : float, default=1e-4
        The chance that a clean cell is taken for an outlier.
    missing_values : float or pandas.NA, default=nan
        A code, such as -200, that marks a gap. NaN, pandas.NA and masked cells always do.
    keep_empty_features : bool, default=False
        Fill the columns that `fit` never observed with 0, instead of dropping them with a warning.
    method, kind, rank, log, bounds, nondetect, detection_limit, categories
        As in `steadyrank.fit`. `log` takes True or a list of columns, by name or position.
        `nondetect` is a number, or a list of numbers and words.
        `detection_limit` is a number, or one for each column. A frame may hold cells such as `<0.05`.
        With `categories`, a frame comes back as a frame, with each column in its own type.
    time : bool, default=False
        Take the rows as equal steps in time; `transform` then continues the series. Rows inform each other,
        so validate with `TimeSeriesSplit`.
    absent : {"zero", "missing"}, default="zero"
        What the cells that a sparse matrix does not store are. The output is dense either way.
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    model_ : steadyrank.Model
        The fitted model, by position. It holds a copy of the training data.
    n_features_in_, feature_names_in_
        As everywhere in scikit-learn.
    """

    _allowed: ClassVar[dict[str, Allowed]] = RowTransformer._allowed | {
        "replace_outliers": BOOLEAN,
        "false_alarm": PROBABILITY,
        "missing_values": NUMBER | PANDAS_NA,
        "keep_empty_features": BOOLEAN,
        "method": one_of("auto", "convex"),
        "kind": one_of("table", "ratings") | NONE,
        "rank": COUNT | NONE,
        "log": BOOLEAN | LIST,
        "bounds": LIST | NONE,
        "categories": BOOLEAN | LIST,
        "nondetect": NUMBER | LIST | NONE,
        "time": BOOLEAN,
        "detection_limit": NUMBER | LIST | NONE,
    }

    def __init__(
        self,
        *,
        replace_outliers: bool = False,
        false_alarm: float = FALSE_ALARM,
        missing_values: float = np.nan,
        keep_empty_features: bool = False,
        method: Literal["auto", "convex"] = "auto",
        kind: Kind | None = None,
        rank: int | None = None,
        log: Any = False,
        bounds: Bounds | None = None,
        categories: Any = False,
        nondetect: Any = None,
        detection_limit: Any = None,
        time: bool = False,
        absent: Absent = "zero",
        random_state: Any = 0,
    ) -> None:
        self.replace_outliers = replace_outliers
        self.false_alarm = false_alarm
        self.missing_values = missing_values
        self.keep_empty_features = keep_empty_features
        self.method = method
        self.kind = kind
        self.rank = rank
        self.log = log
        self.bounds = bounds
        self.categories = categories
        self.nondetect = nondetect
        self.detection_limit = detection_limit
        self.time = time
        self.absent = absent
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the model. `y` is ignored."""
        matrix = self._read_any(X, fitting=True)
        self.model_ = fit(
            matrix,
            method=self.method,
            kind=self.kind,
            missing=self._gap_codes,
            nondetect=self.nondetect,
            detection_limit=self._by_position(self.detection_limit, "detection_limit"),
            log=self._by_position(self.log, "log"),
            bounds=self._by_position(self.bounds, "bounds") if hasattr(self.bounds, "items") else self.bounds,
            categories=self._by_position(self.categories, "categories"),
            columns=None if self.categories is False else self._features,
            time=bool(self.time),
            rank=self.rank,
            seed=self._seed(),
            progress=False,
        )
        if not self._kept.all():
            names = super().get_feature_names_out()[~self._kept].tolist()
            warnings.warn(
                f"nothing was observed in the features {names}, so they are dropped; "
                "keep_empty_features=True fills them with 0",
                EmptyColumnWarning,
                stacklevel=2,
            )
        return self

    def fit_transform(self, X: Any, y: Any = None) -> NDArray:
        """Fit, and return `X` completed from the rows that the fit has solved already."""
        return self._output(self._completed(self.fit(X).model_), X)

    def transform(self, X: Any) -> NDArray:
        """`X` completed. Without `time`, a row's result does not depend on the other rows."""
        given, X = X, self._read_any(X, fitting=False)
        if (
            self.replace_outliers
            or self.time
            or not isinstance(X, np.ndarray)
            or self.model_.missing
            or self.model_.nondetect
        ):
            return self._output(self._completed(self.model_.fold_in(X)), given)
        values, gapped = X.copy(), np.isnan(X).any(axis=1)
        if gapped.any():
            values[gapped] = self._completed(self.model_.fold_in(X[gapped]))
        return self._output(values, given)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray:
        """The input's names, without those of dropped features."""
        return super().get_feature_names_out(input_features)[self._kept]

    @property
    def _kept(self) -> NDArray:
        if self.categories is not False:  # a frame keeps all its columns
            return np.ones(self.n_features_in_, bool)
        return self.model_.known_cols | self.keep_empty_features

    def _completed(self, model: Model) -> NDArray:
        return completed(model, self.false_alarm if self.replace_outliers else None)

    def _output(self, values: Any, given: Any) -> Any:
        if self.categories is not False:
            if not nw.dependencies.is_into_dataframe(given):
                return values.to_numpy(writable=True)
            return replace(Frame.of(given), body=Frame.of(values).body).native()
        return values if self._kept.all() else values[:, self._kept]

    def _read_any(self, X: Any, *, fitting: bool) -> Any:
        """A frame with censored text becomes a table by position."""
        if self.categories is not False:
            return self._as_frame(X, fitting)
        if not (nw.dependencies.is_into_dataframe(X) and self._holds_text(frame := Frame.of(X))):
            return self._read(X, fitting=fitting)
        check_parameters(self, self._allowed) if fitting else check_is_fitted(self)
        validate_data(self, X, reset=fitting, skip_check_array=True)
        body, labels = frame.body.to_native(), Labels(self.n_features_in_)
        table = read_table(
            body, columns=frame.body.columns, missing=self._gap_codes, nondetect=self.nondetect
        )
        return Table(table.matrix, Labels(len(table.rows)), labels, censored=table.censored)

    def _as_frame(self, X: Any, fitting: bool) -> Any:
        """Categories need a frame. Without feature names, its columns are named by position."""
        if not nw.dependencies.is_into_dataframe(X):
            import polars as pl

            X = pl.from_numpy(np.asarray(self._read(X, fitting=fitting)), orient="row").fill_nan(None)
            return X.rename(dict(zip(X.columns, self._features, strict=True)))
        check_parameters(self, self._allowed) if fitting else check_is_fitted(self)
        validate_data(self, X, reset=fitting, skip_check_array=True)
        frame = Frame.of(X)
        axes = frame.axes and (frame.axes[0], self._features)
        return replace(frame, names=self._features, axes=axes).native()

    @property
    def _features(self) -> list[str]:
        return list(map(str, getattr(self, "feature_names_in_", range(self.n_features_in_))))

    @property
    def _gap_codes(self) -> list[float]:
        code = self.missing_values
        return [] if PANDAS_NA.holds(code) or np.isnan(code) else [code]

    def _holds_text(self, frame: Frame) -> bool:
        return bool(read_censored_text(frame, frame.dtypes, as_list(self.nondetect), required=True)[1])

    def _by_position(self, given: Any, argument: str) -> Any:
        """A list of features, or a mapping from them, with positions for their names."""
        positions = {name: position for position, name in enumerate(getattr(self, "feature_names_in_", []))}
        if hasattr(given, "items"):
            names, values = list(dict(given.items())), list(dict(given.items()).values())
            return dict(zip(self._by_position(names, argument), values, strict=True))
        if np.ndim(given) == 0:
            return given
        if unknown := [name for name in given if isinstance(name, str) and name not in positions]:
            raise InputError(f"{argument} names {unknown[0]!r}, which is not a feature")
        found = [positions[name] if isinstance(name, str) else name for name in given]
        named = self.categories is not False and not (
            argument == "detection_limit" and not hasattr(self.detection_limit, "items")
        )
        return [at if at is True else self._features[at] for at in found] if named else found
