"""Awkward shapes and spectra, at three sizes, beside the best peer for each call."""

import warnings

import numpy as np
from common import cmfrec_to_reach, header, line, run, timed

import steadyrank as sr
from steadyrank.backends.cpu.entries import entries


def completion_problem(rng, shape, share, rank=5, skew=0.0, condition=1.0, shrinkage=1.0):
    """Triples with noise of 0.3, and `shrinkage` times the penalty that just removes that noise."""
    left = rng.standard_normal((shape[0], rank)) * np.geomspace(1, 1 / condition, rank)
    right = rng.standard_normal((shape[1], rank)) / np.sqrt(rank)
    odds = [(np.arange(side) + 10.0) ** -skew for side in shape]
    draws = int(-np.log1p(-share) * shape[0] * shape[1])
    rows, cols = (rng.choice(len(side), draws, p=side / side.sum()) for side in odds)
    rows, cols = np.divmod(np.unique(rows * shape[1] + cols), shape[1])
    values = entries(left, right, rows, cols) + 0.3 * rng.standard_normal(len(rows))
    noise = 0.3 * sum(np.sqrt(np.quantile(np.bincount(side), 0.99)) for side in (rows, cols))
    return sr.Observations(rows, cols, values, shape), shrinkage * 2 * noise / len(rows)


def completion(folder, seed):
    header(
        "`solve`, squared loss",
        "observations",
        "rank",
        "s",
        "cmfrec, s",
        "speed-up",
        "Huber, s",
        "absolute, s",
    )
    for name, shape, share, options in (
        ("50 x 30, half observed", (50, 30), 0.5, {"rank": 2}),
        ("1000 x 800, 10%", (1000, 800), 0.1, {}),
        ("tall: 100,000 x 100, 20%", (100_000, 100), 0.2, {}),
        ("wide: 100 x 100,000, 20%", (100, 100_000), 0.2, {}),
        ("40,000 x 40,000, 0.1%", (40_000, 40_000), 0.001, {"rank": 3}),
        ("2000 x 1000, 90%", (2000, 1000), 0.9, {}),
        ("10,000 x 5000, heavy-tailed counts", (10_000, 5000), 0.02, {"skew": 0.8}),
        ("4000 x 3000, condition 1000", (4000, 3000), 0.05, {"rank": 20, "condition": 1000.0}),
        ("2000 x 2000, 25%, rank 300", (2000, 2000), 0.25, {"rank": 300, "shrinkage": 2.0}),
        ("1000 x 800, 10%, tiny penalty", (1000, 800), 0.1, {"shrinkage": 0.01}),
    ):
        seen, penalty = completion_problem(np.random.default_rng(seed), shape, share, **options)
        ours, solution = timed(lambda: sr.solve(seen, sr.Squared(), penalty), 2)
        huber, _ = timed(lambda: sr.solve(seen, sr.Huber(0.5), penalty))
        absolute, _ = timed(lambda: sr.solve(seen, sr.Absolute(), penalty / 0.6))
        theirs, sweeps = cmfrec_to_reach(solution.objective * (1 + 1e-4), seen, penalty, solution.rank)
        bound = "over " * (sweeps is None)
        line(
            name,
            f"{len(seen):,}",
            solution.rank,
            ours,
            f"{bound}{theirs:.3g}",
            theirs / ours,
            huber,
            absolute,
        )


def decomposition(folder, seed):
    from pyrpca import rpca_pcp_ialm

    header("`pcp`, 5% errors", "rank", "s", "pyrpca, s", "speed-up")
    rng = np.random.default_rng(seed)
    for name, shape, rank, condition, noise in (
        ("50 x 30", (50, 30), 2, 1, 0),
        ("400 x 300, noisy", (400, 300), 8, 1, 0.1),
        ("tall: 50,000 x 100", (50_000, 100), 3, 1, 0),
        ("wide: 100 x 50,000", (100, 50_000), 3, 1, 0),
        ("tall and noisy: 20,000 x 30", (20_000, 30), 3, 1, 0.1),
        ("800 x 800, condition 1000", (800, 800), 20, 1000, 0),
        ("1500 x 1500, rank 300", (1500, 1500), 300, 1, 0),
    ):
        left = rng.standard_normal((shape[0], rank)) * np.geomspace(1, 1 / condition, rank)
        data = left @ rng.standard_normal((rank, shape[1])) / np.sqrt(rank) + noise * rng.standard_normal(
            shape
        )
        data += (rng.random(shape) < 0.05) * rng.uniform(-20, 20, shape)
        ours, solution = timed(lambda: sr.pcp(data), 2)
        theirs, _ = timed(
            lambda: rpca_pcp_ialm(data, max(shape) ** -0.5, verbose=False), 1 + (data.size < 1e5)
        )
        line(name, solution.rank, ours, theirs, theirs / ours)


def imputation(folder, seed):
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer, KNNImputer

    header(
        "`fit(data).impute()`, 20% hidden",
        "s",
        "error",
        "KNNImputer, s",
        "error",
        "IterativeImputer, s",
        "error",
    )
    sr.fit(np.random.default_rng(0).standard_normal((50, 20))).impute()  # compiles the kernels
    for shape in ((50, 30), (2000, 40), (20_000, 20), (60, 3000)):
        planted = sr.datasets.make_low_rank_plus_sparse(
            shape, rank=4, corrupted=0, noise=0.2, observed=0.8, seed=seed
        )
        data, hidden, cells = planted.data, np.isnan(planted.data), []
        imputers = [lambda data: sr.fit(data).impute(), KNNImputer().fit_transform]
        for impute in imputers + [IterativeImputer().fit_transform] * (shape[1] < 1000):
            with warnings.catch_warnings(action="ignore"):
                seconds, filled = timed(lambda: impute(data))
            cells += [seconds, float(np.sqrt(np.mean((filled - planted.low_rank)[hidden] ** 2)))]
        line(f"{shape[0]:,} x {shape[1]:,}", *cells, *["not run", ""] * (len(cells) < 6))


if __name__ == "__main__":
    warnings.simplefilter("error", sr.ConvergenceWarning)
    run(__doc__, completion, decomposition, imputation)
