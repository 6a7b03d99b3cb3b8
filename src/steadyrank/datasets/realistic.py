"""Synthetic data in the shapes that people bring: a rating log and a sensor table."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from steadyrank.backends.cpu.entries import entries
from steadyrank.core.errors import InputError
from steadyrank.datasets.planted import Seed, require_shares

MISSING_CODE = -200.0
_TASTES = 5

# Name, centre, spread, decimals, and the response to traffic, sunshine and weather.
_SENSORS = [
    ("co_ppm", 2.0, 0.4, 2, (1.0, 0.0, 0.3)),
    ("no2_ppb", 60.0, 12.0, 1, (0.9, -0.3, 0.3)),
    ("pm10_ugm3", 45.0, 9.0, 1, (0.6, 0.0, 0.8)),
    ("pm25_ugm3", 25.0, 5.0, 1, (0.5, -0.2, 0.8)),
    ("ozone_ppb", 40.0, 8.0, 1, (-0.5, 0.8, 0.2)),
    ("noise_db", 58.0, 5.0, 1, (1.0, 0.2, 0.0)),
    ("temperature_c", 16.0, 5.0, 1, (0.0, 0.9, 0.4)),
    ("humidity_pct", 55.0, 10.0, 1, (0.0, -0.8, -0.6)),
    ("pressure_pa", 101_300.0, 600.0, 0, (0.0, -0.1, 1.0)),
    ("wind_ms", 5.0, 1.0, 2, (0.0, 0.4, -0.9)),
]


class Ratings(NamedTuple):
    """`log` has the columns user, item and rating; `fake_users` lists the accounts that rate at random."""

    log: pl.DataFrame
    fake_users: list[str]


class Sensors(NamedTuple):
    """`table` is `clean` with gaps and spikes; `spikes` has the `row` number and `col` name of each."""

    table: pl.DataFrame
    clean: pl.DataFrame
    spikes: pl.DataFrame


def make_ratings(
    users: int = 500, items: int = 200, n: int = 20_000, *, fake_users: int = 0, seed: Seed = 0
) -> Ratings:
    """`n` ratings of one to five stars, with string ids and no pair twice.

    Activity and popularity are uneven. `fake_users` of the users give one or five stars at random.
    """
    if not 0 < n <= users * items / 2:
        raise InputError(f"n must be from 1 to half of users x items, {users * items // 2:,}, not {n:,}")
    if not 0 <= fake_users <= users:
        raise InputError(f"fake_users must be from 0 to users, {users:,}, not {fake_users:,}")
    rng = np.random.default_rng(seed)
    rows, cols = _distinct_pairs(users, items, n, rng)
    tastes = entries(rng.normal(0, 0.6, (users, _TASTES)), rng.normal(0, 0.6, (items, _TASTES)), rows, cols)
    offsets = 3.4 + rng.normal(0, 0.35, users)[rows] + rng.normal(0, 0.45, items)[cols]
    stars = np.clip(np.rint(offsets + tastes + rng.normal(0, 0.45, n)), 1, 5).astype(np.int64)
    fakes = np.sort(rng.choice(users, fake_users, replace=False))
    faked = np.isin(rows, fakes)
    stars[faked] = rng.choice([1, 5], np.count_nonzero(faked))
    user_ids, item_ids = _ids("user", users), _ids("item", items)
    log = pl.DataFrame({"user": user_ids.gather(rows), "item": item_ids.gather(cols), "rating": stars})
    return Ratings(log, user_ids.gather(fakes).to_list())


def make_sensors(hours: int = 1000, *, gaps: float = 0.05, spikes: float = 0.005, seed: Seed = 0) -> Sensors:
    """Hourly readings of ten sensors in mixed units, with a `time` and a `site` column.

    A share `gaps` of the readings is replaced by -200, and a share `spikes` is far too high.
    """
    from scipy.signal import lfilter

    require_shares(gaps=gaps, spikes=spikes)
    rng = np.random.default_rng(seed)
    day = 2 * np.pi * np.arange(hours) / 24
    drift = lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], rng.standard_normal((3, hours)))
    drivers = [np.cos(2 * day - 4.2) + 0.6 * drift[0], np.cos(day - 3.7) + 0.6 * drift[1], drift[2]]
    time = np.datetime64("2024-03-01", "us") + np.arange(hours) * np.timedelta64(1, "h")
    clean = {"time": time, "site": ["roadside"] * hours}
    table, spiked = dict(clean), []
    for name, centre, spread, decimals, response in _SENSORS:
        signal = centre + spread * (np.dot(response, drivers) + rng.normal(0, 0.1, hours))
        is_gap, is_spike = rng.random(hours) < gaps, rng.random(hours) < spikes
        damaged = signal + is_spike * spread * rng.uniform(4, 10, hours)
        clean[name] = signal.round(decimals)
        table[name] = np.where(is_gap, MISSING_CODE, damaged.round(decimals))
        spiked += [(int(row), name) for row in np.flatnonzero(is_spike & ~is_gap)]
    cells = pl.DataFrame(sorted(spiked), {"row": pl.Int64, "col": pl.String}, orient="row")
    return Sensors(pl.DataFrame(table), pl.DataFrame(clean), cells)


def _distinct_pairs(users: int, items: int, n: int, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    activity, popularity = rng.lognormal(0, 0.6, users), rng.lognormal(0, 0.9, items)
    cells = np.empty(0, np.int64)
    while len(cells) < n:
        rows = rng.choice(users, n, p=activity / activity.sum())
        cols = rng.choice(items, n, p=popularity / popularity.sum())
        cells = np.union1d(cells, rows * items + cols)
    return np.divmod(np.sort(rng.choice(cells, n, replace=False)), items)


def _ids(prefix: str, count: int) -> pl.Series:
    return pl.Series([f"{prefix}-{number:0{len(str(count))}}" for number in range(1, count + 1)])
