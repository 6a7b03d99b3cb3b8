"""scikit-learn's rules, and the inputs that its validation would spoil."""

import os
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import steadyrank as sr

BOTH = pytest.mark.parametrize("estimator", [sr.RobustImputer(), sr.RobustPCA(2)], ids=repr)
CHECKED = [
    sr.RobustImputer(),
    sr.RobustImputer(replace_outliers=True),
    sr.RobustPCA(),
    sr.RobustPCA(formulation="pcp"),
    sr.RobustPCA(formulation="sqrt_pcp"),
    sr.RobustPCA(formulation="stable_pcp", noise=0.1),
    sr.RobustPCA(formulation="outlier_pursuit"),
]
RUN_CHECKS = """
import pickle, sys
from sklearn.utils.estimator_checks import check_estimator
for estimator in pickle.load(sys.stdin.buffer):
    results = check_estimator(estimator)
    assert results and all(result["status"] == "passed" for result in results), estimator
"""


def test_every_estimator_check_passes_and_none_is_skipped():
    # The array API check skips itself unless this is set before SciPy loads.
    environment = os.environ | {"SCIPY_ARRAY_API": "1"}
    command = [sys.executable, "-c", RUN_CHECKS]
    done = subprocess.run(command, input=pickle.dumps(CHECKED), env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-3000:]


@BOTH
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_global_output_transform_pandas",
        "check_global_set_output_transform_polars",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
    ],
)
def test_checks_that_check_estimator_leaves_out(estimator, check):
    getattr(estimator_checks, check)(type(estimator).__name__, clone(estimator))


OUT_OF_RANGE = {
    "false_alarm": [0, 1, np.nan],
    "rank": [0, 1.5],
    "n_components": [0, 1.5],
    "sparse_penalty": [0, np.inf],
    "noise": [-1, np.inf],
    "random_state": [-1, 2**32],
    "replace_outliers": [1],
}


@BOTH
def test_every_parameter_is_checked_by_name(estimator):
    for name in estimator.get_params():
        for bad in [object(), "other", *OUT_OF_RANGE.get(name, [])]:
            wrong = clone(estimator).set_params(**{name: bad})
            for method in wrong.fit, wrong.fit_transform:
                with pytest.raises(sr.InputError, match=f"The '{name}' parameter of .* must be .* Got"):
                    method(np.eye(3))


@pytest.mark.parametrize("estimator", CHECKED, ids=repr)
def test_each_row_is_solved_by_itself_also_after_pickling(estimator, planted):
    old, new = planted(80, 12).data, planted(20, 12, seed=1).data
    new[3] = np.nan
    estimator = clone(estimator)
    assert_allclose(estimator.fit_transform(old), estimator.transform(old), atol=1e-6)
    together, copy = estimator.transform(new), pickle.loads(pickle.dumps(estimator))
    assert np.isfinite(together).all()
    assert_allclose(np.vstack([copy.transform(row[None]) for row in new]), together, atol=1e-9)


@BOTH
def test_a_used_estimator_works_from_a_read_only_memory_map(estimator, planted, tmp_path):
    data = planted(80, 12).data
    expected = (estimator := clone(estimator).fit(data)).transform(data)
    joblib.dump(estimator, tmp_path / "estimator")
    assert_allclose(joblib.load(tmp_path / "estimator", mmap_mode="r").transform(data), expected, atol=1e-9)


@BOTH
def test_infinity_in_a_new_row_is_refused_by_its_cell(estimator, planted):
    data = planted(30, 5).clean
    estimator = clone(estimator).fit(data)
    data[4, 2] = -np.inf
    with pytest.raises(ValueError, match="row 4, column 2"):
        estimator.transform(data)


def test_two_jobs_give_the_scores_of_one(planted):
    clean, data, *_ = planted(150, 15)
    pipeline = make_pipeline(sr.RobustImputer(replace_outliers=True), sr.RobustPCA(3), Ridge())
    scores = [cross_val_score(pipeline, data, clean[:, 0], cv=2, n_jobs=jobs) for jobs in (1, 2)]
    assert_allclose(*scores, atol=1e-4)
    assert scores[0].min() > 0.98


@BOTH
def test_masked_sparse_and_frame_forms_agree(estimator, planted):
    data = planted(80, 12).data
    data[0, 0] = 0
    seen = np.nonzero(~np.isnan(data))
    expected = clone(estimator).fit(data).transform(data)
    for form in (
        np.ma.array(np.nan_to_num(data, nan=1e6), mask=np.isnan(data)),
        scipy.sparse.coo_array((data[seen], seen), data.shape),
        pd.DataFrame(data).astype("Float64"),
        pl.DataFrame(data, nan_to_null=True),
    ):
        fitted = clone(estimator).set_params(absent="missing").fit(form)
        assert_allclose(fitted.transform(form), expected, atol=1e-6)


def test_absent_cells_are_zeros_by_default():
    counts = np.random.default_rng(0).poisson(0.5, (40, 6)).astype(float)
    imputer = sr.RobustImputer()
    assert_array_equal(imputer.fit_transform(scipy.sparse.csr_array(counts)), counts)
    assert_array_equal(imputer.transform(scipy.sparse.csr_array((2, 6))), np.zeros((2, 6)))


@pytest.mark.parametrize("absent", ["zero", "missing"])
def test_repeated_cells_are_not_summed(absent, planted):
    clean = planted(40, 6).clean
    rows, cols = np.tile(np.nonzero(clean), 2)
    twice = scipy.sparse.coo_array((clean[rows, cols], (rows, cols)), clean.shape)
    assert_allclose(sr.RobustImputer(absent=absent).fit(twice).transform(twice), clean)
    with pytest.raises(ValueError, match="more than once"):
        sr.RobustPCA(formulation="pcp", absent=absent).fit(twice)


@BOTH
@pytest.mark.parametrize("convert", [pl.DataFrame.to_pandas, pl.DataFrame.clone])
@pytest.mark.parametrize(("other", "named"), [("site", "time"), ("time", "site")])
def test_dates_and_text_are_refused_by_name(estimator, convert, other, named):
    with pytest.raises(TypeError, match=f"column '{named}'.*ColumnTransformer"):
        clone(estimator).fit(convert(sr.datasets.make_sensors(30).table.drop(other)))
