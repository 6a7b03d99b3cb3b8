"""What the scikit-learn estimators and the report add to `sr.fit` on large input."""

import argparse
import tempfile
import time
from pathlib import Path

import polars as pl

import steadyrank as sr
from steadyrank.report import write_report


def timed(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return result, time.perf_counter() - start


def estimators(values):
    _, base = timed(sr.fit, values, progress=False)
    print(f"| {len(values):,} x {values.shape[1]} | Seconds | Over `sr.fit` |\n|---|---|---|")
    print(f"| `sr.fit` | {base:.2f} | |")
    for estimator in sr.RobustImputer(), sr.RobustImputer(replace_outliers=True), sr.RobustPCA():
        for call in estimator.fit, estimator.fit_transform:
            _, seconds = timed(call, values)
            print(f"| `{estimator}.{call.__name__}` | {seconds:.2f} | {seconds / base - 1:+.0%} |")


def reports(cases, path):
    """The outlier pass is shown apart: the summary and outliers.csv need it without a report too."""
    print(
        "\n| Data | Fit, s | Outlier pass, s | Report, s | Report over fit | Size, MB |\n" + "|---" * 6 + "|"
    )
    for name, (data, options) in cases.items():
        model, fit = timed(sr.fit, data, progress=False, **options)
        review, report = timed(model.review)[1], timed(write_report, model, path)[1]
        size = path.stat().st_size / 1e6
        print(f"| {name} | {fit:.2f} | {review:.2f} | {report:.2f} | {report / fit:.0%} | {size:.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder that holds ml-1m/ratings.csv.gz")
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the synthetic sensor table")
    arguments = parser.parse_args()
    sensors = sr.datasets.make_sensors(arguments.rows).table
    values = sensors[:, 2:].select(pl.all().replace(-200, None)).to_numpy()
    sr.RobustImputer(replace_outliers=True).fit_transform(values[:500])  # compile the kernels
    estimators(values)
    cases = {
        f"Sensors, {arguments.rows:,} rows": (sensors, {"missing": -200}),
        "MovieLens 1M": (pl.read_csv(arguments.data / "ml-1m/ratings.csv.gz"), {"long": True}),
    }
    with tempfile.TemporaryDirectory() as folder:
        reports(cases, Path(folder, "report.html"))


if __name__ == "__main__":
    main()
