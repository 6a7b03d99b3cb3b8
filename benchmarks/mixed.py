"""Whole tables: the fills of a mixed table against missForest's, and of non-detects against half the limit.

python benchmarks/mixed.py MIXED.csv CONCENTRATIONS.csv
"""

import sys
import time

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import steadyrank as sr


def miss_forest(gapped, rounds=3):
    """Stekhoven and Buehlmann (2012), with forests of 50 trees."""
    numbers = gapped.select_dtypes("number")
    table = gapped.fillna(numbers.mean()).fillna(gapped.mode().iloc[0])
    for _ in range(rounds):
        for name, known in gapped.notna().items():
            features = pd.get_dummies(table.drop(columns=name))
            forest = RandomForestClassifier(50, random_state=0)
            if name in numbers:
                forest = RandomForestRegressor(50, max_features=0.33, min_samples_leaf=5, random_state=0)
            table.loc[~known, name] = forest.fit(features[known], table[name][known]).predict(
                features[~known]
            )
    return table


def categories(path):
    truth = pd.read_csv(path).dropna()
    numbers = truth.select_dtypes("number").astype(float)
    truth[numbers.columns] = numbers
    gapped = truth.mask(np.random.default_rng(0).random(truth.shape) < 0.2)
    sr.fit(gapped, categories=True)  # loads the kernels
    for name, fill in (
        ("fit", lambda table: sr.fit(table, categories=True).impute()),
        ("missForest", miss_forest),
    ):
        start, filled = time.perf_counter(), fill(gapped)
        seconds = time.perf_counter() - start
        errors = ((filled[numbers.columns] - numbers) / numbers.std()).where(gapped.isna()) ** 2
        wrong = (filled != truth).astype(float).where(gapped.isna()).drop(columns=numbers.columns)
        error, share = errors.mean(axis=None) ** 0.5, wrong.mean(axis=None)
        print(f"{name}: {error:.3f} on numbers, {share:.1%} wrong classes, {seconds:.2f} s")


def nondetects(path):
    truth = pd.read_csv(path).select_dtypes("number").dropna().to_numpy()
    for share in 0.15, 0.3, 0.6:
        limits = np.quantile(truth, share, axis=0)
        rows, cols = np.nonzero(under := truth < limits)
        model = sr.fit(np.where(under, np.nan, truth), log=True, nondetect=np.nan, detection_limit=limits)
        ours, half = (
            np.mean(np.log(fills / truth)[under] ** 2) ** 0.5 for fills in (model.impute(), limits / 2)
        )
        low, high = model.interval(rows, cols)
        held = np.mean((low <= truth[under]) & (truth[under] <= high))
        print(f"{share:.0%} censored: log error {ours:.3f}, half the limit {half:.3f}; coverage {held:.0%}")


if __name__ == "__main__":
    categories(sys.argv[1])
    nondetects(sys.argv[2])
