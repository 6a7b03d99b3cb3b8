"""`fit(method="convex")` on MovieLens: its test error, and the cost of its search beside one fit."""

import argparse
import time
from pathlib import Path

import numpy as np

import steadyrank as sr
from steadyrank.automatic.convex.validation import count_weights, work


def split(folder, name, seed):
    if name == "100K":
        table, shape, size = np.loadtxt(folder / "ml-100k/u.data"), (943, 1682), 80_000
    else:
        table, shape, size = (
            np.loadtxt(folder / "ml-1m/ratings.csv.gz", delimiter=",", skiprows=1),
            (6040, 3952),
            900_188,
        )
    table = np.random.default_rng(seed).permutation(table[:, :3]) - [1, 1, 0]
    return [sr.Observations(*part.T, shape) for part in np.split(table, [size])]


def timed(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def measure(train, test):
    seconds, model = timed(lambda: sr.fit(train, method="convex", progress=False))
    error, search = np.sqrt(np.mean((model.predict(test.rows, test.cols) - test.values) ** 2)), model.search
    low, high = model.interval(test.rows, test.cols, 0.9)
    covered = np.mean((low <= test.values) & (test.values <= high))
    estimate, weights = model.estimate, count_weights(train)
    offsets = estimate.col_offsets[train.cols] + estimate.col_units[0] * estimate.row_offsets[train.rows]
    residuals = sr.Observations(train.rows, train.cols, train.values - offsets, train.shape)
    loss = sr.Huber(search.kappa)
    once, solution = timed(
        lambda: sr.solve(residuals, loss, search.penalty, norm_weights=weights, progress=False)
    )
    return (
        f"{error:.4f} | {covered:.1%} | {model.rank} | {search.kappa:.2f} | {search.gap:.1e} | "
        f"{search.work / work(solution):.1f} | {seconds:.1f} | {seconds / once:.1f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sets", nargs="+", choices=["100K", "1M"], default=["100K", "1M"])
    arguments = parser.parse_args()
    sr.fit(np.random.default_rng(0).standard_normal((50, 20)), method="convex")  # compiles the kernels
    print("| Data | RMSE | 90% cover | Rank | kappa | Gap | Work / one fit | Seconds | Time / one fit |")
    print("|---" * 9 + "|")
    for name in arguments.sets:
        print(f"| MovieLens {name} | {measure(*split(arguments.data, name, arguments.seed))} |", flush=True)


if __name__ == "__main__":
    main()
