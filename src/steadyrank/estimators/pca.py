"""Principal components that gaps and outliers do not move."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import check_array, check_is_fitted

from steadyrank.core.errors import InputError
from steadyrank.core.matrices import Absent, Matrix
from steadyrank.estimators.base import RowTransformer, value_type
from steadyrank.estimators.formulations import EXACT, decompose
from steadyrank.estimators.imputer import completed
from steadyrank.estimators.parameters import (
    COUNT,
    NONE,
    NOT_NEGATIVE,
    POSITIVE,
    Allowed,
    one_of,
)
from steadyrank.model.components import Subspace
from steadyrank.model.fit import fit
from steadyrank.model.folding import solve_new_rows
from steadyrank.model.model import Model
from steadyrank.model.review import FALSE_ALARM
from steadyrank.model.scores import without_far_rows

_TAKEN_BY = {"sparse_penalty": EXACT, "noise": ("stable_pcp", "outlier_pursuit")}


class RobustPCA(ClassNamePrefixFeaturesOutMixin, RowTransformer):
    """The principal components of the low-rank part of data with gaps and outliers.

    Like scikit-learn's `PCA` it centres the columns and does not scale them.

    Parameters
    ----------
    n_components : int or None, default=None
        None keeps as many as the rank found, and at least one. If you ask for more than that rank, the
        components are those of the data with its gaps filled and its outliers replaced.
    formulation : {"auto", "convex", "pcp", "stable_pcp", "sqrt_pcp", "outlier_pursuit"}, default="auto"
        The first two are the methods of `steadyrank.fit`. The others are the exact calls of those names,
        on the data less its column medians; Outlier Pursuit looks for outlying rows.
    sparse_penalty : float or None, default=None
        For the exact formulations: the weight of the outliers.
    noise : float or None, default=None
        For "stable_pcp", which needs it, and "outlier_pursuit": the Frobenius norm of the noise.
    absent : {"zero", "missing"}, default="zero"
        What the cells that a sparse matrix does not store are.
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features_in_)
        Orthonormal, by falling variance.
    mean_, explained_variance_, explained_variance_ratio_, n_components_
        As in `PCA`. The ratio's total includes the noise, but not the outliers.
    model_ : steadyrank.Model
        The fitted model, by position. It holds a copy of the training data.
    solution_ : steadyrank.Solution or None
        An exact formulation's decomposition, with its certificate.
    """

    _allowed: ClassVar[dict[str, Allowed]] = RowTransformer._allowed | {
        "n_components": COUNT | NONE,
        "formulation": one_of("auto", "convex", *EXACT),
        "sparse_penalty": POSITIVE | NONE,
        "noise": NOT_NEGATIVE | NONE,
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        formulation: str = "auto",
        sparse_penalty: float | None = None,
        noise: float | None = None,
        absent: Absent = "zero",
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.formulation = formulation
        self.sparse_penalty = sparse_penalty
        self.noise = noise
        self.absent = absent
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the components. `y` is ignored."""
        self._fit(self._read(X, fitting=True))
        return self

    def fit_transform(self, X: Any, y: Any = None) -> NDArray:
        """`fit(X).transform(X)`."""
        self._fit(matrix := self._read(X, fitting=True))
        # The automatic fit ends by solving each row as a new one.
        return self._coordinates(None if self.formulation == "auto" else matrix)

    def transform(self, X: Any) -> NDArray:
        """The coordinates of each row, solved by itself from the cells it has, resisting its outliers."""
        return self._coordinates(self._read(X, fitting=False))

    def inverse_transform(self, X: Any) -> NDArray:
        """The rows that have these coordinates: `X @ components_ + mean_`."""
        check_is_fitted(self)
        X = check_array(X, dtype=[np.float64, np.float32])
        if X.shape[1] != self.n_components_:
            raise InputError(f"X has {X.shape[1]} columns, but there are {self.n_components_} components")
        return (X @ self.components_ + self.mean_).astype(X.dtype, copy=False)

    def score_samples(self, X: Any) -> NDArray:
        """Minus `Model.row_scores`: lower is stranger, and most ordinary rows lie above -3."""
        matrix = self._read(X, fitting=False)
        return -self.model_.fold_in(matrix).row_scores()

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _fit(self, matrix: Matrix) -> None:
        options, seed = self._options(), self._seed()
        if (self.n_components or 1) > min(matrix.shape):
            raise InputError(
                f"n_components={self.n_components} must be at most the smaller of "
                f"n_samples={matrix.shape[0]} and n_features={matrix.shape[1]}"
            )
        if self.formulation in EXACT:
            model, solution, ordinary = decompose(matrix, self.formulation, **options)
        else:
            method: Any = self.formulation
            model, solution = fit(matrix, method=method, kind="table", seed=seed, progress=False), None
            ordinary = model.row_counts > 0
        kept = without_far_rows(model.posterior, np.flatnonzero(ordinary))
        self.model_, self.solution_ = model, solution
        self.n_components_ = count = self.n_components or max(model.rank, 1)
        found = (
            self._of_estimate(model, kept)
            if count <= model.rank
            else self._of_cleaned(model, kept if len(kept) >= count else slice(None), count, seed)
        )
        mean, axes, variances, total = found
        dtype = value_type(matrix)
        self.mean_, self.components_ = mean.astype(dtype), axes[:count].astype(dtype)
        self.explained_variance_ = variances[:count]
        self.explained_variance_ratio_ = variances[:count] / (total or 1.0)

    def _options(self) -> dict[str, float]:
        options = {name: value for name in _TAKEN_BY if (value := getattr(self, name)) is not None}
        for name in options:
            if self.formulation not in _TAKEN_BY[name]:
                raise InputError(
                    f"{name} applies to {', '.join(_TAKEN_BY[name])}, not to {self.formulation!r}"
                )
        if self.formulation == "stable_pcp" and self.noise is None:
            raise InputError("formulation='stable_pcp' needs noise; 'sqrt_pcp' needs no noise level")
        return options

    def _of_estimate(self, model: Model, ordinary: NDArray) -> tuple[NDArray, NDArray, NDArray, float]:
        """The model's own axes are in column units, and these in the data's."""
        fitted, units = model.posterior, model.posterior.col_units
        loadings, noise = fitted.loadings * units[:, None], fitted.likelihood.noise * units**2
        scaled = replace(
            fitted, col_factors=loadings, calibration=None, likelihood=replace(fitted.likelihood, noise=noise)
        )
        self._subspace = found = Subspace.of(scaled, ordinary, model.known_cols)
        return (
            fitted.levels + loadings @ found.centre,
            found.axes.T,
            found.variances,
            found.total_variance,
        )

    def _of_cleaned(
        self, model: Model, rows: NDArray | slice, count: int, seed: int
    ) -> tuple[NDArray, NDArray, NDArray, float]:
        values = completed(model, FALSE_ALARM)[rows].astype(np.float64, copy=False)
        mean, scale = values.mean(axis=0), max(len(values) - 1, 1)
        values -= mean
        _, sizes, axes = randomized_svd(values, count, random_state=seed)
        axes *= np.sign(axes[np.arange(count), np.abs(axes).argmax(axis=1)])[:, None]
        return mean, axes, sizes**2 / scale, float(np.vdot(values, values)) / scale

    def _coordinates(self, new_rows: Matrix | None) -> NDArray:
        """Of `new_rows`, or of the fitted rows."""
        model = self.model_
        if self.n_components_ <= model.rank:
            # Not `fold_in`, which also judges the new cells, and once the fitted ones.
            posterior = model.posterior if new_rows is None else solve_new_rows(model, new_rows)[1]
            found = self._subspace.coordinates(posterior.row_factors)[:, : self.n_components_]
        else:
            cleaned = completed(model if new_rows is None else model.fold_in(new_rows), FALSE_ALARM)
            found = (cleaned - self.mean_) @ self.components_.T
        return found.astype(value_type(model.table.matrix if new_rows is None else new_rows))
