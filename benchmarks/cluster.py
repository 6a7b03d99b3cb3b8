"""One and two one-thread workers against the local solver, and a model of 10 billion observations on 100.

Cluster times run from a Parquet folder to the joined factors, so they include reading and sharing out.
The local time starts from arrays in memory.
"""

import logging
from math import floor, log2
from pathlib import Path
from tempfile import TemporaryDirectory

import dask.dataframe as dd
import polars as pl
from common import header, line, run, timed
from distributed import Client, LocalCluster
from scale import KAPPA, SHAPE, Planted, penalty_for

import steadyrank as sr

LOSS, MEASURED_OBSERVATIONS = sr.Huber(KAPPA), 20_000_000
OBSERVATIONS, WORKERS, BYTES_A_SECOND, LATENCY = 1e10, 100, 1.25e9, 1e-4


def write(problem, folder):
    folder.mkdir()
    for index, piece in enumerate(problem.pieces()):
        pl.DataFrame(dict(zip(("row", "col", "value"), piece, strict=True))).write_parquet(
            folder / f"{index}.parquet"
        )
    return folder


def solved(data, penalty):
    return timed(lambda: sr.solve(data, LOSS, penalty, solver="factored"))[::-1]


def print_model(solution, count):
    """Scale the two-worker run: compute with a worker's observations, and bytes with the columns."""
    traffic, seconds = solution.traffic[0], solution.history[-1].seconds
    busy = max(seconds - each.seconds for each in solution.traffic)
    compute = busy * (OBSERVATIONS / WORKERS) / (count / len(solution.traffic))
    summed = traffic.bytes_summed * SHAPE[1] / solution.shape[1]
    # Each level of the tree takes in two children's sums on the way up, and sends to both on the way down.
    levels = floor(log2(WORKERS))
    network = 4 * levels * summed / BYTES_A_SECOND + 2 * levels * traffic.exchanges * LATENCY
    total = compute + network
    print(
        f"\nA model, not a measurement: {OBSERVATIONS:,.0f} observations, {SHAPE[1]:,} columns, {WORKERS} "
        "one-thread workers, at 10 Gbit/s and 0.1 ms a hop, with the same rank and iterations."
    )
    header("Compute, s", "Summed, MB", "Network, s", "Total, s", "Share in compute")
    line(f"{compute:.0f}", f"{summed / 1e6:,.0f}", f"{network:.0f}", f"{total:.0f}", f"{compute / total:.0%}")


def local_cluster(count):
    return LocalCluster(
        n_workers=count,
        threads_per_worker=1,
        memory_limit=None,
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=logging.ERROR,
    )


def print_runs(results):
    header(
        "Workers",
        "Seconds",
        "Solver alone",
        "Iterations",
        "Rank",
        "Objective",
        "Sums",
        "MB summed",
        "Wait, s",
    )
    for name, (solution, seconds) in results.items():
        times, network = (f"{seconds:.1f}", f"{solution.history[-1].seconds:.1f}"), ("", "", "")
        if traffic := solution.traffic:
            waiting = max(each.seconds for each in traffic)
            network = traffic[0].exchanges, f"{traffic[0].bytes_summed / 1e6:.0f}", f"{waiting:.1f}"
        line(name, *times, solution.n_iter, solution.rank, f"{solution.objective:.6f}", *network)


def workers(folder, seed):
    problem, small = Planted(MEASURED_OBSERVATIONS, seed), Planted(200_000)
    seen, warm_up = problem.observations(), small.observations()
    penalty = penalty_for(seen)
    solved(warm_up, penalty_for(warm_up))
    results = {"local, all cores": solved(seen, penalty)}
    del seen
    with TemporaryDirectory() as scratch:
        files, few = write(problem, Path(scratch, "all")), write(small, Path(scratch, "few"))
        for count in (1, 2):
            with local_cluster(count) as cluster, Client(cluster):
                solved(dd.read_parquet(few), penalty_for(warm_up))
                results[f"{count} of one thread"] = solved(dd.read_parquet(files), penalty)
    print_runs(results)
    (_, local), (_, one), (solution, two) = results.values()
    print(f"\nTwo workers are {one / two:.2f}x as fast as one, and take {two / local:.2f}x the local time.")
    print_model(solution, problem.count)


if __name__ == "__main__":
    run(__doc__, workers)
