from pathlib import Path

import numpy as np
import polars as pl
import pytest
import scipy.io
import scipy.sparse

import steadyrank as sr
from steadyrank.datasets import make_low_rank_plus_sparse, make_ratings, make_sensors
from steadyrank.files import read

TABLE, CLEAN, SPIKES = make_sensors(300, spikes=0.01)
SENSORS = TABLE.columns[2:]


def test_a_sensor_table_comes_back_filled_with_its_spikes_listed(cli):
    TABLE.write_csv("sensors.csv")
    summary = cli("fit", "sensors.csv", "--missing", "-200", "--out", "a/b", "--json").json
    assert summary["modelled"] == SENSORS and list(summary["left_out"]) == ["time", "site"]
    assert sorted(summary["files"]) == sorted(map(str, Path("a/b").iterdir()))
    assert "co_ppm" in Path("a/b/report.html").read_text(encoding="utf-8")

    given, completed = pl.read_csv("sensors.csv"), pl.read_csv("a/b/completed.csv")
    assert completed.columns == given.columns and completed[:, :2].equals(given[:, :2])
    data, filled, truth = (frame[SENSORS].to_numpy() for frame in (TABLE, completed, CLEAN))
    gaps = data == -200
    np.testing.assert_array_equal(filled[~gaps], data[~gaps])
    assert np.sqrt(np.mean(((filled - truth) / truth.std(axis=0))[gaps] ** 2)) < 0.25
    found = set(pl.read_csv("a/b/outliers.csv").select("row", "col").rows())
    assert {(given["time"][row], col) for row, col in SPIKES.rows()} <= found
    assert sr.load("a/b/model.steadyrank").shape == (300, 10)


def test_the_dialect_does_not_change_the_numbers(cli):
    TABLE.write_csv("plain.csv")
    TABLE.write_csv("german.csv", separator=";", decimal_comma=True, line_terminator=";;\r\n")
    for name in ("plain", "german"):
        assert cli("fit", f"{name}.csv", "--missing", "-200", "--out", name, "--no-report").code == 0
    assert Path("plain/completed.csv").read_bytes() == Path("german/completed.csv").read_bytes()


def test_a_forgotten_code_is_pointed_out_and_nothing_is_written_unasked(cli):
    TABLE.write_csv("sensors.csv")
    run = cli("fit", "sensors.csv")
    assert run.code == 0 and run.err.startswith("warning: ") and "--missing -200" in run.err
    assert "--out DIR" in run.out and [path.name for path in Path().iterdir()] == ["sensors.csv"]


@pytest.mark.parametrize("table_format", ["parquet", "xlsx"])
def test_outliers_can_be_replaced_in_any_format(cli, table_format):
    TABLE.write_parquet("sensors.parquet")
    options = "--missing -200 --out r --no-report --replace-outliers --format"
    assert cli("fit", "sensors.parquet", *options.split(), table_format).code == 0
    cleaned, truth = read(f"r/completed.{table_format}").data[SENSORS].to_numpy(), CLEAN[SENSORS].to_numpy()
    assert np.abs((cleaned - truth) / truth.std(axis=0)).max() < 1.5


def test_the_input_is_never_overwritten(cli):
    TABLE.write_csv("completed.csv")
    before = Path("completed.csv").read_bytes()
    run = cli("fit", "completed.csv", "--missing", "-200", "--out", ".")
    assert run.code == 2 and "overwrite the input" in run.err
    assert Path("completed.csv").read_bytes() == before


def test_a_wide_table_gives_labelled_components_and_strange_samples(cli):
    rng = np.random.default_rng(0)
    logs = rng.normal(size=(40, 2)) @ rng.normal(0, 0.5, (2, 150)) + rng.normal(5, 0.1, (40, 150))
    logs[7] = rng.normal(5, 0.7, 150)
    values = np.exp(logs)
    values[3, 4], values[5, 9] = np.nan, -1
    frame = pl.from_numpy(values, [f"p{k}" for k in range(150)])
    frame.insert_column(0, pl.Series("sample", [f"s{k}" for k in range(40)]))
    frame.insert_column(1, pl.Series("batch", np.arange(40) % 3)).write_csv("omics.csv")
    command = ["fit", "omics.csv", "--log", "--label", "batch", "--out", "r", "--no-report"]
    assert "--linear" in cli(*command).err
    assert cli(*command, "--linear", "p9").code == 0
    assert pl.read_csv("r/components.csv")["col"].to_list() == frame.columns[2:]
    assert pl.read_csv("r/row_scores.csv").select("row", "batch").row(0) == ("s7", 1)
    assert pl.read_csv("r/completed.csv")["p4"][3] == pytest.approx(np.exp(logs[3, 4]), rel=0.4)


@pytest.mark.parametrize("name", ["matrix.npy", "matrix.csv"])
def test_a_bare_matrix_comes_back_bare_and_goes_by_position(cli, name):
    data, truth, _ = make_low_rank_plus_sparse((60, 30), rank=2, corrupted=0, noise=0.01, observed=0.9)
    data[5, 6] = 50
    np.save(name, data) if name.endswith("npy") else np.savetxt(name, data, delimiter=",")
    assert cli("fit", name, "--out", "r", "--no-report").code == 0
    gaps = np.isnan(data)
    np.testing.assert_allclose(np.loadtxt("r/completed.csv", delimiter=",")[gaps], truth[gaps], atol=0.2)
    assert pl.read_csv("r/outliers.csv").row(0)[:3] == (5, 6, 50)
    assert sorted(pl.read_csv("r/row_scores.csv")["row"]) == list(range(60))


def test_a_sparse_matrix_is_never_made_dense_and_keeps_the_files_numbering(cli):
    rng = np.random.default_rng(0)
    rows, cols = (rng.choice([0, *range(999_970, 1_000_000)], 600) for _ in range(2))
    scipy.io.mmwrite("m.mtx", scipy.sparse.coo_array((rng.normal(size=600), (rows, cols))))
    assert cli("fit", "m.mtx", "--out", "r", "--no-report").code == 0
    assert not Path("r/completed.csv").exists()
    assert set(pl.read_csv("r/row_scores.csv")["row"]) == set(rows + 1)


def test_the_summary_names_what_was_skipped_and_what_an_earlier_run_left(cli):
    table = make_sensors(60).table
    Path("table.csv").write_text("# a logger's export\n" + table.write_csv())
    first = cli("fit", "table.csv", "--missing", "-200", "--out", "r", "--no-report")
    assert "skipped line 1 (titles or metadata)" in first.out and "earlier run" not in first.err
    make_ratings(40, 20, 400).log.write_csv("log.csv")
    second = cli("fit", "log.csv", "--long", "--out", "r", "--no-report")
    assert "rows from user, columns from item, values from rating" in second.out
    assert second.err.endswith("perhaps on other data: completed.csv\n")


def test_outlying_rows_are_flagged_and_named(cli):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(80, 2)) @ rng.normal(size=(2, 12)) + rng.normal(0, 0.2, (80, 12))
    values[:6, 6:] += 15
    pl.DataFrame(values).write_csv("t.csv")
    assert "Outlying rows   6 at a false-alarm rate of 0.001" in cli("fit", "t.csv", "--out", "r").out
    assert sorted(pl.read_csv("r/row_scores.csv").filter("flagged")["row"]) == list(range(6))
    assert "6 flagged" in Path("r/report.html").read_text("utf-8")
    assert cli("fit", "t.csv", "--row-alarm", 0.5, "--json").json["outlying_rows"] > 6
    assert "--row-alarm" in cli("fit", "t.csv", "--row-alarm", 2).err
