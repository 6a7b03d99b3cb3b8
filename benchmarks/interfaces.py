"""What reading a file, the command line and the estimators add to `sr.fit` on large input.

Each figure is the least of several runs.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from common import header, line, python, run, timed

import steadyrank as sr
from steadyrank.files import read

RATINGS, TABLE_SHAPE = "ml-1m/ratings.csv.gz", (100_000, 50)


def seconds(work, repeats=2):
    return timed(work, repeats)[0]


def print_table(title, heading, base, times):
    print(f"\n### {title}")
    header("", "Seconds", heading)
    for name, taken in times.items():
        line(name, f"{taken:.2f}", f"{taken / base:.2f}")


def planted_table(seed):
    planted = sr.datasets.make_low_rank_plus_sparse(
        TABLE_SHAPE, rank=8, corrupted=0.005, noise=0.2, observed=0.9, seed=seed
    )
    return np.round(planted.data, 3)


def write_formats(log, folder):
    paths = [folder / name for name in ("ratings.csv", "ratings.dat", "string-ids.csv", "ratings.parquet")]
    csv, dat, string_ids, parquet = paths
    log.write_csv(csv)
    dat.write_text(log.with_columns(time=978300760).write_csv(include_header=False).replace(",", "::"))
    log.with_columns(pl.format("u{}", pl.nth(0)).alias(log.columns[0])).write_csv(string_ids)
    log.write_parquet(parquet)
    return paths


def reading(folder, seed):
    source = read(folder / RATINGS)
    log = source.frame()
    times = {"sr.fit": seconds(lambda: sr.fit(source.data, **source.arguments, progress=False))}
    with TemporaryDirectory() as scratch:
        for path in [folder / RATINGS, *write_formats(log, Path(scratch))]:
            times[f"read {path.name}"] = seconds(lambda: read(path, long=True), 3)
    print_table(f"Reading {log.height:,} ratings", "Share of the fit", times["sr.fit"], times)


def time_commands(title, path, scratch):
    """The base is a new process too, which loads the same data from Parquet and fits it."""
    source, parquet = read(path), scratch / "base.parquet"
    source.data.write_parquet(parquet)
    script = "import sys, polars, steadyrank; "
    script += f"steadyrank.fit(polars.read_parquet(sys.argv[1]), long={source.long})"
    base = seconds(lambda: python("-c", script, parquet))
    times = {"a script that calls sr.fit": base}
    times["the script, with outliers()"] = seconds(lambda: python("-c", f"{script}.outliers()", parquet))
    for options in ([], ["--out", scratch / "out", "--no-report"], ["--out", scratch / "out"]):
        name = " ".join(["steadyrank fit", *(option for option in options if isinstance(option, str))])
        times[name] = seconds(lambda: python("-m", "steadyrank", "fit", path, *options))
    print_table(f"The command line: {title}", "Times the script", base, times)


def command_line(folder, seed):
    with TemporaryDirectory() as name:
        scratch, table = Path(name), planted_table(seed)
        pl.from_numpy(table).fill_nan(None).write_csv(scratch / "table.csv")
        time_commands("MovieLens 1M", folder / RATINGS, scratch)
        time_commands(f"a table of {len(table):,} x {table.shape[1]}", scratch / "table.csv", scratch)


def estimators(folder, seed):
    table = planted_table(seed)
    calls = {
        "sr.fit": lambda: sr.fit(table, progress=False),
        "RobustImputer().fit": lambda: sr.RobustImputer().fit(table),
        "RobustImputer().fit_transform": lambda: sr.RobustImputer().fit_transform(table),
        "RobustPCA().fit": lambda: sr.RobustPCA().fit(table),
    }
    times = {name: seconds(call) for name, call in calls.items()}
    print_table(f"The estimators: {len(table):,} x {table.shape[1]}", "Times sr.fit", times["sr.fit"], times)


if __name__ == "__main__":
    sr.fit(planted_table(0)[:500], progress=False)  # compiles the kernels
    run(__doc__, reading, command_line, estimators)
