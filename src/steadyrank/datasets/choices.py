"""A synthetic click log."""

import numpy as np
import polars as pl

from steadyrank.core.errors import InputError
from steadyrank.datasets.planted import Seed

_INTERESTS = 3  # topics for each user
_STRAY_SHARE = 0.25
_FLAT_HEAD = 20  # popularity falls as 1 / (place + this)


def make_choices(users: int = 1000, items: int = 400, n: int = 30_000, *, seed: Seed = 0) -> pl.DataFrame:
    """`n` clicks, as the numbers of a `user` and an `item`. A pair may repeat.

    Each item has a topic, and popularity has a long tail. A user clicks within three topics, and one time in
    four anywhere.
    """
    if min(users, items, n) < 1:
        raise InputError(f"users, items and n must be at least 1, not {users:,}, {items:,} and {n:,}")
    rng, topics = np.random.default_rng(seed), max(int(items**0.5), 1)
    topic_of = np.arange(items) % topics
    by_topic, popularity = np.argsort(topic_of), 1 / (rng.permutation(items) + _FLAT_HEAD)
    edges = np.append(0, np.cumsum(np.bincount(topic_of, popularity)))
    activity = rng.lognormal(0, 0.8, users)
    rows = np.repeat(np.arange(users, dtype=np.int32), rng.multinomial(n, activity / activity.sum()))
    topic = rng.integers(topics, size=(users, _INTERESTS))[rows, rng.integers(_INTERESTS, size=n)]
    draws, stray = rng.random(n), rng.random(n) < _STRAY_SHARE
    draws = np.where(stray, draws * edges[-1], edges[topic] + draws * np.diff(edges)[topic])
    cols = by_topic[np.searchsorted(np.cumsum(popularity[by_topic]), draws).clip(max=items - 1)]
    return pl.DataFrame({"user": rows, "item": cols.astype(np.int32)})
