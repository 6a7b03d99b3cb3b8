import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steadyrank.tables.labels import Labels, as_label_array, encode

IDS = st.one_of(
    st.lists(st.integers(-5, 5), min_size=1),
    st.lists(st.integers(-(2**70), 2**70), min_size=1),
    st.lists(st.text(max_size=2), min_size=1),
    st.lists(st.integers(0, 9) | st.sampled_from("ab"), min_size=1),
)


@given(IDS)
@settings(derandomize=True, max_examples=60, deadline=None)
def test_encoding_and_lookup_agree(ids):
    labels, codes = encode(as_label_array(ids))
    assert labels.take(codes).tolist() == ids
    assert len(labels) == len(set(ids))
    assert labels.find(ids, "rows").tolist() == codes.tolist()


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_small_integer_types_do_not_overflow(dtype):
    ids = np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1).astype(dtype)[::-1]
    labels, codes = encode(ids)
    assert np.array_equal(labels.take(codes), ids)


@pytest.mark.parametrize("wrap", [list, np.array, pd.Series, pl.Series, pa.array])
def test_ids_beyond_a_float_stay_apart(wrap):
    labels = Labels.of(np.array([2**53, 2**53 + 1], np.uint64))
    assert labels.find(wrap([2**53 + 1, 2**53, 2**53 + 2]), "rows").tolist() == [1, 0, -1]


@pytest.mark.parametrize(("known", "asked"), [([7, 8], "7"), (["7", "8"], 7), (["7", "8"], 7.0)])
def test_the_same_id_in_another_type_is_pointed_out(known, asked):
    with pytest.raises(ValueError, match=r"which is unknown, but '?7'? \((int|str)\) is known"):
        Labels.of(known).find([asked], "rows")


def test_padded_ids_are_not_their_numbers():
    assert Labels.of(["007", "7"]).find(["7", "007", "07"], "rows").tolist() == [1, 0, -1]


@pytest.mark.parametrize("asked", ["2020-01-02", dt.date(2020, 1, 2), pd.Timestamp("2020-01-02")])
def test_dates_are_found_in_any_form(asked):
    assert Labels.of(pd.date_range("2020", periods=3)).find(asked, "rows") == 1


@pytest.mark.parametrize("wrap", [pd.Series, pl.Series, pa.array])
def test_zoned_times_are_found(wrap):
    times = [dt.datetime(2020, 1, day, tzinfo=dt.UTC) for day in (1, 2)]
    assert Labels.of(wrap(times)).find(times[1], "rows") == 1


def test_a_tuple_is_one_label_of_a_multi_index():
    labels = Labels.of(pd.MultiIndex.from_product([["a", "b"], [1, 2]]))
    assert labels.find(("b", 1), "rows") == 2
    assert labels.find([("a", 2), ("c", 1)], "rows").tolist() == [1, -1]


def test_a_repeated_label_is_ambiguous():
    labels = Labels.of(["a", "b", "a"])
    assert labels.find("b", "rows") == 1
    with pytest.raises(ValueError, match="'a', which the data uses more than once"):
        labels.find("a", "rows")
