"""Click logs, the options of recommend, groups and update."""

import io
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import steadyrank as sr


@pytest.fixture
def clicks(cli):
    log = sr.datasets.make_choices(400, 200, 10_000)
    log.write_csv("clicks.csv")
    assert cli("fit", "clicks.csv", "--out", "result", "--no-report", "--json").json["kind"] == "choices"
    return log


def listed(run):
    assert run.code == 0, run.err
    return pl.read_csv(io.StringIO(run.out))["col"].to_list()


def test_lists_from_a_click_log_with_candidates_and_exclusions(cli, clicks):
    model = sr.fit(clicks)
    best = listed(cli("recommend", "result", 7))
    assert best == model.recommend(7)["col"].to_list()
    Path("stock.txt").write_text("\n".join(map(str, best[2:])))
    Path("banned.txt").write_text(f"{best[3]}\nno such item\n")
    found = listed(cli("recommend", "result", 7, "-n", 2, "--among", "stock.txt", "--exclude", "banned.txt"))
    assert found == [best[2], best[4]]
    Path("new.csv").write_text(f"user,item\n7,{best[0]}\nada,3\n")
    own = set(clicks.filter(user=7)["item"]) | {best[0]}
    assert not own & set(listed(cli("recommend", "result", 7, "-n", 200, "--new", "new.csv")))
    assert cli("recommend", "result", "--by", "rating").code == 2
    assert cli("predict", "result", "new.csv", "--json").json["unknown_rows"] == 1


def test_an_update_names_the_accounts_that_push(cli, clicks):
    popular = clicks["item"].value_counts(sort=True)["item"][:6].to_list()
    lines = [(f"bot{n}", item) for n in range(30) for item in (*popular, 777)]
    pl.DataFrame(lines, ["user", "item"], orient="row").write_csv("today.csv")
    facts = cli("update", "result", "today.csv", "--out", "today", "--json").json
    assert (facts["new_rows"], facts["new_columns"], facts["pushed"][0]) == (30, 1, "777")
    first = pl.read_csv("today/groups.csv", infer_schema=False).filter(group="1")
    assert first.row(0)[2:] == ("pushed", "777") and first["id"].str.starts_with("bot").sum() == 30
    assert len(listed(cli("recommend", "today", "bot3", "7"))) == 20
    assert cli("update", "result", "today.csv", "--out", "result").code == 2


def test_ratings_and_tables_are_updated_as_in_python(cli):
    log, table = sr.datasets.make_ratings(200, 80, 5000).log, sr.datasets.make_sensors(300).table
    for data, flags in (log, ["--long"]), (table, ["--missing", -200]):
        data[:-50].write_csv("old.csv")
        data[-50:].write_csv("new.csv")
        assert cli("fit", "old.csv", *flags, "--out", "old", "--no-report", "--json").json["recall"] is None
        assert cli("update", "old", "new.csv", "--out", "new").code == 0
        found, expected = sr.load("new/model.steadyrank"), sr.load("old/model.steadyrank").update(data[-50:])
        np.testing.assert_allclose(found.posterior.dense(), expected.posterior.dense(), rtol=1e-6)


def test_lists_saves_the_model_of_choices_and_an_update_refreshes_it(cli):
    log = sr.datasets.make_ratings(200, 80, 5000).log
    log[:-50].write_csv("old.csv")
    log[-50:].write_csv("new.csv")
    assert "recall@10" in cli("fit", "old.csv", "--long", "--lists", "--out", "old", "--no-report").out
    assert cli("update", "old", "new.csv", "--out", "new").code == 0
    assert sr.load("new/model.steadyrank").choices.fitted.counts.sum() == len(log)
