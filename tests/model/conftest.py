import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

CONVERSIONS = {
    "pandas": pd.DataFrame,
    "polars": pl.from_pandas,
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
}


@pytest.fixture(params=CONVERSIONS)
def convert(request):
    """From pandas to each kind of frame."""
    return CONVERSIONS[request.param]


@pytest.fixture
def planted():
    """The truth, and a table of it with noise of 0.1 and 15% gaps."""
    rng = np.random.default_rng(0)
    truth = rng.standard_normal((150, 2)) @ (rng.uniform(0.5, 1.5, (2, 14)) * rng.choice([-1, 1], (2, 14)))
    truth += rng.uniform(-3, 3, 14)
    data = truth + 0.1 * rng.standard_normal(truth.shape)
    return truth, np.where(rng.random(truth.shape) < 0.15, np.nan, data)


@pytest.fixture
def sensors(planted):
    """A wide frame with labels among its measurements, and one spike."""
    frame = pd.DataFrame(planted[1], columns=[f"s{n}" for n in range(14)]).astype({"s1": np.float32})
    frame.loc[7, "s3"] = 80.0
    frame.insert(0, "when", pd.date_range("2021-03-25", periods=150, freq="h", tz="Europe/Rome"))
    frame.insert(3, "site", pd.Categorical(["north", "south", None] * 50))
    frame.insert(5, "device_id", 2**60 + np.arange(150) % 7)
    return frame


@pytest.fixture
def ratings():
    """A log of 1 to 5 stars: users and films each belong to one of two camps, and like their own."""
    rng = np.random.default_rng(0)
    users, films = np.nonzero(rng.random((80, 50)) < 0.4)
    stars = np.where(users % 2 == films % 2, 4.2, 1.8) + 0.5 * rng.standard_normal(len(users))
    log = {"user": [f"{user:03}" for user in users], "film": films + 100, "stars": stars.round().clip(1, 5)}
    return pd.DataFrame(log | {"note": "seen"}).sample(frac=1, random_state=0).reset_index(drop=True)
