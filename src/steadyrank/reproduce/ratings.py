"""Tables 1 and 2: the test error on raw MovieLens ratings."""

from collections.abc import Iterator
from math import log, sqrt
from pathlib import Path
from typing import NamedTuple

import numpy as np

from steadyrank.convex.completion import solve
from steadyrank.core.errors import InputError
from steadyrank.core.observations import Observations
from steadyrank.datasets import fetch_movielens
from steadyrank.files import read
from steadyrank.losses.cellwise import Huber, Squared
from steadyrank.model.fit import fit
from steadyrank.reproduce.simulations import Row


class Release(NamedTuple):
    """`printed` maps each training size to the paper's test errors for Huber and squared loss."""

    table: int
    size: int
    shape: tuple[int, int]
    printed: dict[int, tuple[float, float]]


RELEASES = {
    "100k": Release(
        1, 100_000, (943, 1682), {25_000: (1.43, 1.32), 50_000: (1.14, 1.06), 75_000: (1.01, 0.96)}
    ),
    "1m": Release(
        2, 1_000_209, (6040, 3952), {250_000: (1.05, 1.04), 500_000: (0.92, 0.9), 750_000: (0.85, 0.84)}
    ),
}
KAPPA = 2.0
# Algorithm 1 prints 20 for Huber loss and 1 for squared loss.
_FACTORS = (("huber", 20.0), ("huber", 1.5), ("huber", 1.0), ("squared", 1.0))


def load(source: str) -> tuple[Release, Observations]:
    """The ratings in a file, or those of a release by its name, downloaded if need be."""
    frame = fetch_movielens(source) if source in RELEASES else read(Path(source), long=True).frame()
    for release in RELEASES.values():
        if len(frame) == release.size:
            users, films, values = (column.to_numpy().astype(float) for column in frame)
            order = np.lexsort((films, users))  # so that the split does not depend on the file's order
            return release, Observations(users[order] - 1, films[order] - 1, values[order], release.shape)
    counts = " and ".join(
        f"MovieLens {name.upper()} has {release.size:,}" for name, release in RELEASES.items()
    )
    raise InputError(f"{source} holds {len(frame):,} ratings; {counts}")


def measure(release: Release, ratings: Observations, n: int, seed: int) -> Iterator[Row]:
    order = np.random.default_rng(seed).permutation(len(ratings))
    train, test = ratings.take(order[:n]), ratings.take(order[n:])
    unit = sqrt(log(sum(release.shape)) / (n * release.shape[1]))
    for estimator, factor in _FACTORS:
        solution = solve(
            train, Huber(KAPPA) if estimator == "huber" else Squared(), factor * unit, progress=False
        )
        yield {
            "table": release.table,
            "train": n,
            "estimator": estimator,
            "penalty_factor": factor,
            "test_error": np.mean((solution.predict(test.rows, test.cols) - test.values) ** 2),
            "printed": release.printed[n][estimator == "squared"],
            "rank": solution.rank,
            "gap": solution.gap,
        }
    model = fit(train, progress=False)
    error = np.mean((model.predict(test.rows, test.cols) - test.values) ** 2)
    yield {"table": release.table, "train": n, "estimator": "fit", "test_error": error, "rank": model.rank}
