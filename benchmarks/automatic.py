"""`fit` with no settings: ratings against myFM, tables against scikit-learn, and the paper's simulation."""

import warnings

import numpy as np
import pandas as pd
import scipy.sparse as sp
from common import coverage, header, line, movielens, run, timed
from scipy.io import loadmat
from sklearn import datasets
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

import steadyrank as sr

MYFM_RANKS = {"100k": 10, "1m": 32}


def rms(errors):
    return np.sqrt(np.mean(errors**2))


def one_hot(part):
    sides = zip(part.shape, (part.rows, part.cols), strict=True)
    return sp.hstack([sp.eye(size, format="csr")[ids] for size, ids in sides], format="csr")


def ratings(folder, seed):
    import myfm

    header("Data", "RMSE", "90% intervals cover", "Rank", "Seconds", "myFM RMSE", "myFM seconds")
    for name, rank in MYFM_RANKS.items():
        train, test = movielens(folder, name, seed)
        sr.fit(train.take(np.arange(20_000)))  # compiles the kernels
        ours, model = timed(lambda: sr.fit(train))
        peer = myfm.MyFMRegressor(rank=rank, random_seed=0)
        theirs, _ = timed(
            lambda: peer.fit(one_hot(train), train.values, n_iter=200, group_shapes=list(train.shape))
        )
        predictions = model.predict(test.rows, test.cols), peer.predict(one_hot(test))
        error, peer_error = (f"{rms(np.clip(found, 1, 5) - test.values):.4f}" for found in predictions)
        covered = coverage(model, test.rows, test.cols, test.values)
        line(name, error, covered, model.rank, f"{ours:.2f}", peer_error, f"{theirs:.1f}")


def real_tables(folder):
    for name in ("mice-protein", "beijing-pm25", "queens-pm25"):
        yield name, pd.read_csv(folder / f"tables/{name}.csv").select_dtypes("number").to_numpy()[:8760]
    air = pd.read_csv(folder / "messy/AirQualityUCI.excel-mac.csv", na_values=-200)
    yield "air quality", air.select_dtypes("number").dropna(how="all").dropna(axis=1, how="all").to_numpy()
    yield "musk", loadmat(folder / "tables/musk.mat")["X"].astype(float)
    for name in ("wine", "breast_cancer", "diabetes", "digits"):
        data = getattr(datasets, f"load_{name}")().data
        yield name, data[:, data.std(axis=0) > 0]


def table_line(name, clean, rng):
    """Hide 20% of the cells. Errors are in column deviations; spikes are 5 to 15 of those, on 5% of cells."""
    deviations = np.nanstd(clean, axis=0)
    hidden = (rng.random(clean.shape) < 0.2) & ~np.isnan(clean)
    data = np.where(hidden, np.nan, clean)
    sizes = rng.choice([-1, 1], clean.shape) * rng.uniform(5, 15, clean.shape) * deviations
    spiked = data + (rng.random(clean.shape) < 0.05) * sizes

    def error(filled):
        return f"{rms(((filled - clean) / deviations)[hidden]):.3f}"

    centres = np.nanmedian(data, axis=0)
    scales = 1.4826 * np.nanmedian(np.abs(data - centres), axis=0)
    scales = np.where(scales > 0, scales, deviations)
    cells = []
    for peer in (KNNImputer(), IterativeImputer(random_state=0)):
        with warnings.catch_warnings(action="ignore"):
            seconds, filled = timed(lambda: peer.fit_transform((data - centres) / scales))
        cells += [error(filled * scales + centres), f"{seconds:.1f}"]
    seconds, model = timed(lambda: sr.fit(data))
    covered = coverage(model, *np.nonzero(hidden), clean[hidden])
    line(name, error(model.impute()), f"{seconds:.1f}", error(sr.fit(spiked).impute()), covered, *cells)


def tables(folder, seed):
    ours = "Error", "Seconds", "Error with spikes", "90% intervals cover"
    header("Table", *ours, "KNNImputer", "Seconds", "IterativeImputer", "Seconds")
    for name, clean in real_tables(folder):
        table_line(name, clean, np.random.default_rng(seed))


def simulation(folder, seed):
    """80 x 80 at rank 2, with cells drawn with replacement. The paper's curves are multiples of its rate."""
    header("Noise", "Observations", "Mean squared error over the paper's curve")
    rng = np.random.default_rng(seed)
    for noise, multiple in (("t3", 1.68), ("Gaussian", 1.1)):
        for count in (4000, 6400):
            errors = []
            for _ in range(10):
                truth = rng.standard_normal((80, 2)) @ rng.standard_normal((2, 80))
                truth *= min(1, 10 / np.abs(truth).max())
                rows, cols = rng.integers(80, size=(2, count))
                draws = rng.standard_t(3, count) if noise == "t3" else rng.standard_normal(count)
                model = sr.fit(sr.Observations(rows, cols, truth[rows, cols] + draws, truth.shape))
                errors.append(np.mean((model.low_rank() - truth) ** 2))
            line(noise, count, f"{np.mean(errors) / (multiple * 160 * np.log(160) / count):.2f}")


if __name__ == "__main__":
    sr.fit(np.random.default_rng(0).standard_normal((50, 20)))  # compiles the kernels
    run(__doc__, ratings, tables, simulation)
