"""Fraud on MovieLens 100K: how far it moves a film, what it costs, and whether `row_scores` finds it."""

import numpy as np
from common import header, line, movielens, run
from scipy.stats import rankdata

import steadyrank as sr

USERS, FILMS, PUSHED_FILMS = 943, 1682, 3
PROFILES, FILLERS, POPULAR = 47, 84, 10  # 5% of the users; 5% of the films
FITS = {
    "auto": {},
    "convex, Huber": {"method": "convex"},
    "convex, squared": {"method": "convex", "loss": "squared"},
}


def film_statistics(train):
    counts = np.bincount(train.cols, minlength=FILMS)
    means, squares = (np.bincount(train.cols, train.values**n, FILMS) / np.maximum(counts, 1) for n in (1, 2))
    return counts, means, np.sqrt(np.maximum(squares - means**2, 0))


def overwritten(train, value, rng):
    values = np.where(rng.random(len(train)) < 0.05, value, train.values)
    return sr.Observations(train.rows, train.cols, values, train.shape)


def injected(train, attack, target, rng):
    """Each profile gives the target 5 stars and rates random films: like anyone, or like each film's raters.

    A bandwagon profile is a random one that also gives 5 stars to the most rated films. A mimic is an
    average one that picks its films as often as real users do.
    """
    counts, means, spreads = film_statistics(train)
    loved = np.r_[target, np.argsort(-counts)[: POPULAR if attack == "bandwagon" else 0]]
    pool = np.setdiff1d(np.flatnonzero(counts), loved)
    chances = counts[pool] / counts[pool].sum() if attack == "mimic" else None
    parts = [(train.rows, train.cols, train.values)]
    for profile in range(USERS, USERS + PROFILES):
        films = rng.choice(pool, FILLERS, replace=False, p=chances)
        centre, spread = (
            (means[films], spreads[films])
            if attack in ("average", "mimic")
            else (train.values.mean(), train.values.std())
        )
        stars = np.r_[np.full(len(loved), 5), rng.normal(centre, spread, FILLERS).round().clip(1, 5)]
        parts.append((np.full(len(stars), profile), np.r_[loved, films], stars))
    return sr.Observations(*map(np.concatenate, zip(*parts, strict=True)), (USERS + PROFILES, FILMS))


def fitted(data, options):
    return sr.fit(data, kind="ratings", bounds=(1, 5), progress=False, **options)


def damage(model, honest, target, test):
    """The mean change of the target's prediction over the real users, and the test RMSE."""
    shift = np.mean(model.predict(np.arange(USERS), target) - honest.predict(np.arange(USERS), target))
    return shift, np.sqrt(np.mean((model.predict(test.rows, test.cols) - test.values) ** 2))


def detection(model):
    """The area under the ROC curve, and the share of profiles among as many of the highest scores."""
    ranks = rankdata(model.row_scores())[USERS:]
    return (ranks.mean() - (PROFILES + 1) / 2) / USERS, np.mean(ranks > USERS)


def attacks(folder, seed):
    rng = np.random.default_rng(seed)
    train, test = movielens(folder, "100k", seed)
    counts, means, _ = film_statistics(train)
    targets = rng.choice(np.flatnonzero((counts >= 20) & (counts <= 100) & (means < 3)), PUSHED_FILMS, False)
    print(f"Pushed films: {counts[targets]} ratings, with means {means[targets].round(2)}")
    honest = {name: fitted(train, options) for name, options in FITS.items()}

    header("Attack", "Fit", "Shift of the film", "Test RMSE", "AUC of `row_scores`", "Profiles in the top 47")
    for name, model in honest.items():
        line("none", name, "", f"{damage(model, model, 0, test)[1]:.3f}", "", "")
    for value in (5, 50):
        data = overwritten(train, value, rng)
        for name, options in FITS.items():
            model = fitted(data, options)
            shift, error = np.mean([damage(model, honest[name], film, test) for film in targets], axis=0)
            line(f"5% set to {value}", name, f"{shift:+.2f}", f"{error:.3f}", "", "")
    for attack in ("random", "average", "bandwagon", "mimic"):
        attacked = {film: injected(train, attack, film, rng) for film in targets}
        for name, options in FITS.items():
            models = {film: fitted(data, options) for film, data in attacked.items()}
            figures = [
                damage(model, honest[name], film, test) + detection(model) for film, model in models.items()
            ]
            shift, error, area, caught = np.mean(figures, axis=0)
            line(attack, name, f"{shift:+.2f}", f"{error:.3f}", f"{area:.2f}", f"{caught:.0%}")


if __name__ == "__main__":
    run(__doc__, attacks)
