import datetime as dt
import io
import json
import pickle
import zipfile
from decimal import Decimal
from pathlib import Path

import narwhals as nw
import numpy as np
import pandas as pd
import pytest

import steadyrank as sr

VERSION_1 = Path(__file__).parent / "version1"


def answers(model, new_rows):
    rows, cols = model.rows[:5], model.columns[:5]
    folded = model.fold_in(new_rows)
    return [
        model.predictions(rows, cols),
        model.clean(),
        model.low_rank(),
        model.outliers(with_labels=True),
        model.row_scores(parts=True),
        model.column_scores(),
        model.components(),
        model.recommend(n=2),
        folded.transform(),
        folded.row_scores(),
    ]


def assert_survives(model, new_rows, path):
    model.save(path)
    loaded = sr.load(path)
    assert loaded.summary() == model.summary()
    for after, before in zip(answers(loaded, new_rows), answers(model, new_rows), strict=True):
        assert type(after) is type(before)
        assert np.array_equal(after, before) if isinstance(after, np.ndarray) else after.equals(before)
    return loaded


def rewritten(path, name, content):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()} | {name: content}
    with zipfile.ZipFile(path, "w") as archive:
        for member, data in members.items():
            archive.writestr(member, data)


@pytest.fixture
def saved(planted, tmp_path):
    sr.fit(planted[1]).save(tmp_path / "model")
    return tmp_path / "model"


def test_a_wide_model_survives(convert, sensors, tmp_path):
    model = sr.fit(convert(sensors), missing=-200, bounds=(None, 3))
    assert_survives(model, convert(sensors[:9]), tmp_path / "model")
    assert_survives(model.fold_in(convert(sensors[9:])), convert(sensors[:9]), tmp_path / "folded")


def test_a_long_model_survives(convert, ratings, tmp_path):
    assert_survives(sr.fit(convert(ratings), long=True), convert(ratings[:9]), tmp_path / "model")


def test_a_frame_of_numbers_alone_survives(convert, planted, tmp_path):
    frame = convert(pd.DataFrame(planted[1]).add_prefix("s"))
    assert_survives(sr.fit(frame), frame, tmp_path / "model")


@pytest.mark.parametrize("method", ["auto", "convex"])
def test_an_array_model_survives(method, planted, tmp_path):
    data = np.exp(planted[1])
    assert_survives(sr.fit(data, method=method, log=True), data[:9], tmp_path / "model")


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020", periods=150, tz="Asia/Tokyo", name="day"),
        pd.period_range("2020-01", periods=150, freq="M"),
        pd.MultiIndex.from_product([pd.date_range("2020", periods=75), ["a", "b"]], names=["day", None]),
        pd.CategoricalIndex([f"r{n}" for n in range(150)]),
    ],
)
def test_every_common_pandas_type_survives(planted, index, tmp_path):
    frame = pd.DataFrame(planted[1], index).assign(
        mixed=[1, "a", None, dt.date(2020, 1, 1), dt.time(3), (1, 2), Decimal("1.5"), b"x", pd.NA, "b"] * 15,
        lists=[[1, 2], []] * 75,
        band=pd.cut(np.arange(150), 3),
        wait=pd.to_timedelta(np.arange(150), "s"),
        text=pd.array(["=1+1", None] * 75, "string"),
        arrow=pd.array(["a", None] * 75, "string[pyarrow]"),
        count=pd.array([1, None, 4] * 50, "Int8"),
    )
    model = sr.fit(frame)
    pd.testing.assert_frame_equal(
        assert_survives(model, frame[:9], tmp_path / "model").impute(), model.impute()
    )


def test_a_failed_save_leaves_the_earlier_file(saved, planted):
    before = saved.read_bytes()
    with pytest.raises(TypeError, match="cannot store <object"):
        sr.fit(pd.DataFrame(planted[1]).assign(thing=object())).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_cut_off_or_altered_file_is_refused(saved):
    whole = saved.read_bytes()
    middle = whole.index(b"array0.npy") + 1000
    flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
    for content in (whole[:100], whole[: len(whole) // 2], whole[:-5], flipped):
        saved.write_bytes(content)
        with pytest.raises(ValueError, match="cut off or damaged"):
            sr.load(saved)


def test_a_foreign_file_is_refused(tmp_path):
    np.savez(arrays := io.BytesIO(), a=[1])
    for content in (b"", b"a,b\n1,2\n", pickle.dumps({}), arrays.getvalue()):
        (tmp_path / "other").write_bytes(content)
        with pytest.raises(ValueError, match="not a steadyrank model file"):
            sr.load(tmp_path / "other")


def test_a_newer_file_is_refused(saved):
    rewritten(saved, "steadyrank.json", json.dumps({"version": 99}))
    with pytest.raises(ValueError, match=r"format version 99.*upgrade"):
        sr.load(saved)


def test_loading_never_unpickles(saved):
    np.save(objects := io.BytesIO(), np.array([{}]), allow_pickle=True)
    rewritten(saved, "array0.npy", objects.getvalue())
    with pytest.raises(ValueError, match="allow_pickle=False"):
        sr.load(saved)


@pytest.mark.parametrize("name", ["array", "pandas", "polars", "arrow"])
def test_files_of_version_1_open_whole(name):
    """The files were fitted to synthetic data. Never write them again: they stand for users' files."""
    model = sr.load(VERSION_1 / f"{name}.steadyrank")
    saved = json.loads((VERSION_1 / "answers.json").read_text())[name]
    rows, cols = model.rows[:3], model.columns[:3]
    np.testing.assert_allclose(model.predict(rows, cols), saved["predict"], rtol=1e-5)
    np.testing.assert_allclose(model.interval(rows, cols), saved["interval"], rtol=1e-5)
    cleaned = model.clean()
    assert all(len(answer) for answer in answers(model, cleaned)[4:])
    if name == "array":
        assert model.outliers()[0].tolist()[:3] == (4, 3, 900)
    elif name == "pandas":
        assert model.outliers().iloc[0, :3].tolist() == [
            pd.Timestamp("2020-01-05", tz="Europe/Rome"),
            "d",
            900,
        ]
        assert cleaned["site"].tolist() == ["north", "south"] * 15
    else:
        assert nw.from_native(cleaned)["user"][0] == "000"


def test_a_file_of_version_1_keeps_its_outliers_and_signs():
    model = sr.load(VERSION_1 / "reviewed.steadyrank")
    assert model.outliers()[0].tolist()[:3] == (4, 3, 900)
    assert model.impute()[7, 1] == pytest.approx(1.075906, rel=1e-5)
    assert "Sign kept" in str(model.summary())


@pytest.mark.parametrize("name", ["table", "series"])
def test_files_of_version_2_give_their_results(name):
    folder = VERSION_1.with_name("version2")
    model, results = sr.load(folder / f"{name}.steadyrank"), np.load(folder / "results.npz")
    np.testing.assert_allclose(model.impute(), results[f"{name}_filled"], atol=1e-9)
    np.testing.assert_allclose(model.interval([3, 9], [1, 4]), results[f"{name}_interval"], atol=1e-5)
    assert 7 * 5 + 2 in model.review().flagged.places
