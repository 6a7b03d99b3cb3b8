import multiprocessing
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse

import steadyrank as sr

METHODS = pytest.mark.parametrize("method", ["auto", "convex"])


def triples(data):
    rows, cols = np.nonzero(~np.isnan(data))
    return rows, cols, data[rows, cols]


def test_all_forms_agree_and_zeros_are_observations(planted):
    data = planted[1]
    data[:5, 0] = 0
    rows, cols, values = triples(data)
    expected = sr.fit(data).impute()
    assert not expected[:5, 0].any()
    for form in (
        np.ma.array(np.nan_to_num(data, nan=9), mask=np.isnan(data)),
        scipy.sparse.csr_array((values, (rows, cols)), data.shape),
        sr.Observations(rows, cols, values, data.shape),
        data.tolist(),
    ):
        np.testing.assert_array_equal(sr.fit(form).impute(), expected)


def test_absent_cells_can_be_zeros(planted):
    counts = np.maximum(planted[0], 0).round()
    model = sr.fit(scipy.sparse.csr_array(counts), absent="zero")
    np.testing.assert_array_equal(model.low_rank(), sr.fit(counts).low_rank())
    np.testing.assert_allclose(
        model.transform(scipy.sparse.csr_array(counts[:3])), model.transform(counts[:3])
    )


def test_a_repeated_cell_counts_twice_and_is_never_summed(planted):
    truth, data = planted
    rows, cols, values = triples(data)
    twice = sr.Observations(np.tile(rows, 2), np.tile(cols, 2), np.r_[values - 0.05, values + 0.05])
    model = sr.fit(twice)
    assert model.summary().observations == 2 * len(values)
    np.testing.assert_allclose(model.impute()[rows, cols], values)
    assert np.abs(model.low_rank() - truth).mean() < 0.1


def test_cleaning_a_repeated_cell_keeps_its_good_observation(planted):
    rows, cols, values = triples(planted[1])
    model = sr.fit(sr.Observations(np.r_[rows, rows[0]], np.r_[cols, cols[0]], np.r_[values, 500]))
    assert model.clean()[rows[0], cols[0]] == values[0]


@pytest.mark.parametrize("dtype", [np.int64, np.uint8, bool, np.float32])
def test_any_real_array_works_and_is_never_changed(planted, dtype):
    data = np.clip(10 * planted[0], 0, 255).astype(dtype)[::2, ::-1]
    data.flags.writeable = False
    model = sr.fit(data, missing=255)
    np.testing.assert_array_equal(model.impute()[data != 255], data[data != 255])
    assert np.isfinite(model.clean()).all()


def test_changing_the_data_later_does_not_reach_the_model(planted):
    model = sr.fit(planted[1])
    before = model.impute()
    planted[1][:] = 0
    np.testing.assert_array_equal(model.impute(), before)


@pytest.mark.parametrize(
    ("data", "options", "error", "words"),
    [
        ([[1, 2], [np.inf, 3]], {}, ValueError, "infinity in row 1, column 0"),
        (np.eye(2) * 1j, {}, TypeError, "complex"),
        (np.full((2, 2), np.nan), {}, ValueError, "no observed value"),
        (np.ones((2, 2)), {"missing": 1}, ValueError, "no observed value"),
        (np.ones(3), {}, ValueError, "2-D"),
        (np.eye(2), {"bounds": (2, 1)}, ValueError, "bounds must have low <= high"),
        (np.eye(2), {"bounds": (np.inf, None)}, ValueError, "bounds must have low <= high"),
        (np.eye(2), {"bounds": ("low", 5)}, ValueError, "bounds must be"),
        (np.eye(2), {"bounds": 3}, ValueError, "bounds must be"),
        (np.eye(2), {"rank": 3}, ValueError, "rank must"),
        (np.eye(2), {"method": "svd"}, ValueError, "method must"),
        (np.eye(2), {"kind": "wide"}, ValueError, "kind must"),
        (np.eye(2), {"missing": "NA"}, TypeError, "missing must hold numbers"),
        (np.eye(2), {"long": True}, TypeError, "apply to frames"),
        (np.eye(2), {"penalty": 1}, ValueError, "apply to method='convex'"),
        (np.eye(2), {"method": "convex", "penalty": 0}, ValueError, "penalty must"),
        (np.eye(2), {"method": "convex", "loss": "hinge"}, ValueError, "loss must"),
        (-np.eye(2), {"log": True}, ValueError, "row 0, column 0 holds -1"),
    ],
)
def test_bad_input_is_refused_by_name(data, options, error, words):
    with pytest.raises(error, match=words):
        sr.fit(data, **options)


def test_bad_requests_are_refused_by_name(planted):
    model = sr.fit(planted[1])
    for call, words in [
        (lambda: model.predict(150, 0), "rows holds 150, outside 0 to 149"),
        (lambda: model.predict(0, -1), "cols holds -1"),
        (lambda: model.predict([0, 1], [0, 1, 2]), "must pair up"),
        (lambda: model.interval(0, 0, 90), "level must"),
        (lambda: model.outliers(0), "false_alarm must"),
        (lambda: model.recommend(0, 0), "n must"),
        (lambda: model.transform(np.ones((2, 3))), "new_rows has 3 columns, and the model 14"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()


@METHODS
@pytest.mark.parametrize("shape", [(1, 1), (1, 6), (6, 1), (8, 5)])
@pytest.mark.parametrize("value", [0.0, 7.0])
def test_equal_values_give_that_value(method, shape, value):
    model = sr.fit(np.full(shape, value), method=method)
    np.testing.assert_allclose(model.low_rank(), value, atol=1e-9)
    assert not len(model.outliers())
    assert np.isfinite(np.r_[model.row_scores(), model.column_scores(), model.transform().ravel()]).all()
    assert str(model.summary())


@METHODS
def test_one_column_is_filled_with_its_centre(method):
    filled = sr.fit(np.array([[1, 2, 3, np.nan, 2.0]]).T, method=method).impute()
    assert filled[3, 0] == pytest.approx(2, abs=0.05)


@METHODS
def test_constant_and_empty_lines(method, planted):
    data = planted[1]
    data[:, 0], data[5], data[:, 2] = np.where(np.isnan(data[:, 0]), np.nan, 3), np.nan, np.nan
    model = sr.fit(data, method=method)
    for result in (model.impute, model.clean):
        with pytest.warns(UserWarning, match="nothing was observed in column 2"):
            filled = result()
        assert np.isnan(filled[:, 2]).all()
        np.testing.assert_allclose(filled[:, 0], 3, atol=1e-6)
        np.testing.assert_allclose(filled[5, 3:], np.nanmedian(data[:, 3:], axis=0), atol=0.4)
    assert np.isfinite(model.predict([5, 0], [1, 2])).all()
    assert model.summary().empty_columns == [2]


@METHODS
def test_binary_and_mostly_zero_columns_are_not_outliers(method, planted):
    truth, data = planted
    data[:, 0] = truth[:, 0] > np.quantile(truth[:, 0], 0.85)
    data[:, 1] = np.maximum(truth[:, 1] - np.quantile(truth[:, 1], 0.8), 0)
    flagged = sr.fit(data, method=method, kind="table").outliers()["col"]
    assert np.isin(flagged, [0, 1]).sum() <= 0.2 * np.count_nonzero(data[:, :2])


@METHODS
def test_a_table_gives_the_same_answer_in_any_unit(method, planted):
    units, zeros = 10.0 ** np.linspace(-9, 9, 14), np.arange(14) * 10
    plain = sr.fit(planted[1], method=method, kind="table").low_rank()
    rescaled = sr.fit((planted[1] + zeros) * units, method=method).low_rank()
    np.testing.assert_allclose(rescaled / units - zeros, plain, atol=0.02)


@METHODS
def test_the_same_seed_gives_the_same_model_in_any_thread(method, planted):
    def estimate(_):
        return sr.fit(planted[1], method=method, seed=3).low_rank()

    with ThreadPoolExecutor(2) as pool:
        for result in pool.map(estimate, range(2)):
            np.testing.assert_array_equal(result, estimate(None))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_fits_and_its_model_pickles(planted):
    expected = sr.fit(planted[1]).impute()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(sr.fit, [planted[1]]).get(60).impute(), expected)


@METHODS
def test_an_interrupt_stops_the_fit_at_its_next_report(method, planted):
    steps = []

    def interrupt(step):
        steps.append(step)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sr.fit(planted[1], method=method, progress=interrupt)
    assert len(steps) == 1


def test_a_large_sparse_model_never_goes_dense(monkeypatch):
    rng = np.random.default_rng(0)
    data = sr.Observations(*rng.integers(8000, size=(2, 16_000)), rng.standard_normal(16_000), (8000, 8000))
    model = sr.fit(data, kind="ratings", rank=2)
    model.recommend(0)
    tracemalloc.start()
    assert len(model.recommend(n=10)) == 80_000
    assert model.row_scores().shape == model.column_scores().shape == (8000,)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 8000**2 / 3
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"available": 1e8}))
    with pytest.raises(MemoryError, match=r"8,000 x 8,000 cells needs 614 MB.*predict"):
        model.impute()
