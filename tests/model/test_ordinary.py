"""Clean tables that do not follow the model: little may be flagged, and fills must beat column means."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from trades import TRADES

import steadyrank as sr

REAL = [load_breast_cancer, load_diabetes, load_wine]


@pytest.mark.parametrize("make", TRADES + REAL, ids=lambda make: make.__name__)
def test_clean_tables_are_filled_and_left_alone(make):
    rng = np.random.default_rng(5)
    clean = np.asarray(make().data if make in REAL else make(rng, 800), float)
    hidden = rng.random(clean.shape) < 0.1
    data = np.where(hidden, np.nan, clean)
    model = sr.fit(data)
    ours, habit = (
        np.abs((filled - clean) / clean.std(axis=0))[hidden].mean()
        for filled in (model.impute(), np.nanmean(data, axis=0))
    )
    assert ours < 0.9 * habit
    assert len(model.outliers()) < 0.005 * clean.size


def test_copies_of_rows_do_not_flatter_the_held_out_error():
    rng = np.random.default_rng(0)
    data = rng.standard_normal((150, 2)) @ rng.standard_normal((2, 8)) + 0.5 * rng.standard_normal((150, 8))
    once, often = (
        sr.fit(each).summary().to_dict()["held_out_error"] for each in (data, np.tile(data, (5, 1)))
    )
    assert often == pytest.approx(once, rel=0.25)
