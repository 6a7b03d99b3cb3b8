import numpy as np
import polars as pl


def test_draws_are_written_as_the_table_came(cli):
    rng = np.random.default_rng(0)
    values = rng.standard_normal((80, 1)) + rng.normal(0, 0.3, (80, 4))
    values[:9, 0] = np.nan
    pl.DataFrame(values, list("abcd"), nan_to_null=True).with_columns(site=pl.lit("x")).write_csv("t.csv")
    assert "--out" in cli("fit", "t.csv", "--draws", 2).err
    assert cli("fit", "t.csv", "--draws", 2, "--out", "r", "--no-report").code == 0
    first, second = (pl.read_csv(f"r/draw_{number}.csv") for number in (1, 2))
    assert first.columns == [*"abcd", "site"] and first[9:].equals(second[9:])
    assert (first["a"] != second["a"]).sum() == 9
    assert "draw_2.csv" in cli("fit", "t.csv", "--draws", 1, "--out", "r", "--no-report").err
