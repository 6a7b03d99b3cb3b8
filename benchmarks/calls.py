"""Every public function, estimator and command at three sizes, beside the machine's limits."""

import io
import subprocess
import sys
import warnings
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from common import header, line, python, run, timed
from series import sensors
from sklearn.decomposition import PCA

import steadyrank as sr
from steadyrank import files
from steadyrank.report import write_report

TABLES = (50, 30), (3000, 100), (60_000, 150)
LOGS = (50, 30, 700), (3000, 1500, 200_000), (60_000, 12_000, 6_000_000)
SERIES = (300, 5), (10_000, 20), (100_000, 50)
NOISE = 0.1


def table_of(shape, seed):
    options = {"rank": 6, "corrupted": 0.02, "noise": NOISE, "observed": 0.9, "seed": seed}
    return sr.datasets.make_low_rank_plus_sparse(shape, **options).data


def log_of(size, seed):
    return sr.datasets.make_ratings(*size, seed=seed).log


def drawn(figure):
    figure.savefig(io.BytesIO(), format="png")


def limits(table, scratch):
    full = np.nan_to_num(table)
    yield "A copy of the table", table.copy
    yield "Its Gram matrix", lambda: full.T @ full
    yield "scikit-learn's `PCA`, by a full SVD", lambda: PCA(svd_solver="full").fit(full)


def exact_calls(table, scratch):
    count = np.count_nonzero(~np.isnan(table))
    penalty, huber = 4 * NOISE * np.sqrt(len(table)) / count, sr.Huber(2 * NOISE)
    yield "`solve`, Huber", lambda: sr.solve(table, huber, penalty)
    yield "`solve`, absolute", lambda: sr.solve(table, sr.Absolute(), penalty / (3 * NOISE))
    yield "`solve`, quantile", lambda: sr.solve(table, sr.Quantile(0.8), penalty / (6 * NOISE))
    yield "`solve`, Huber, in a box", lambda: sr.solve(table, huber, penalty, bounds=(-3, 3))
    solution = sr.solve(table, huber, penalty)
    yield "`solve`, Huber, with a radius", lambda: sr.solve(table, huber, radius=solution.s.sum())
    yield "`solve`, Huber, `max_rank=3`", lambda: capped(table, huber, penalty)
    yield "`solve_path`, Huber", lambda: sr.solve_path(table, huber)
    yield "`pcp`", lambda: sr.pcp(table)
    yield "`stable_pcp`", lambda: sr.stable_pcp(table, NOISE * np.sqrt(count))
    yield "`sqrt_pcp`", lambda: sr.sqrt_pcp(table)
    yield "`outlier_pursuit`", lambda: sr.outlier_pursuit(table, axis="rows")
    yield "`low_rank_plus_sparse`", lambda: sr.low_rank_plus_sparse(table, penalty, 4 * NOISE / count)
    rows, cols = np.nonzero(np.isnan(table))
    yield "`Solution.predict`, the gaps", lambda: solution.predict(rows, cols)
    yield "`Solution.low_rank`", solution.low_rank
    yield "`Solution.sparse`", solution.sparse
    yield "`theory.trust` of it", lambda: sr.theory.trust(solution, table)


def capped(*arguments):
    with warnings.catch_warnings(action="ignore", category=sr.ConvergenceWarning):
        return sr.solve(*arguments, max_rank=3)


def model_calls(data, scratch):
    long = isinstance(data, pl.DataFrame) or None
    yield "`fit`", lambda: sr.fit(data, long=long)
    yield '`fit(method="convex")`', lambda: sr.fit(data, long=long, method="convex")
    model, rng = sr.fit(data, long=long), np.random.default_rng(0)
    cells = [rng.choice(side, len(model.rows) * 10) for side in (model.rows, model.columns)]
    for name in ("predict", "interval", "predictions"):
        yield f"`{name}`, ten cells a row", lambda name=name: getattr(model, name)(*cells)
    whole = (
        ["impute", "clean", "low_rank", "fills", "outlying_rows"]
        if model.kind == "table"
        else ["recommend", "groups"]
    )
    for name in [*whole, "outliers", "row_scores", "column_scores", "components", "summary"]:
        yield f"`{name}`", getattr(model, name)
    yield "`transform`, all rows as new", lambda: model.transform(data)
    yield "`fold_in`, the same", lambda: model.fold_in(data)
    yield "`update`, a hundredth as new", lambda: model.update(data[: len(data) // 100 + 1])
    yield "`save`", lambda: model.save(scratch / "model")
    yield "`load`", lambda: sr.load(scratch / "model")
    yield "`theory.trust`", lambda: sr.theory.trust(model)
    for name in sorted(set(sr.plot.__all__) - {"timeline"}):
        yield f"`plot.{name}`, drawn", lambda name=name: drawn(getattr(sr.plot, name)(model))
    yield "`write_report`", lambda: write_report(model, scratch / "report.html")


def table_options(table, scratch):
    model, limit = sr.fit(table), np.nanquantile(table, 0.1)
    yield "`draws`, ten", lambda: model.draws(10)
    censored = np.where(table < limit, -999, table)
    yield "`fit`, a tenth under a limit", lambda: sr.fit(censored, nondetect=-999, detection_limit=limit)
    classes = {
        f"class {col}": np.array(list("abc"))[np.digitize(table[:, col], [-0.5, 0.5])] for col in range(3)
    }
    mixed = pl.from_numpy(table[:, 3:]).with_columns(**classes)
    yield "`fit`, three columns of classes", lambda: sr.fit(mixed, categories=True)


def series_calls(table, scratch):
    yield "`fit`, with time", lambda: sr.fit(table, time=True)
    model, old = sr.fit(table, time=True), sr.fit(table[: -len(table) // 100], time=True)
    for name in ("impute", "clean", "fills", "episodes"):
        yield f"`{name}`", getattr(model, name)
    yield "`update`, a hundredth as new", lambda: old.update(table[-len(table) // 100 :])
    yield "`plot.timeline`, drawn", lambda: drawn(sr.plot.timeline(model))


def estimator_calls(table, scratch):
    imputer = sr.RobustImputer()
    yield "`RobustImputer.fit_transform`", lambda: imputer.fit_transform(table)
    yield "`RobustImputer.transform`", lambda: imputer.transform(table)
    for formulation in ("auto", "pcp", "sqrt_pcp"):
        pca = sr.RobustPCA(formulation=formulation)
        for method in (pca.fit, pca.transform, pca.score_samples):
            yield f'`RobustPCA("{formulation}").{method.__name__}`', lambda method=method: method(table)


def commands(data, scratch):
    long, path, out = isinstance(data, pl.DataFrame), scratch / "data.csv", scratch / "out"
    frame, flags = (data, ["--long"]) if long else (pl.from_numpy(data.round(3)).fill_nan(None), [])
    yield "`files.write_table`", lambda: files.write_table(frame, path)
    yield "`files.read`", lambda: files.read(path, long=long)
    penalty = [
        "--loss",
        "huber",
        "--kappa",
        1,
        "--penalty",
        4 / np.sqrt(len(data) * (3000 if long else 100**2)),
    ]
    calls = [["fit", path, *flags], ["predict", out, path], ["solve", path, *flags, *penalty]]
    for call in [*calls, ["recommend", out] if long else ["decompose", path]]:
        yield f"`steadyrank {call[0]}`", lambda call=call: python("-m", "steadyrank", *call, "--out", out)


def print_times(title, sizes, make, groups, seed):
    times = {}
    for size in sizes:
        data = make(size, seed)
        with TemporaryDirectory() as scratch:
            for group in groups:
                for name, call in group(data, Path(scratch)):
                    # The first call at the first size may compile or import. Later ones may be cached.
                    times.setdefault(name, []).append(timed(call, 2 if size == sizes[0] else 1)[0])
    header(f"{title}, s", *(" x ".join(f"{side:,}" for side in size[:2]) for size in sizes))
    for name, seconds in times.items():
        line(name, *(float(f"{each:.2g}") for each in seconds))


def exact(folder, seed):
    print_times("The exact level", TABLES, table_of, [limits, exact_calls], seed)


def tables(folder, seed):
    print_times("A table", TABLES, table_of, [model_calls, table_options, estimator_calls, commands], seed)


def series(folder, seed):
    print_times("A series", SERIES, lambda shape, seed: sensors(*shape, seed)[0], [series_calls], seed)


def ratings(folder, seed):
    print_times("A rating log", LOGS, log_of, [model_calls, commands], seed)


@contextmanager
def busy_cores():
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(2)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def busy(folder, seed):
    """With two other processes spinning, a fair share of two cores takes twice the time."""
    table, log = table_of((20_000, 100), seed), log_of((10_000, 3000, 1_000_000), seed)
    triples = sr.datasets.make_sampled((10_000, 3000), 1_000_000, rank=10, seed=seed).data
    header("Beside two busy processes", "Quiet, s", "Busy, s", "Ratio")
    for name, call in (
        ("`solve`, 1 million observations", lambda: sr.solve(triples, sr.Huber(1.345), 4e-5)),
        ("`pcp`, 20,000 x 100", lambda: sr.pcp(table)),
        ("`fit`, that table", lambda: sr.fit(table)),
        ("`fit`, 1 million ratings", lambda: sr.fit(log, long=True)),
    ):
        quiet, _ = timed(call, 2)
        with busy_cores():
            loaded, _ = timed(call, 2)
        line(name, quiet, loaded, loaded / quiet)


if __name__ == "__main__":
    warnings.simplefilter("error", sr.ConvergenceWarning)
    run(__doc__, exact, tables, series, ratings, busy)
