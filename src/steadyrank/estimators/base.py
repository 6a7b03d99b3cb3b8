"""What both transformers share: scikit-learn's conventions for input, seeds and tags."""

from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from steadyrank.core.errors import InputTypeError
from steadyrank.core.matrices import Absent, Matrix, as_matrix
from steadyrank.core.observations import Observations, as_real, infinite_cell
from steadyrank.estimators.parameters import GENERATOR, NONE, SEED, Allowed, check_parameters, one_of
from steadyrank.tables.frame import without_sparse_columns


class RowTransformer(TransformerMixin, BaseEstimator):
    """Takes gaps, masks and sparse matrices, and keeps float32."""

    absent: Absent
    random_state: Any
    _allowed: ClassVar[dict[str, Allowed]] = {
        "absent": one_of("zero", "missing"),
        "random_state": SEED | GENERATOR | NONE,
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Without the model's caches: mapped read-only by joblib, they would compile the kernels anew."""
        state = dict(super().__getstate__())
        if model := state.get("model_"):
            state["model_"] = replace(model, posterior=replace(model.posterior))
        return state

    def _read(self, X: Any, *, fitting: bool) -> Matrix:
        """`validate_data` alone would drop a mask, sum repeated cells and read dates as numbers."""
        if fitting:
            check_parameters(self, self._allowed)
        else:
            check_is_fitted(self)
        if scipy.sparse.issparse(X):
            validate_data(self, X, reset=fitting, skip_check_array=True)
            if X.nnz or X.ndim != 2:
                return as_matrix(X, self.absent)
            return (
                np.zeros(X.shape, X.dtype) * 1.0
                if self.absent == "zero"
                else Observations([], [], [], X.shape)
            )
        _refuse_other_columns(X)
        X = as_real(X, "X") if np.ma.isMaskedArray(X) else _with_nan_for_na(X)
        X = validate_data(self, X, reset=fitting, dtype=[np.float64, np.float32], ensure_all_finite=False)
        if (infinite := np.isinf(X)).any():
            raise infinite_cell(*np.unravel_index(infinite.argmax(), X.shape))
        return X

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))


def value_type(matrix: Matrix) -> np.dtype:
    return (matrix.values if isinstance(matrix, Observations) else matrix).dtype


def _with_nan_for_na(X: Any) -> Any:
    """scikit-learn knows pandas.NA in nullable columns only, and takes a sparse frame's gaps for zeros."""
    if nw.dependencies.is_pandas_dataframe(X):
        X = without_sparse_columns(X)
        return X.where(X.notna(), np.nan) if (X.dtypes == np.dtype(object)).any() else X
    pandas = nw.dependencies.get_pandas()
    is_boxed = pandas is not None and isinstance(X, np.ndarray) and X.dtype == object
    return np.where(pandas.isna(X), np.nan, X) if is_boxed else X


def _refuse_other_columns(X: Any) -> None:
    if not nw.dependencies.is_into_dataframe(X):
        return
    for name, dtype in nw.from_native(X, eager_only=True).schema.items():
        if dtype.is_temporal() or dtype in (nw.String, nw.Categorical, nw.Enum):
            raise InputTypeError(
                f"column {name!r} holds {type(dtype).__name__} values, not numbers; select the numeric "
                "columns with a ColumnTransformer, or use steadyrank.fit, which leaves the others in place"
            )
