import json

import numpy as np
import polars as pl
import pytest
from problems import planted, triples

from steadyrank.cli import main

SOLVE = ["solve", "--long", "--kappa", "0.5", "--penalty", "3e-3"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The same ratings as one CSV file and as a folder of Parquet files."""
    monkeypatch.chdir(tmp_path)
    seen = triples(planted((90, 40), 0.28))
    lines = pl.DataFrame(
        {"user": [f"u{row}" for row in seen.rows], "item": 7 * seen.cols, "rating": seen.values}
    )
    lines.write_csv("all.csv")
    (tmp_path / "parts").mkdir()
    for index, part in enumerate(lines.iter_slices(400)):
        part.write_parquet(f"parts/{index}.parquet")
    return tmp_path


def summary(capsys, *arguments):
    assert main([*arguments, "--json"]) == 0, capsys.readouterr().err
    return json.loads(capsys.readouterr().out)


def test_solve_gives_the_same_files_anywhere(cluster, folder, capsys):
    places = {"csv": ["all.csv"], "pieces": ["parts"], "own": ["parts", "--workers", "2"]}
    places["given"] = ["parts", "--scheduler", cluster.client.scheduler.address, "--checkpoint", "saved"]
    found = {out: summary(capsys, *SOLVE, *place, "--out", out) for out, place in places.items()}
    matrices = {}
    for out in places:
        assert found[out]["objective"] == pytest.approx(found["csv"]["objective"], rel=1e-3)
        for name in ("row_labels.csv", "column_labels.csv"):
            assert (folder / out / name).read_text() == (folder / "csv" / name).read_text()
        with np.load(folder / out / "factors.npz") as factors:
            matrices[out] = factors["U"] * factors["s"] @ factors["Vt"]
        np.testing.assert_allclose(matrices[out], matrices["csv"], atol=0.05)
    resumed = summary(capsys, *SOLVE, "parts", "--checkpoint", "saved")
    assert resumed["iterations"] < found["pieces"]["iterations"]


def test_decompose_lists_the_outliers_by_id(cluster, folder, capsys):
    common = ["decompose", "--long", "--model", "stable-pcp", "--noise", "5"]
    summary(capsys, *common, "all.csv", "--out", "here")
    found = summary(
        capsys, *common, "parts", "--scheduler", cluster.client.scheduler.address, "--out", "there"
    )
    here, there = (pl.read_csv(folder / out / "sparse.csv") for out in ("here", "there"))
    assert there.height == found["outliers"]
    both = here.join(there, on=["row", "col"], how="full").fill_null(0)
    np.testing.assert_allclose(both["outlier"], both["outlier_right"], atol=0.1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["all.csv", "--workers", "2"], "needs Parquet"),
        (["parts", "--workers", "2", "--scheduler", "unused"], "not both"),
        (["parts", "--workers", "2", "--holdout", "0.1"], "does not work on a cluster"),
    ],
)
def test_refusals(folder, capsys, arguments, message):
    assert main([*SOLVE, *arguments]) == 2
    assert message in capsys.readouterr().err


def test_fit_gives_the_same_model_anywhere(cluster, folder, capsys, monkeypatch):
    monkeypatch.setattr("steadyrank.cli.cluster.LARGE_FILE", 0)
    pl.read_csv("all.csv").write_parquet("all.parquet")
    places = {"csv": ["all.csv"], "pieces": ["parts"], "large": ["all.parquet"]}
    places = {out: [*place, "--replace-outliers", "--no-report"] for out, place in places.items()}
    places["pieces"].pop()
    places["given"] = ["parts", "--scheduler", cluster.client.scheduler.address, "--checkpoint", "saved"]
    found = {out: summary(capsys, "fit", "--long", *place, "--out", out) for out, place in places.items()}
    predicted = {}
    for out in places:
        assert found[out]["observations"] == found["csv"]["observations"]
        lines = summary(capsys, "predict", out, "all.csv")["predictions"]
        predicted[out] = np.array([line["prediction"] for line in lines])
        assert np.median(np.abs(predicted[out] - predicted["csv"])) < 0.02
        assert pl.read_csv(f"{out}/outliers.csv")["row"][0] == pl.read_csv("csv/outliers.csv")["row"][0]
    for out in ("pieces", "large"):
        assert (folder / out / "completed.csv").read_text() == (folder / "csv/completed.csv").read_text()
    assert not (folder / "given/completed.csv").exists()
    assert main(["recommend", "given", "u1"]) == 2
    assert "--include-seen" in capsys.readouterr().err
    assert summary(capsys, "recommend", "given", "u1", "--new", "all.csv")["rows"] == 1
