"""`fit` with time: its cost beside the plain fit and statsmodels, and how that grows."""

import multiprocessing
import resource
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from common import header, line, run, timed
from scipy.signal import lfilter

import steadyrank as sr

FACTORS = 4


def sensors(steps, width, seed):
    """Slow factors and a daily cycle, with a tenth of the cells hidden. Returns the data and their values."""
    rng = np.random.default_rng(seed)
    factors = lfilter([0.2], [1, -0.98], rng.standard_normal((steps, FACTORS)), axis=0)
    factors[:, 0] += np.sin(np.arange(steps) * np.pi / 12)
    data = factors.astype(np.float32) @ rng.standard_normal((FACTORS, width), np.float32)
    for column in data.T:
        column += lfilter([0.1], [1, -0.9], rng.standard_normal(steps)) + rng.normal(0, 0.1, steps)
    hidden = rng.random(data.shape, np.float32) < 0.1
    truth, data[hidden] = data[hidden], np.nan
    return data, truth


def error(filled, data, truth):
    return float(np.sqrt(np.mean((filled[np.isnan(data)] - truth) ** 2)))


def measured(steps, time, seed):
    sr.fit(sensors(2000, 50, seed)[0], time=time)
    data, truth = sensors(steps, 50, seed)
    seconds, filled = timed(lambda: sr.fit(data, time=time).impute())
    return seconds, error(filled, data, truth), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def growth(folder, seed):
    header("Steps of 50 sensors", "With time, s", "Error", "Peak GB", "Plain, s", "Error", "Peak GB")
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as fresh:
        for steps in 10_000, 100_000, 1_000_000:
            runs = [fresh.submit(measured, steps, time, seed).result() for time in (True, False)]
            line(f"{steps:,}", *runs[0], *runs[1])


def peer(folder, seed):
    """statsmodels is told the number of factors."""
    from statsmodels.tsa.api import DynamicFactorMQ

    data, truth = sensors(5000, 20, seed)
    header("5,000 steps of 20 sensors", "s", "Error")
    seconds, filled = timed(lambda: sr.fit(data, time=True).impute(), 2)
    line("`fit`", seconds, error(filled, data, truth))
    with warnings.catch_warnings(action="ignore"):
        model = DynamicFactorMQ(pd.DataFrame(data, dtype=float), factors=1, factor_multiplicities=FACTORS)
        seconds, filled = timed(lambda: model.fit(disp=False).predict(information_set="smoothed"))
    line("`DynamicFactorMQ`", seconds, error(filled.to_numpy(), data, truth))


if __name__ == "__main__":
    run(__doc__, growth, peer)
