import matplotlib.image
import numpy as np
import polars as pl
import pytest
import scipy.io
from referee import observed, relative_error, spiked

import steadyrank as sr


def test_solve_matches_the_library_and_labels_its_factors(cli):
    data = observed(spiked((30, 20)))
    pl.DataFrame(
        {"user": [f"u{row:02}" for row in data.rows], "item": data.cols, "y": data.values}
    ).write_csv("in.csv")
    summary = cli(
        "solve", "in.csv", "--long", "--kappa", 1, "--penalty", 0.005, "--out", "out", "--json"
    ).json
    expected = sr.solve(data, sr.Huber(1), 0.005)
    assert summary["converged"] and summary["gap"] <= 1e-3
    assert summary["objective"] == pytest.approx(expected.objective, rel=1e-3)
    factors = np.load("out/factors.npz")
    assert relative_error(factors["U"] * factors["s"] @ factors["Vt"], expected.low_rank()) < 0.01
    assert pl.read_csv("out/row_labels.csv")["row"].to_list() == [f"u{row:02}" for row in range(30)]


def test_solve_tests_on_a_holdout_of_a_movielens_file(cli):
    data = observed(np.outer(np.arange(40) % 2 + 1.0, np.arange(30) % 2 + 1.0))
    np.savetxt("u.data", np.c_[data.rows + 1, data.cols + 1, data.values, 881250949 + data.rows], "%d", "\t")
    summary = cli(
        "solve", "u.data", "--loss", "absolute", "--penalty", 1e-3, "--holdout", 0.25, "--json"
    ).json
    assert summary["rank"] == 1 and summary["test_mse"] < 1e-6


@pytest.mark.filterwarnings("default")
def test_stopping_short_warns_in_one_line(cli):
    np.save("in.npy", spiked())
    run = cli("decompose", "in.npy", "--max-iter", 1, "--json")
    assert not run.json["converged"] and run.err.startswith("warning: stopped") and run.err.count("\n") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["solve", "--kappa", 1], "--penalty or --radius"),
        (["solve", "--penalty", 1], "needs --kappa"),
        (["solve", "--penalty", 1, "--loss", "squared", "--kappa", 1], "--kappa is for --loss huber"),
        (["solve", "--penalty", 1, "--kappa", 1, "--holdout", 25], "--holdout"),
        (["decompose", "--model", "stable-pcp"], "needs --noise"),
        (["decompose", "--axis", "rows"], "does not take --axis"),
    ],
)
def test_wrong_options_are_named(cli, arguments, message):
    np.save("in.npy", spiked())
    run = cli(*arguments, "in.npy")
    assert run.code == 2 and message in run.err


@pytest.mark.parametrize("name", ["in.npy", "in.mat", "in.csv"])
def test_decompose_recovers_a_planted_matrix(cli, name):
    planted = sr.datasets.make_low_rank_plus_sparse((80, 60), rank=2)
    np.save("in.npy", planted.data)
    scipy.io.savemat("in.mat", {"X": planted.data})
    np.savetxt("in.csv", planted.data, delimiter=",")
    summary = cli("decompose", name, "--out", "out", "--json").json
    assert (summary["rank"], summary["outliers"]) == (2, np.count_nonzero(planted.sparse))
    low_rank = (
        np.loadtxt("out/low_rank.csv", delimiter=",") if name == "in.csv" else np.load("out/low_rank.npy")
    )
    assert relative_error(low_rank, planted.low_rank) < 1e-5


def test_decompose_lists_the_outliers_of_a_long_file(cli):
    array = np.ones((20, 20))
    array[3, 5] = 9
    data = observed(array)
    pl.DataFrame({"row": data.rows + 100, "col": data.cols + 200, "value": data.values}).write_csv("in.csv")
    assert cli("decompose", "in.csv", "--long", "--out", "out").code == 0
    assert pl.read_csv("out/sparse.csv").rows() == [(103, 205, pytest.approx(8, abs=1e-4))]


def test_the_demo_shows_huber_beating_squared_loss(cli):
    summary = cli("demo", "--json").json
    assert summary["huber"]["rmse"] < 0.5 * summary["squared"]["rmse"]
    assert matplotlib.image.imread(summary["picture"]).std() > 0.1


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_times_as_labels_are_written_as_times(cli, unit):
    values = np.outer(np.arange(1.0, 21), np.arange(1.0, 9))
    values[5, 2] += 500
    hours = pl.Series("time", np.datetime64("2024-01-01T00", unit) + np.arange(20).astype("m8[h]"))
    pl.from_numpy(values).with_columns(hours).unpivot(index="time").write_parquet("t.parquet")
    assert cli("decompose", "t.parquet", "--long", "--out", "out").code == 0
    assert pl.read_csv("out/row_labels.csv")["row"][1] == "2024-01-01 01:00:00"
    assert pl.read_csv("out/sparse.csv").sort("outlier")["row"][-1] == "2024-01-01 05:00:00"
