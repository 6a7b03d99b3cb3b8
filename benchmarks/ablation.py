"""What each setting of the automatic model is worth: the fit's figures with one setting changed at a time."""

import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from automatic import real_tables, rms
from common import header, line, movielens, run

import steadyrank as sr
from steadyrank.factor.settings import SETTINGS

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from trades import TRADES

CHANGES = [
    ("widest_unit", 1.0),
    ("soft_weight", 0.02),
    ("residual_clip", 1e9),
    ("fastest_cooling", 1e9),
    ("outlier_handicap", 0.0),
    ("tail_margin", 1.0),
    ("state_share", 1.0),
    ("many_ties", 2.0),
    ("many_ties", 0.0),
    ("noise_of_floor", 0.0),
    ("tolerance", 0.0),
    ("tolerant_dof", 10.0),
    ("most_components", 1),
    ("most_components", 8),
    ("mixture_noise", 1.0),
    ("regression_gain", 1e9),
    ("pattern_features", 0),
    ("shape_weight", 0.0),
    ("shape_weight", 1.0),
    ("least_gain", 1e-2),
]
SEEDS = 2


def damaged_fits(clean, spike_share, rng):
    """The fill error and the share flagged without spikes; the fill error and the F1 with them."""
    spread, hidden = np.nanstd(clean, axis=0), (rng.random(clean.shape) < 0.2) & ~np.isnan(clean)
    data = np.where(hidden, np.nan, clean)
    spikes = (rng.random(clean.shape) < spike_share) & ~np.isnan(data)
    plain, spiked = sr.fit(data), sr.fit(data + spikes * rng.uniform(5, 15, clean.shape) * spread)
    errors, found = (
        [rms(((each.impute() - clean) / spread)[hidden]) for each in (plain, spiked)],
        spiked.outliers(),
    )
    f1 = 2 * spikes[found["row"], found["col"]].sum() / (spikes.sum() + len(found))
    return errors[0], len(plain.outliers()) / clean.size, errors[1], f1


def figures(folder, seed, change):
    for name, value in vars_of(replace(DEFAULTS, **change)):
        setattr(SETTINGS, name, value)
    tables = [table for _, table in real_tables(folder) if table.shape[1] < 50]
    start, rng = time.process_time(), np.random.default_rng(seed)
    real = np.array([damaged_fits(table.astype(float), 0.05, rng) for table in tables])
    made = np.array([damaged_fits(trade(rng, 1500).astype(float), 0.01, rng) for trade in TRADES])
    train, test = movielens(folder, "100k", seed)
    return (
        real,
        made,
        rms(sr.fit(train).predict(test.rows, test.cols) - test.values),
        time.process_time() - start,
    )


def vars_of(settings):
    return [(name, getattr(settings, name)) for name in settings.__slots__]


def settings(folder, seed):
    """Errors are geometric means over the tables, relative to the defaults'."""
    os.environ["NUMBA_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    changes = [{}, *({name: value} for name, value in CHANGES)]
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        jobs = [[pool.submit(figures, folder, seed + n, change) for n in range(SEEDS)] for change in changes]
        results = [
            [np.array(part) for part in zip(*(job.result() for job in each), strict=True)] for each in jobs
        ]
    kinds = ["error", "flagged", "error with spikes", "F1"]
    header(
        "Setting", *(f"{data}: {kind}" for data in ("Real", "Trades") for kind in kinds), "MovieLens", "Time"
    )
    for change, found in zip(changes, results, strict=True):
        cells = []
        for own, usual in zip(found[:2], results[0][:2], strict=True):
            ratios = np.exp(np.log(own[..., ::2] / usual[..., ::2]).mean(axis=(0, 1)))
            cells += [
                f"{ratios[0]:.3f}",
                f"{own[..., 1].mean():.2%}",
                f"{ratios[1]:.3f}",
                f"{own[..., 3].mean():.3f}",
            ]
        name = ", ".join(f"`{name}={value:g}`" for name, value in change.items()) or "The defaults"
        line(name, *cells, f"{found[2].mean():.4f}", f"{found[3].sum() / results[0][3].sum():.2f}")


DEFAULTS = replace(SETTINGS)

if __name__ == "__main__":
    run(__doc__, settings)
