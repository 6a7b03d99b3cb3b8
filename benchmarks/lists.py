"""Top-10 lists against EASE and implicit's ALS: their quality, their cost at each size, and updates."""

import resource
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import polars as pl
from common import header, line, log_of, run, timed
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

import steadyrank as sr

GAINS = 1 / np.log2(np.arange(2, 12))
LIKED_FROM = {"100k": 4, "1m": 4, "filmtrust": 3.5, "lastfm": 0}
ALS = {
    "defaults": {},
    "64 factors, ridge 30": {"factors": 64, "regularization": 30},
    "32 factors": {"factors": 32},
}


def pattern(seen):
    return (csr_matrix((np.ones(len(seen)), (seen.rows, seen.cols)), seen.shape) > 0).astype(np.float32)


def split(log, liked_from, seed):
    """Four fifths of the cells to fit, and the NDCG@10 of lists for the liked ones among the rest."""
    cells = np.unique(log.rows.astype(np.int64) * log.shape[1] + log.cols, return_inverse=True)[1]
    hidden = (np.random.default_rng(seed).random(cells.max() + 1) < 0.2)[cells]
    train, wanted = log.take(~hidden), pattern(log.take(hidden & (log.values >= liked_from)))
    users = np.flatnonzero(wanted.getnnz(axis=1) * np.bincount(train.rows, minlength=log.shape[0]))
    ideal = np.cumsum(GAINS)[wanted.getnnz(axis=1)[users].clip(max=10) - 1]

    def ndcg(lists):
        return float(np.mean(wanted[users[:, None], lists[users]].toarray() @ GAINS / ideal))

    return train, ndcg


def ours(train, kind):
    return sr.fit(train, kind=kind, progress=False).recommend()["col"].reshape(-1, 10)


def top_unseen(scores, train):
    scores[train.rows, train.cols] = -np.inf
    return np.argsort(-scores, axis=1)[:, :10]


def ease(liked, penalty):
    """Steck's EASE, through the rows' Gram matrix."""
    dense = liked.toarray()
    solved = np.linalg.solve(dense @ dense.T + penalty * np.eye(len(dense), dtype=np.float32), dense)
    return dense - penalty * solved / (1 - (dense * solved).sum(axis=0))


def als(chosen, options):
    from implicit.als import AlternatingLeastSquares

    with threadpool_limits(1, "blas"):  # as it advises
        peer = AlternatingLeastSquares(random_state=0, **options)
        peer.fit(chosen, show_progress=False)
        return peer.recommend(np.arange(chosen.shape[0]), chosen, 10)[0]


def accuracy(folder, seed):
    header("Data", "`recommend`", '`by="rating"`', "EASE", "implicit ALS", "Popularity")
    for name, liked_from in LIKED_FROM.items():
        train, ndcg = split(log_of(folder, name), liked_from, seed)
        chosen, liked = pattern(train), pattern(train.take(train.values >= liked_from))
        model = sr.fit(train, kind="ratings" if liked_from else "choices", progress=False)
        orders = ("choice", "rating") if liked_from else ("choice",)
        figures = [ndcg(model.recommend(by=by)["col"].reshape(-1, 10)) for by in orders] + [""] * (
            not liked_from
        )
        figures.append(max(ndcg(top_unseen(ease(liked, penalty), train)) for penalty in (100, 300, 1000)))
        figures.append(max(ndcg(als(chosen, options)) for options in ALS.values()))
        line(name, *figures, ndcg(top_unseen(np.tile(liked.sum(axis=0).A1, (train.shape[0], 1)), train)))


def planted(n, seed):
    log = sr.datasets.make_choices(n // 50, min(n // 100, 100_000), n, seed=seed)
    return sr.Observations(log["user"], log["item"], np.ones(n, np.float32))


def speed(folder, seed):
    """Both get the same choices without marks, fit them, and list ten for every user."""
    ours(planted(100_000, seed), "choices")
    header("Data", "Ours, s", "NDCG@10", "implicit ALS", "s", "NDCG@10", "Speed-up")
    for name in "MovieLens 1M", "10 million planted":
        log = log_of(folder, "1m") if name == "MovieLens 1M" else planted(10_000_000, seed)
        train, ndcg = split(log, 0, seed)
        chosen = pattern(train)
        cells = chosen.tocoo()
        seconds, lists = timed(lambda: ours(cells, "choices"), 3 if len(log) < 2e6 else 1)
        for setting, options in ALS.items():
            theirs, found = timed(lambda: als(chosen, options))
            line(name, seconds, ndcg(lists), setting, theirs, ndcg(found), theirs / seconds)


def one_size(n, seed):
    ours(planted(100_000, seed), "choices")
    log = sr.datasets.make_choices(n // 50, min(n // 100, 100_000), n, seed=seed)
    fitting, model = timed(lambda: sr.fit(log, progress=False))
    listing, _ = timed(model.recommend)
    single = np.median([timed(lambda: model.recommend(user))[0] for user in model.rows[:500]])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    more = log.sample(fraction=0.01, seed=seed)
    updating, _ = timed(lambda: model.update(more))
    line(f"{n:,}", f"{model.shape[1]:,}", fitting, listing, 1000 * float(single), updating, peak)


def growth(folder, seed):
    """Each size runs in a process of its own, for its peak memory."""
    header("Choices", "Items", "`fit`, s", "All lists, s", "One list, ms", "`update` by 1%, s", "Peak, GB")
    for n in 1_000_000, 10_000_000, 100_000_000:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(one_size, n, seed).result()


def updates(folder, seed):
    """About 1% of MovieLens 1M arrives late, with all the lines of one user and one film in 400."""
    seen = log_of(folder, "1m")
    log = pl.DataFrame({"user": seen.rows, "film": seen.cols, "stars": seen.values})
    log = log.sample(fraction=1, shuffle=True, seed=seed)
    test, log, fresh = log[:100_000], log[100_000:], (pl.col("user") % 400 == 0) | (pl.col("film") % 400 == 0)
    late = (pl.int_range(pl.len()) < 4000) | fresh
    old, new = sr.fit(log.remove(late), long=True, progress=False), log.filter(late)
    calls = {"`update`": lambda: old.update(new), "Refit": lambda: sr.fit(log, long=True, progress=False)}
    header("", "s", "RMSE", "RMSE for new users and films")
    for name, call in calls.items():
        seconds, model = timed(call, 2)
        errors = (
            model.predictions(part["user"], part["film"])["prediction"] - part["stars"]
            for part in (test, test.filter(fresh))
        )
        line(name, seconds, *(f"{each.pow(2).mean() ** 0.5:.4f}" for each in errors))


if __name__ == "__main__":
    run(__doc__, accuracy, speed, growth, updates)
