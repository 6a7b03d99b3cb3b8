"""predict and recommend."""

import io
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import steadyrank as sr
from steadyrank.cli import main
from steadyrank.datasets import make_ratings, make_sensors

LOG, FAKES = make_ratings(200, 80, 7000, fake_users=3)
NEWCOMER = pl.col("user") == "user-001"
TRAIN, TEST = (
    LOG.filter(~NEWCOMER).sample(fraction=1, shuffle=True, seed=0)[part]
    for part in (slice(500, None), slice(500))
)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("result")
    TRAIN.write_csv(folder / "log.csv")
    assert main(["fit", str(folder / "log.csv"), "--long", "--out", str(folder), "--no-report"]) == 0
    return folder


def table_of(run):
    assert run.code == 0, run.err
    return pl.read_csv(io.StringIO(run.out), infer_schema_length=None)


def test_suspect_accounts_lead_the_row_scores(result):
    assert set(FAKES) <= set(pl.read_csv(result / "row_scores.csv")["row"][:10])


def test_predictions_are_those_of_the_model_and_beat_the_mean(cli, result):
    TEST.write_csv("test.csv")
    summary = cli("predict", result, "test.csv", "--out", "p", "--json").json
    table = pl.read_csv("p/predictions.csv")
    assert table.select("row", "col", "value").rows() == TEST.rows()
    expected = sr.load(result / "model.steadyrank").predict(TEST["user"], TEST["item"])
    np.testing.assert_allclose(table["prediction"], expected)
    assert summary["rmse"] == pytest.approx(np.sqrt(np.mean((expected - TEST["rating"].to_numpy()) ** 2)))
    assert summary["rmse"] < 0.8 * TEST["rating"].std()


@pytest.mark.parametrize("header", ["", "user,item\n", "item,user\n"])
def test_pairs_alone_go_to_standard_output_with_unknown_ids_marked(cli, result, header):
    pairs = [("user-002", "item-01"), ("stranger", "item-01")]
    Path("pairs.csv").write_text(
        header + "\n".join(",".join(p[:: -1 if header[:1] == "i" else 1]) for p in pairs)
    )
    run = cli("predict", result / "model.steadyrank", "pairs.csv")
    assert table_of(run).select("row", "known_row").rows() == [("user-002", True), ("stranger", False)]
    assert run.err.startswith("warning: 1 row id") and "'stranger'" in run.err


def test_pairs_are_matched_by_the_names_that_were_fitted(cli):
    TRAIN.rename({"user": "p1", "item": "p2", "rating": "p3"}).write_csv("log.csv")
    assert cli("fit", "log.csv", "--long", "--out", ".", "--no-report").code == 0
    Path("pairs.csv").write_text("batch,p2,p1\n4,item-01,user-002\n")
    table = table_of(cli("predict", ".", "pairs.csv"))
    assert table.select("row", "col").rows() == [("user-002", "item-01")] and "value" not in table


def test_top_lists_skip_what_was_rated(cli, result):
    table = table_of(cli("recommend", result, "-n", 3))
    assert table.height == 3 * TRAIN["user"].n_unique()
    assert table.join(TRAIN, left_on=["row", "col"], right_on=["user", "item"]).is_empty()
    listed = cli("recommend", result, "user-005", "-n", 3, "--json").json["recommendations"]
    assert [line["col"] for line in listed] == table.filter(row="user-005")["col"].to_list()


def test_new_users_are_served_from_a_file(cli, result):
    own = LOG.filter(NEWCOMER)
    own.write_csv("new.csv")
    table = table_of(cli("recommend", result, "--new", "new.csv"))
    expected = sr.load(result / "model.steadyrank").fold_in(own).recommend()
    assert table["col"].equals(expected["col"]) and not set(table["col"]) & set(own["item"])
    assert cli("predict", result, "new.csv", "--new", "new.csv", "--json").json["unknown_rows"] == 0


@pytest.mark.parametrize("first_id", ["1", "guest"])
def test_numbers_and_text_are_one_kind_of_id(cli, first_id):
    log = TRAIN.with_columns(pl.col("user", "item").str.slice(5).cast(int).cast(str))
    pl.concat([pl.DataFrame([(first_id, "1", 3)], log.schema, orient="row"), log]).write_csv("log.csv")
    assert cli("fit", "log.csv", "--long", "--out", ".", "--no-report").code == 0
    Path("pairs.csv").write_text("7,3\n007,3\n")
    assert table_of(cli("predict", ".", "pairs.csv"))["known_row"].to_list() == [True, False]
    assert table_of(cli("recommend", ".", "7", "-n", 1))["known_row"].to_list() == [True]


@pytest.mark.parametrize("form", ["pandas", "array"])
def test_a_model_saved_from_python_is_served(cli, form):
    array = np.outer(np.arange(1.0, 31), np.arange(1.0, 9)) + np.random.default_rng(0).normal(0, 0.1, (30, 8))
    model = sr.fit(array if form == "array" else pl.from_numpy(array).to_pandas().set_axis(range(8), axis=1))
    model.save("m")
    Path("pairs.csv").write_text("4,2\n9,7\n")
    np.testing.assert_allclose(
        table_of(cli("predict", "m", "pairs.csv", "--long"))["prediction"], [15, 80], atol=0.5
    )


def test_new_rows_of_a_table_are_filled_and_checked(cli):
    table, clean, spikes = make_sensors(400, spikes=0.01)
    table[:300].write_csv("old.csv")
    table[300:].write_csv("new.csv")
    assert cli("fit", "old.csv", "--missing", "-200", "--out", "r", "--no-report").code == 0
    assert "--out" in cli("predict", "r", "new.csv").err
    run = cli("predict", "r", "new.csv", "--out", "r", "--json")
    assert run.json["rows"] == 100 and not run.err
    assert run.json["outliers"] >= spikes.filter(pl.col("row") >= 300).height > 0
    gaps = table[300:, "co_ppm"] == -200
    filled = pl.read_csv("r/new_completed.csv")["co_ppm"].filter(gaps)
    np.testing.assert_allclose(filled, clean[300:, "co_ppm"].filter(gaps), atol=0.3)
    assert pl.read_csv("r/completed.csv").height == 300
