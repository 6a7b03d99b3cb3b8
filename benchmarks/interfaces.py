"""What reading a file, the command line and the estimators add to `sr.fit` on large input.

    python benchmarks/interfaces.py --data DIR

DIR holds MovieLens 1M as ml-1m/ratings.csv.gz. Each figure is the least of several runs.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from common import timed

import steadyrank as sr
from steadyrank.files import read


def seconds(work, repeats):
    return timed(work, repeats)[0]


def python(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def print_table(title, heading, base, times):
    print(f"\n### {title}\n\n| | Seconds | {heading} |\n|---|---:|---:|")
    for name, taken in times.items():
        print(f"| {name} | {taken:.2f} | {taken / base:.2f} |", flush=True)


def reading(ratings, folder, repeats):
    source = read(ratings)
    log = source.frame()
    log.write_parquet(folder / "ratings.parquet")
    log.write_csv(folder / "ratings.csv")
    text = log.with_columns(time=978300760).write_csv(include_header=False)
    (folder / "ratings.dat").write_text(text.replace(",", "::"))
    log.with_columns(pl.format("u{}", pl.nth(0)).alias(log.columns[0])).write_csv(folder / "string-ids.csv")
    fitting = seconds(lambda: sr.fit(source.data, **source.arguments, progress=False), repeats)
    paths = [
        ratings,
        *(folder / name for name in ("ratings.csv", "ratings.dat", "string-ids.csv", "ratings.parquet")),
    ]
    times = {f"read {path.name}": seconds(lambda path=path: read(path, long=True), 3) for path in paths}
    print_table(f"Reading {log.height:,} ratings", "Share of the fit", fitting, {"sr.fit": fitting} | times)


def command_line(title, path, folder, repeats):
    """The base is a new process too, which loads the same data from Parquet and fits it."""
    source = read(path)
    source.data.write_parquet(folder / "base.parquet")
    script = "import sys, polars, steadyrank; steadyrank.fit(polars.read_parquet(sys.argv[1]), long={})"
    base = seconds(lambda: python("-c", script.format(source.long), folder / "base.parquet"), repeats)
    reviewing = script.format(source.long) + ".outliers()"
    times = {"a script that calls sr.fit": base}
    times["the script, with outliers()"] = seconds(
        lambda: python("-c", reviewing, folder / "base.parquet"), repeats
    )
    for options in ([], ["--out", folder / "out", "--no-report"], ["--out", folder / "out"]):
        name = " ".join(["steadyrank fit", *(option for option in options if isinstance(option, str))])
        times[name] = seconds(
            lambda options=options: python("-m", "steadyrank", "fit", path, *options), repeats
        )
    print_table(f"The command line: {title}", "Times the script", base, times)


def estimators(table, repeats):
    calls = {
        "sr.fit": lambda: sr.fit(table, progress=False),
        "RobustImputer().fit": lambda: sr.RobustImputer().fit(table),
        "RobustImputer().fit_transform": lambda: sr.RobustImputer().fit_transform(table),
        "RobustPCA().fit": lambda: sr.RobustPCA().fit(table),
    }
    times = {name: seconds(call, repeats) for name, call in calls.items()}
    print_table(f"The estimators: {len(table):,} x {table.shape[1]}", "Times sr.fit", times["sr.fit"], times)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument(
        "--rows", type=int, default=200_000, help="of the synthetic table, which has 50 columns"
    )
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    ratings, repeats = arguments.data / "ml-1m" / "ratings.csv.gz", arguments.repeats
    planted = sr.datasets.make_low_rank_plus_sparse(
        (arguments.rows, 50), rank=8, corrupted=0.005, noise=0.2, observed=0.9
    )
    table = np.round(planted.data, 3)
    sr.fit(table[:500], progress=False)  # compiles the kernels
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pl.from_numpy(table).fill_nan(None).write_csv(folder / "table.csv")
        reading(ratings, folder, repeats)
        command_line("MovieLens 1M", ratings, folder, repeats)
        command_line(f"a table of {len(table):,} x 50", folder / "table.csv", folder, repeats)
    estimators(table, repeats)


if __name__ == "__main__":
    main()
