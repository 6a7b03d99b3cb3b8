"""One and two one-thread workers against the local solver, and a model of 10 billion observations on 100.

    python benchmarks/cluster.py [--millions 20]

Cluster times run from a Parquet folder to the joined factors, so they include reading and sharing out.
The local time starts from arrays in memory.
"""

import argparse
import logging
from math import floor, log2
from pathlib import Path
from tempfile import TemporaryDirectory

import dask.dataframe as dd
import polars as pl
from common import timed
from distributed import Client, LocalCluster
from scale import KAPPA, SHAPE, Planted, penalty_for

import steadyrank as sr

LOSS = sr.Huber(KAPPA)
OBSERVATIONS, WORKERS, BYTES_A_SECOND, LATENCY = 1e10, 100, 1.25e9, 1e-4


def write(problem, folder):
    folder.mkdir()
    for index, piece in enumerate(problem.pieces()):
        pl.DataFrame(dict(zip(("row", "col", "value"), piece, strict=True))).write_parquet(
            folder / f"{index}.parquet"
        )
    return folder


def run(data, penalty):
    return timed(lambda: sr.solve(data, LOSS, penalty, solver="factored"))[::-1]


def model(solution, count):
    """Scale the two-worker run: compute with a worker's observations, and bytes with the columns."""
    traffic, seconds = solution.traffic[0], solution.history[-1].seconds
    busy = max(seconds - each.seconds for each in solution.traffic)
    compute = busy * (OBSERVATIONS / WORKERS) / (count / len(solution.traffic))
    summed = traffic.bytes_summed * SHAPE[1] / solution.shape[1]
    # Each level of the tree takes in two children's sums on the way up, and sends to both on the way down.
    levels = floor(log2(WORKERS))
    network = 4 * levels * summed / BYTES_A_SECOND + 2 * levels * traffic.exchanges * LATENCY
    print(
        f"\nA model, not a measurement: {OBSERVATIONS:,.0f} observations, {SHAPE[1]:,} columns, {WORKERS} ",
        end="",
    )
    print("one-thread workers, at 10 Gbit/s and 0.1 ms a hop, with the same rank and iterations.\n")
    print("| Compute, s | Summed, MB | Network, s | Total, s | Share in compute |\n" + "|---" * 5 + "|")
    total = compute + network
    print(f"| {compute:.0f} | {summed / 1e6:,.0f} | {network:.0f} | {total:.0f} | {compute / total:.0%} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", help="unused: the problem is generated")
    parser.add_argument("--millions", type=float, default=20, help="of observations")
    problem, small = Planted(parser.parse_args().millions * 1e6), Planted(200_000)
    seen, warm_up = problem.observations(), small.observations()
    penalty = penalty_for(seen)
    run(warm_up, penalty_for(warm_up))
    results = {"local, all cores": run(seen, penalty)}
    del seen
    with TemporaryDirectory() as folder:
        files, few = write(problem, Path(folder, "all")), write(small, Path(folder, "few"))
        settings = {
            "host": "127.0.0.1",
            "dashboard_address": None,
            "memory_limit": None,
            "threads_per_worker": 1,
        }
        for count in (1, 2):
            with (
                LocalCluster(n_workers=count, silence_logs=logging.ERROR, **settings) as cluster,
                Client(cluster),
            ):
                run(dd.read_parquet(few), penalty_for(warm_up))
                results[f"{count} of one thread"] = run(dd.read_parquet(files), penalty)
    print("| Workers | Seconds | Solver alone | Iterations | Rank | Objective | Sums | MB summed | Wait, s |")
    print("|---" * 9 + "|")
    for name, (solution, seconds) in results.items():
        cells = [
            name,
            f"{seconds:.1f}",
            f"{solution.history[-1].seconds:.1f}",
            solution.n_iter,
            solution.rank,
        ]
        cells += [f"{solution.objective:.6f}", "", "", ""]
        if traffic := solution.traffic:
            waiting = max(each.seconds for each in traffic)
            cells[-3:] = traffic[0].exchanges, f"{traffic[0].bytes_summed / 1e6:.0f}", f"{waiting:.1f}"
        print("|", " | ".join(map(str, cells)), "|")
    (_, local), (_, one), (solution, two) = results.values()
    print(f"\nTwo workers are {one / two:.2f}x as fast as one, and take {two / local:.2f}x the local time.")
    model(solution, problem.count)


if __name__ == "__main__":
    main()
