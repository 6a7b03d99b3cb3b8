"""Text columns of every frame library give the same codes."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from steadyrank.tables.labels import UNSEEN, Labels, as_label_array, encode

IDS = [f"user {number}" for number in np.random.default_rng(0).integers(500, size=12_000)]
KINDS = [pl.Series, pd.Series, pd.Index, lambda ids: pa.chunked_array([ids[:99], ids[99:]], pa.string_view())]


@pytest.mark.parametrize("kind", KINDS)
def test_they_get_the_codes_that_a_list_would(kind):
    labels, codes = encode(kind(IDS))
    assert labels.values.tolist() == sorted(set(IDS))
    assert labels.take(codes).tolist() == as_label_array(kind(IDS)).tolist() == IDS


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("stranger", ["nobody", None])
def test_they_are_found_in_order(kind, stranger):
    known = Labels.of(sorted(set(IDS), reverse=True))
    found = known.find(kind([*IDS, stranger]), "rows")
    assert known.take(found[:-1]).tolist() == IDS
    assert found[-1] == UNSEEN
