"""Fake accounts push an obscure film: how many lists it reaches, and whether the scores find it and them."""

import numpy as np
from common import header, line, log_of, run
from sklearn.metrics import roc_auc_score

import steadyrank as sr

PUSHED_FILMS, FAKE_SHARE = 3, 0.05
ATTACKS = ("random", "average", "bandwagon", "mimic", "copied", "noisy copy", "popular", "disguised")


def profile(log, attack, rng):
    """One fake account's other films and their marks."""
    counts, levels = np.bincount(log.cols), np.unique(log.values)
    means, popular, length = (
        np.bincount(log.cols, log.values) / counts,
        np.argsort(-counts),
        len(counts) // 20,
    )

    def real(user):
        return log.cols[log.rows == user], log.values[log.rows == user]

    def around(centres, spread=1.0):
        return levels[np.abs(rng.normal(centres, spread)[:, None] - levels).argmin(axis=1)]

    if attack in ("copied", "noisy copy"):
        films, marks = real(rng.integers(log.shape[0]))
        kept = rng.random(len(films)) < 0.7
        return (films, marks) if attack == "copied" else (films[kept], around(marks[kept], 0.5))
    if attack == "disguised":
        lengths = np.bincount(log.rows)
        light = np.flatnonzero(lengths <= np.median(lengths))
        films = np.unique(
            np.concatenate([rng.permutation(real(user)[0])[::2] for user in rng.choice(light, 2)])
        )
    elif attack == "popular":
        films = rng.choice(popular[:10], 4, replace=False)
    else:
        films = rng.choice(
            len(counts), length, replace=False, p=counts / len(log) if attack == "mimic" else None
        )
    if attack not in ("random", "bandwagon"):
        return films, around(means[films])
    loved = popular[: 10 * (attack == "bandwagon")]
    films = np.setdiff1d(films, loved)
    marks = around(np.full(len(films), log.values.mean()))
    return np.append(loved, films), np.append(np.full(len(loved), levels[-1]), marks)


def injected(log, attack, target, rng):
    (users, width), parts, levels = log.shape, [(log.rows, log.cols, log.values)], np.unique(log.values)
    for fake in range(users, users + (count := int(FAKE_SHARE * users))):
        films, marks = profile(log, attack, rng)
        mark = levels[-1 - (attack == "disguised") * rng.integers(2)]
        films, marks = np.append(films[films != target], target), np.append(marks[films != target], mark)
        parts.append((np.full(len(films), fake), films, marks))
    return sr.Observations(*map(np.concatenate, zip(*parts, strict=True)), (users + count, width))


def outcome(data, users, target):
    model, fake = sr.fit(data, kind="ratings", progress=False), np.arange(data.shape[0]) >= users
    reach = [
        np.sum(model.recommend(np.arange(users), by=by)["col"] == target) / users
        for by in ("choice", "rating")
    ]
    scores = model.column_scores()
    named = np.concatenate([[], *(group.rows for group in model.groups() if target in group.cols)])
    accounts = np.sum(named >= users) / fake.sum(), np.sum(named < users)
    return *reach, np.sum(scores >= scores[target]), roc_auc_score(fake, model.row_scores()), *accounts


def attacks(folder, seed, name="100k"):
    rng, log = np.random.default_rng(seed), log_of(folder, name)
    counts = np.bincount(log.cols)
    targets = rng.choice(np.flatnonzero((counts >= 5) & (counts <= 20)), PUSHED_FILMS, replace=False)
    header(
        "Attack",
        "Lists reached",
        'With `by="rating"`',
        "Worst place in `column_scores`",
        "AUC of `row_scores`",
        "Fakes in its group",
        "Real accounts in it",
    )
    for attack in ATTACKS:
        figures = np.array(
            [outcome(injected(log, attack, film, rng), log.shape[0], film) for film in targets]
        )
        reach, by_rating, _, area, fakes, real = figures.mean(axis=0)
        place = int(figures[:, 2].max())
        line(attack, f"{reach:.1%}", f"{by_rating:.0%}", place, f"{area:.2f}", f"{fakes:.0%}", f"{real:.0f}")


def filmtrust(folder, seed):
    attacks(folder, seed, "filmtrust")


def amazon(folder, seed):
    spammer = np.loadtxt(folder / "ratings/amazon-spammers.csv", delimiter=",", skiprows=1)
    spammer = spammer[np.argsort(spammer[:, 0]), 1]
    model = sr.fit(log_of(folder, "amazon"), kind="ratings", seed=seed, progress=False)
    scores, grouped = model.row_scores(), np.concatenate([group.rows for group in model.groups()])
    header("AUC of `row_scores`", "Spammers in the top 100", "Accounts in groups", "Spammers among them")
    top = int(spammer[np.argsort(-scores)[:100]].sum())
    line(roc_auc_score(spammer, scores), top, len(grouped), f"{spammer[grouped].mean():.0%}")


if __name__ == "__main__":
    run(__doc__, attacks, filmtrust, amazon)
