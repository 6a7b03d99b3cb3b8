"""What the benchmarks share: options, timing, tables and the MovieLens splits."""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import steadyrank as sr
from steadyrank.backends.cpu.entries import entries


def run(description, *parts):
    """Run the parts named on the command line, or all. Each takes the data folder and the seed."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(part.__name__ for part in parts)}")
    parser.add_argument("--data", type=Path, default=Path("data"), help="see docs/benchmarks.md")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    by_name = {part.__name__: part for part in parts}
    for name in options.parts or by_name:
        by_name[name](options.data, options.seed)


def timed(call, repeats=1):
    """The least wall time of `repeats` calls, and the last result."""
    least = np.inf
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        least = min(least, time.perf_counter() - start)
    return least, result


def python(*arguments):
    """Run a new Python process, without its standard output."""
    subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def line(*cells):
    print(
        "|",
        " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells),
        "|",
        flush=True,
    )


def header(*names):
    print()
    line(*names)
    line(*["---"] * len(names))


def movielens(folder, name, seed, n_train=None):
    """A random split of "100k" (80/20 by default) or "1m" (90/10) into training and test observations."""
    if name == "100k":
        table, share = np.loadtxt(folder / "ml-100k/u.data"), 0.8
    else:
        table, share = np.loadtxt(folder / "ml-1m/ratings.csv.gz", delimiter=",", skiprows=1), 0.9
    ratings = sr.Observations(table[:, 0] - 1, table[:, 1] - 1, table[:, 2])
    order, n_train = (
        np.random.default_rng(seed).permutation(len(ratings)),
        n_train or int(share * len(ratings)),
    )
    return ratings.take(order[:n_train]), ratings.take(order[n_train:])


def coverage(model, rows, cols, values):
    low, high = model.interval(rows, cols, 0.9)
    return f"{np.mean((low <= values) & (values <= high)):.1%}"


def squared_objective(seen, left, right, penalty):
    """The mean squared residual of `left @ right.T` plus `penalty` times its nuclear norm."""
    left, right = np.asarray(left, float), np.asarray(right, float)
    residuals = seen.values - entries(left, right, seen.rows, seen.cols)
    core = np.linalg.qr(left, "r") @ np.linalg.qr(right, "r").T
    return np.mean(residuals**2) + penalty * np.linalg.svd(core, compute_uv=False).sum()


def cmfrec_to_reach(objective, seen, penalty, rank, repeats=1):
    """cmfrec's time and sweeps to an objective, told the rank; or its longest time, and None."""
    import scipy.sparse
    from cmfrec import CMF

    matrix = scipy.sparse.coo_matrix((seen.values, (seen.rows, seen.cols)), seen.shape)
    plain = dict.fromkeys(
        ["user_bias", "item_bias", "center", "finalize_chol", "precompute_for_predictions"], False
    )
    for sweeps in (2, 3, 4, 6, 8, 10, 12, 15, 17, 20, 23, 26, 30, 40, 60, 100):
        peer = CMF(k=rank + 5, lambda_=len(seen) * penalty / 2, niter=sweeps, verbose=False, **plain)
        seconds, _ = timed(lambda peer=peer: peer.fit(matrix), repeats)
        if squared_objective(seen, peer.A_, peer.B_, penalty) <= objective:
            return seconds, sweeps
    return seconds, None


def log_of(folder, name):
    """All the lines of MovieLens "100k" or "1m", or of a log in `ratings/`, with ids numbered from 0."""
    if name == "100k":
        table = np.loadtxt(folder / "ml-100k/u.data")
    else:
        path = "ml-1m/ratings.csv.gz" if name == "1m" else f"ratings/{name}.csv.gz"
        table = np.loadtxt(folder / path, delimiter=",", skiprows=1)
    rows, cols = (np.unique(ids, return_inverse=True)[1] for ids in table.T[:2])
    return sr.Observations(rows, cols, table[:, 2])
