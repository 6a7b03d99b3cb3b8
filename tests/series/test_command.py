import numpy as np
import polars as pl

from steadyrank.cli.app import main


def test_fit_lists_its_fills_and_leaves_long_gaps(tmp_path):
    rng, steps = np.random.default_rng(0), np.arange(600)
    values = np.outer(np.sin(steps / 20), rng.uniform(1, 2, 5)) + rng.normal(0, 0.05, (600, 5))
    truth = values[100:103].copy()
    values[100:103] = values[300:320, 0] = np.nan
    pl.DataFrame(values).fill_nan(None).with_columns(clock=steps / 2).write_csv(tmp_path / "in.csv")
    options = ["--time", "clock", "--max-gap", "5", "--out", str(tmp_path / "out"), "--no-report"]
    assert main(["fit", str(tmp_path / "in.csv"), *options]) == 0
    fills, completed = (pl.read_csv(tmp_path / "out" / name) for name in ("fills.csv", "completed.csv"))
    assert np.abs(fills["value"].to_numpy() - truth.ravel()).max() < 0.3
    assert completed["column_0"].null_count() == 20
