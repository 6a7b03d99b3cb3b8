import json

import numpy as np
import polars as pl
import pytest

from steadyrank.cli import main
from steadyrank.reproduce import ratings, simulations


def test_the_full_run_has_the_papers_sample_sizes():
    settings = [one for one in simulations.settings(10) if one[:2] == ("low rank", "t3")]
    for p in (30, 50, 80):
        sizes = [one.n for one in settings if one.p == p]
        assert (len(sizes), sizes[0], sizes[-1]) == (10, round(6 * p * np.log(p)), p * p)


def test_corruption_moves_a_twentieth_of_the_ratings_to_the_top():
    (truth, clean), (same, corrupted) = (
        simulations.draw(simulations.Setting(model, "gaussian", 80, 6400, ()), np.random.default_rng(0))
        for model in ("low rank", "corrupted")
    )
    moved = ~np.isclose(clean.values, corrupted.values)
    assert np.array_equal(truth, same)
    assert moved.mean() == pytest.approx(0.05, abs=0.015)
    assert corrupted.values[moved].mean() == pytest.approx(10, abs=0.2)


def test_quick_run(tmp_path, capsys, monkeypatch):
    rng = np.random.default_rng(0)
    users, films = np.divmod(rng.permutation(60 * 80)[:3000], 80)
    stars = np.rint(3 + rng.normal(size=60)[users] * rng.normal(size=80)[films]).clip(1, 5)
    np.savetxt(tmp_path / "u.data", np.column_stack([users + 1, films + 1, stars, stars]), "%d", "\t")
    monkeypatch.setitem(ratings.RELEASES, "100k", ratings.Release(1, 3000, (60, 80), {2000: (1.0, 2.0)}))
    out = tmp_path / "out"
    assert (
        main(["reproduce", "--out", str(out), "--quick", "--movielens", str(tmp_path / "u.data"), "--json"])
        == 0
    )
    assert sorted(json.loads(capsys.readouterr().out)["files"]) == sorted(map(str, out.iterdir()))
    assert all((out / f"figure{number}.png").read_bytes().startswith(b"\x89PNG") for number in range(1, 5))

    errors = pl.read_csv(out / "simulations.csv")
    assert errors["largest_gap"].max() <= 1e-3
    last = dict(
        errors.filter(model="low rank", noise="t3", n=6400, penalty="half")["estimator", "error"].rows()
    )
    assert last["huber"] < last["squared"] / 1.5
    recovered = pl.read_csv(out / "phase.csv")["recovered"]
    assert (recovered[0] > 0, recovered[-1]) == (True, 0)
    table = pl.read_csv(out / "tables.csv")
    assert table.filter(penalty_factor=1.0)["printed"].to_list() == [1.0, 2.0]
    assert table.filter(penalty_factor=1.0)["test_error"].max() < stars.var()


def test_other_ratings_are_refused_before_any_work(tmp_path, capsys):
    (tmp_path / "u.data").write_text("1\t1\t3\t0\n2\t1\t4\t0\n")
    assert main(["reproduce", "--out", str(tmp_path / "out"), "--movielens", str(tmp_path / "u.data")]) == 2
    assert "holds 2 ratings" in capsys.readouterr().err
    assert not list((tmp_path / "out").iterdir())
