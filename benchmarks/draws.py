"""Multiple imputation: how often pooled 95% intervals hold a regression's slopes, and what ten draws cost."""

import sys
import time

import numpy as np
from scipy import stats
from sklearn.datasets import load_diabetes

import steadyrank as sr

ROWS, DRAWS = 400, 10


def populations():
    """The first column is the outcome."""
    rng, (predictors, outcome) = np.random.default_rng(0), load_diabetes(return_X_y=True)
    yield "Diabetes (scikit-learn), 8 predictors", np.c_[outcome, np.delete(predictors, [5, 7], axis=1)]
    planted = rng.standard_normal((50_000, 3)) @ rng.standard_normal((3, 10)) + rng.normal(
        0, 0.7, (50_000, 10)
    )
    planted[:, 1], planted[:, 2], planted[:, 3] = (
        np.exp(planted[:, 1] / 3),
        planted[:, 2] > 1,
        planted[:, 3].round(),
    )
    yield "Planted, with a skewed, a binary and a whole-number column", planted


def regression(table):
    """Slopes, and their sandwich variances."""
    design = np.c_[np.ones(len(table)), table[:, 1:]]
    inverse = np.linalg.pinv(design)
    slopes = inverse @ table[:, 0]
    return slopes[1:], (inverse**2 @ (table[:, 0] - design @ slopes) ** 2)[1:]


def covers(tables, truth):
    slopes, variances = map(np.array, zip(*map(regression, tables), strict=True))
    within, between = variances.mean(axis=0), (1 + 1 / DRAWS) * slopes.var(axis=0, ddof=1) + 1e-30
    margins = stats.t.ppf(0.975, (DRAWS - 1) * (1 + within / between) ** 2) * np.sqrt(within + between)
    return np.abs(slopes.mean(axis=0) - truth) < margins


def main(samples=200):
    print("| Population | `impute()` | Ten draws | Their worst slope | Their time over a fit's |")
    print("|---|---|---|---|---|")
    for name, population in populations():
        truth, single, pooled, ratios = regression(population)[0], [], [], []
        for rng in np.random.default_rng(1).spawn(samples):
            data = population[rng.integers(len(population), size=ROWS)]
            data[:, 1:][rng.random(data[:, 1:].shape) < 0.3] = np.nan
            start, model, middle = time.perf_counter(), sr.fit(data), time.perf_counter()
            tables = model.draws(DRAWS)
            ratios.append((time.perf_counter() - middle) / (middle - start))
            single.append(covers([model.impute()] * 2, truth))
            pooled.append(covers(tables, truth))
        shares = np.mean(single), np.mean(pooled), np.mean(pooled, axis=0).min()
        print(f"| {name} | {' | '.join(f'{share:.0%}' for share in shares)} | {np.median(ratios):.2f} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
