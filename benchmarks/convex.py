"""`fit(method="convex")` on MovieLens: its test error, and the cost of its search beside one fit."""

import numpy as np
from common import coverage, header, line, movielens, run, timed

import steadyrank as sr
from steadyrank.convex.tuning.validation import count_weights


def search(folder, seed):
    sr.fit(np.random.default_rng(0).standard_normal((50, 20)), method="convex")  # compiles the kernels
    header("MovieLens", "RMSE", "90% intervals cover", "rank", "s", "time over one cold fit")
    for name in ("100k", "1m"):
        train, test = movielens(folder, name, seed)
        seconds, model = timed(lambda: sr.fit(train, method="convex"))
        estimate, loss, weights = model.posterior, sr.Huber(model.search.kappa), count_weights(train)
        offsets = estimate.levels[train.cols] + estimate.col_units[0] * estimate.row_offsets[train.rows]
        residuals = sr.Observations(train.rows, train.cols, train.values - offsets, train.shape)
        once, _ = timed(lambda: sr.solve(residuals, loss, model.search.penalty, norm_weights=weights))
        error = np.sqrt(np.mean((model.predict(test.rows, test.cols) - test.values) ** 2))
        line(
            name,
            f"{error:.4f}",
            coverage(model, test.rows, test.cols, test.values),
            model.rank,
            seconds,
            seconds / once,
        )


if __name__ == "__main__":
    run(__doc__, search)
