"""`solve` beside cmfrec, R softImpute and CVXPY. softImpute needs `Rscript` on the PATH."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import cmfrec_to_reach, header, line, movielens, run, timed

import steadyrank as sr

SHRINKAGE = {"100k": 15.0, "1m": 35.0}
EXCESS = 1e-4  # peers stop this far above the optimum; our default answer is closer


def problems(folder, seed):
    """Centred ratings, the penalty, and the objective that a peer must reach."""
    for name, shrinkage in SHRINKAGE.items():
        train, _ = movielens(folder, name, seed)
        seen = sr.Observations(train.rows, train.cols, train.values - train.values.mean(), train.shape)
        penalty = 2 * shrinkage / len(seen)
        best = sr.solve(seen, sr.Squared(), penalty, tol=1e-5)
        seconds, ours = timed(lambda: sr.solve(seen, sr.Squared(), penalty), 5)
        assert ours.objective <= best.objective * (1 + EXCESS)
        yield name, seen, penalty, best, seconds


def cmfrec(folder, seed):
    header(
        "MovieLens", "rank", "squared, s", "cmfrec, s", "speed-up", "Huber / squared", "absolute / squared"
    )
    for name, seen, penalty, best, ours in problems(folder, seed):
        huber, _ = timed(lambda: sr.solve(seen, sr.Huber(1.345), penalty), 5)
        absolute, _ = timed(lambda: sr.solve(seen, sr.Absolute(), 0.55 * penalty), 3)
        theirs, _ = cmfrec_to_reach(best.objective * (1 + EXCESS), seen, penalty, best.rank, 2)
        line(name, best.rank, ours, theirs, theirs / ours, huber / ours, absolute / ours)


def soft_impute(folder, seed):
    header("MovieLens", "squared, s", "softImpute, s", "its threshold", "speed-up")
    for name, seen, penalty, best, ours in problems(folder, seed):
        with tempfile.NamedTemporaryFile() as file:
            np.array([seen.rows + 1, seen.cols + 1, seen.values], float).tofile(file.name)
            settings = (*seen.shape, len(seen) * penalty / 2, best.rank + 5, best.objective * (1 + EXCESS))
            script = Path(__file__).with_name("soft_impute.R")
            printed = subprocess.check_output(["Rscript", script, file.name, *map(str, settings)])
        theirs, threshold, reached = map(float, printed.split())
        line(name, ours, theirs if reached else f"over {theirs:.3g}", threshold, theirs / ours)


def box(folder, seed):
    header("raw MovieLens 100K", "s", "largest entry", "rank")
    train, _ = movielens(folder, "100k", seed, 75_000)
    penalty = np.sqrt(np.log(sum(train.shape)) / (len(train) * train.shape[1]))
    for bounds in (None, (-5, 5), (1, 5)):
        seconds, solution = timed(lambda: sr.solve(train, sr.Huber(2.0), penalty, bounds=bounds), 2)
        line(f"bounds={bounds}", seconds, float(solution.low_rank().max()), solution.rank)


def cvxpy(folder, seed):
    import cvxpy as cp

    header("80 x 80, 4,000 observations", "s", "CVXPY (SCS), s", "speed-up", "objective over CVXPY's")
    seen = sr.datasets.make_sampled((80, 80), 4000, noise="t3", seed=seed).data
    penalty = np.sqrt(np.log(160) / (4000 * 80))
    for name, loss, rho in (
        ("Huber", sr.Huber(1.345), lambda x: cp.huber(x, 1.345)),
        ("absolute", sr.Absolute(), cp.abs),
    ):
        ours, solution = timed(lambda: sr.solve(seen, loss, penalty, bounds=(-10, 10)), 10)
        B = cp.Variable(seen.shape)
        objective = cp.mean(rho(seen.values - B[seen.rows, seen.cols])) + penalty * cp.normNuc(B)
        theirs, value = timed(lambda: cp.Problem(cp.Minimize(objective), [cp.abs(B) <= 10]).solve(cp.SCS))
        line(name, ours, theirs, theirs / ours, f"{solution.objective / value - 1:.0e}")


def start_up(folder, seed):
    header("a new process that imports, then solves a small problem", "s")
    code = "import steadyrank as sr; sr.solve(sr.datasets.make_sampled().data, sr.Huber(1), 1e-3)"
    with tempfile.TemporaryDirectory() as cache:
        for name in ("first (compiles)", "second"):
            command = ["env", f"NUMBA_CACHE_DIR={cache}", sys.executable, "-c", code]
            line(name, timed(lambda: subprocess.check_call(command))[0])


if __name__ == "__main__":
    run(__doc__, cmfrec, soft_impute, box, cvxpy, start_up)
