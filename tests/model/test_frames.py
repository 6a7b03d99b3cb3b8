import narwhals as nw
import numpy as np
import pandas as pd
import pytest

import steadyrank as sr


def column(frame, name):
    return nw.from_native(frame)[name].to_numpy()


def test_a_wide_frame_comes_back_whole(convert, sensors, planted):
    data = convert(sensors)
    model = sr.fit(data)
    for result in (model.impute(), model.clean(), model.low_rank()):
        assert type(result) is type(data)
        assert nw.from_native(result).schema == nw.from_native(data).schema
        for name in ("when", "site", "device_id"):
            assert result[name].equals(data[name])
    filled = model.impute()
    for number in range(14):
        before, after = sensors[f"s{number}"].to_numpy(), column(filled, f"s{number}")
        gaps = np.isnan(before)
        assert after[~gaps].tobytes() == before[~gaps].tobytes()
        assert np.abs(after - planted[0][:, number])[gaps].max() < 0.5


def test_a_spike_is_listed_with_its_labels_and_replaced(convert, sensors, planted):
    model = sr.fit(convert(sensors))
    assert nw.from_native(model.outliers()).columns == ["row", "col", "value", "expected", "score"]
    worst = nw.from_native(model.outliers(with_labels=True)).rows(named=True)[0]
    assert (worst["col"], worst["value"], worst["when"]) == ("s3", 80.0, sensors["when"][7])
    assert model.predict(worst["row"], "s3") == pytest.approx(planted[0][7, 3], abs=0.3)
    assert column(model.clean(), "s3")[7] == worst["expected"] == pytest.approx(planted[0][7, 3], abs=0.3)
    assert column(model.impute(), "s3")[7] == 80


def test_no_outlier_gives_an_empty_table(convert, sensors):
    assert nw.from_native(sr.fit(convert(sensors[10:])).outliers(1e-300, with_labels=True)).shape == (0, 8)


def test_frames_and_arrays_give_the_same_numbers(convert, planted):
    frame = pd.DataFrame(planted[1]).add_prefix("s")
    filled = nw.from_native(sr.fit(convert(frame)).impute()).to_numpy()
    np.testing.assert_array_equal(filled, sr.fit(planted[1]).impute())


@pytest.mark.parametrize(
    ("index", "columns"),
    [
        (pd.date_range("2020", periods=150, name="day"), pd.RangeIndex(14)),
        (
            pd.MultiIndex.from_product([range(75), ["a", "b"]]),
            pd.MultiIndex.from_product([range(7), ["x", "y"]]),
        ),
        (pd.Index(["a", "b"] * 75), pd.Index(["gene"] * 14, name="symbol")),
    ],
)
def test_any_pandas_axes_are_kept(planted, index, columns):
    model = sr.fit(pd.DataFrame(planted[1], index, columns))
    pd.testing.assert_frame_equal(model.impute(), pd.DataFrame(sr.fit(planted[1]).impute(), index, columns))
    pd.testing.assert_index_equal(model.row_scores().index, index)
    pd.testing.assert_index_equal(model.transform().index, index)
    pd.testing.assert_index_equal(model.components().index, columns, exact=False)


def test_whole_numbers_stay_whole_unless_they_are_filled(convert, sensors):
    sensors["level"] = (sensors["s0"].fillna(0) * 10).astype(np.int32)
    sensors["gappy"] = (sensors["s2"] * 10).round().astype("Int64")
    filled = nw.from_native(sr.fit(convert(sensors)).impute())
    assert (filled.schema["level"], filled.schema["gappy"]) == (nw.Int32, nw.Float64)
    assert not filled["gappy"].null_count()


def test_pandas_float_types_are_kept(planted):
    frame = pd.DataFrame(planted[1]).astype({0: "Float64", 1: "Float32", 2: "double[pyarrow]"})
    filled = sr.fit(frame).impute()
    assert filled.dtypes.equals(frame.dtypes)
    assert filled.notna().all(axis=None)


def test_missing_codes_are_gaps_even_in_a_dead_column(convert, sensors):
    coded = sensors.fillna({"s0": -200, "s1": -999.9}).assign(dead=-200)
    with pytest.warns(UserWarning, match="nothing was observed in column 'dead'"):
        filled = sr.fit(convert(coded), missing=[-200, -999.9]).impute()
    assert nw.from_native(filled)["dead"].null_count() == 150
    assert min(column(filled, "s0").min(), column(filled, "s1").min()) > -20


def test_a_long_frame_keeps_its_lines(convert, ratings):
    truth = ratings["stars"].to_numpy(copy=True)
    ratings.loc[:49, "stars"] = np.nan
    data = convert(ratings)
    filled = sr.fit(data, long=True).impute()
    assert type(filled) is type(data)
    assert all(filled[name].equals(data[name]) for name in ("user", "film", "note"))
    np.testing.assert_array_equal(column(filled, "stars")[50:], truth[50:])
    assert np.abs(column(filled, "stars") - truth)[:50].mean() < 0.6


def test_a_long_frame_can_give_every_cell(convert, ratings):
    model = sr.fit(convert(ratings), long=("user", "film", "stars"))
    with pytest.warns(UserWarning, match="every_cell=True"):
        model.impute()
    cells = nw.from_native(model.impute(every_cell=True)).to_pandas()
    assert cells.shape == (80 * 50, 3)
    assert len(cells.merge(ratings, on=["user", "film", "stars"])) == len(ratings)


def test_unseen_ids_fall_back_and_are_marked(convert, ratings):
    model = sr.fit(convert(ratings), long=True)
    users, films = ["000", "new", "000"], [100, 100, 999]
    found = model.predictions(users, films)
    assert column(found, "known_row").tolist() == [True, False, True]
    assert column(found, "known_col").tolist() == [True, True, False]
    assert column(found, "prediction") == pytest.approx([4.2, 3, 3], abs=0.75)
    with pytest.warns(UserWarning, match="2 of 3 pairs have an unseen label"):
        np.testing.assert_array_equal(model.predict(users, films), column(found, "prediction"))
    with pytest.raises(ValueError, match=r"'100' \(str\), which is unknown, but 100 \(int\) is known"):
        model.predict("000", "100")


def test_a_table_refuses_a_column_that_it_does_not_model(sensors):
    with pytest.raises(ValueError, match="'site', which is not a modelled column"):
        sr.fit(sensors, kind="table").predict(0, "site")


def test_the_summary_says_what_was_modelled(convert, sensors):
    summary = sr.fit(convert(sensors), kind="table").summary()
    assert summary.left_out == {"when": "dates or times", "site": "text", "device_id": "an id"}
    assert summary.modelled == [f"s{number}" for number in range(14)]
    assert summary.held_out_error < summary.baseline_error / 3
    for words in ("device_id (an id)", "no optimality certificate", f"against {summary.baseline_error:.3g}"):
        assert words in str(summary)


def test_a_pandas_row_is_matched_by_name(sensors):
    model = sr.fit(sensors)
    np.testing.assert_allclose(model.transform(sensors.iloc[3][::-1]), model.transform(sensors[3:4]))


def test_repeated_column_names_match_only_in_the_fitted_order(planted):
    frame = pd.DataFrame(planted[1], columns=["gene", "gene", *"abcdefghijkl"])
    model = sr.fit(frame)
    np.testing.assert_allclose(model.transform(frame), model.transform(planted[1]))
    with pytest.raises(ValueError, match="'gene', but several have that name"):
        model.transform(frame.iloc[:, ::-1])


def test_new_lines_keep_their_precision_beside_an_unknown_column(convert, ratings):
    model = sr.fit(convert(ratings), long=True)
    new = pd.DataFrame({"user": "new", "film": [999, 100, 101, 102], "stars": [3.1, 2.1, 4.1, np.nan]})
    with pytest.warns(UserWarning, match="not used"):
        filled = nw.from_native(model.fold_in(convert(new)).impute())["stars"]
    assert filled.to_list()[:3] == [3.1, 2.1, 4.1]


def test_columns_match_by_name_after_an_array_was_folded_in(convert, planted):
    frame = pd.DataFrame(planted[1]).add_prefix("s")
    model = sr.fit(convert(frame))
    folded, turned = model.fold_in(planted[1][:3]), frame.iloc[:3, ::-1]
    expected = folded.low_rank()
    np.testing.assert_allclose(np.asarray(folded.fold_in(convert(turned)).low_rank())[:, ::-1], expected)
    np.testing.assert_allclose(folded.fold_in(turned.iloc[0]).low_rank().iloc[0, ::-1], expected[0])
