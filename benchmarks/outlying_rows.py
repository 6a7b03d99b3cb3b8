"""Outlying rows of tables: how well `row_scores` ranks them, and how often clean rows are flagged."""

import numpy as np
from sklearn import datasets
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

import steadyrank as sr


def thinned(rng):
    """Each class in turn is cut to a twenty-fifth of the other rows, or to five, as the outliers."""
    for load in datasets.load_iris, datasets.load_wine, datasets.load_breast_cancer, datasets.load_digits:
        (data, classes), cases = load(return_X_y=True), []
        for rare in np.unique(classes):
            usual = rng.permutation(np.flatnonzero(classes != rare))[:600]
            rows = np.r_[usual, rng.permutation(np.flatnonzero(classes == rare))[: max(len(usual) // 25, 5)]]
            cases.append((data[rows], classes[rows] == rare))
        yield load.__name__.removeprefix("load_").replace("_", " "), cases


def gaussian(height, width, rank, rng):
    signal = rng.standard_normal((height, rank)) @ rng.standard_normal((rank, width))
    return signal + 0.5 * rng.standard_normal(signal.shape)


def main():
    rng = np.random.default_rng(7)
    print("| Data | `row_scores` | IsolationForest | Usual rows flagged |\n|---|---|---|---|")
    for name, cases in thinned(rng):
        found = []
        for data, rare in cases:
            model, forest = sr.fit(data), -IsolationForest(random_state=0).fit(data).score_samples(data)
            areas = [roc_auc_score(rare, scores) for scores in (model.row_scores(), forest)]
            found.append([*areas, model.row_flags()[~rare].mean()])
        print("| {} | {:.3f} | {:.3f} | {:.1%} |".format(name, *np.mean(found, axis=0)))

    print("\n| Gaussian table | Rank | Gaps | Flagged at 1% | At 0.1% |\n|---|---|---|---|---|")
    for height, width, rank, gaps in (100, 50, 3, 0), (1000, 30, 5, 0), (1000, 12, 3, 0.3), (1000, 8, 0, 0):
        tables = (gaussian(height, width, rank, rng) for _ in range(5000 // height))
        models = [sr.fit(np.where(rng.random(table.shape) < gaps, np.nan, table)) for table in tables]
        rates = [np.mean([model.row_flags(rate) for model in models]) for rate in (0.01, 0.001)]
        print(f"| {height:,} x {width} | {rank} | {gaps:.0%} | {rates[0]:.2%} | {rates[1]:.2%} |")


if __name__ == "__main__":
    main()
