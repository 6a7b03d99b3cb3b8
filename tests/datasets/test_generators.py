import numpy as np
import polars as pl
import pytest
import scipy.stats

from steadyrank import datasets
from steadyrank.core.matrices import first_repeat


@pytest.mark.parametrize(
    ("noise", "law"),
    [("gaussian", scipy.stats.norm), ("t3", scipy.stats.t(3)), ("cauchy", scipy.stats.cauchy)],
)
def test_sampled_cells_repeat_and_carry_the_noise(noise, law):
    sampled = datasets.make_sampled((40, 30), 4000, rank=3, noise=noise, scale=2, bound=4)
    data, truth = sampled.data, sampled.low_rank
    assert data.shape == (40, 30) and len(data) == 4000 and first_repeat(data)
    assert np.linalg.matrix_rank(truth) == 3 and np.abs(truth).max() == pytest.approx(4)
    assert scipy.stats.kstest((data.values - truth[data.rows, data.cols]) / 2, law.cdf).pvalue > 0.01


def test_a_huge_matrix_is_sampled_without_being_formed():
    sampled = datasets.make_sampled((500_000, 400_000), 1000, scale=0)
    assert np.abs(sampled.data.values).max() <= 10
    with pytest.raises(MemoryError, match="left and right"):
        _ = sampled.low_rank


def test_low_rank_plus_sparse_adds_up():
    data, low_rank, sparse = datasets.make_low_rank_plus_sparse(rank=4, corrupted=0.1, observed=0.7)
    seen = ~np.isnan(data)
    np.testing.assert_array_equal(data[seen], (low_rank + sparse)[seen])
    assert np.linalg.matrix_rank(low_rank) == 4 and set(np.unique(sparse)) == {-10, 0, 10}
    assert (seen.mean(), (sparse != 0).mean()) == pytest.approx((0.7, 0.1), abs=0.01)


def test_column_sparsity_corrupts_whole_columns():
    sparse = datasets.make_low_rank_plus_sparse(sparsity="columns").sparse
    assert set((sparse != 0).mean(axis=0)) == {0, 1}


def test_ratings_are_distinct_pairs_with_marked_fakes():
    log, fakes = datasets.make_ratings(60, 40, 1000, fake_users=3)
    assert log.select("user", "item").n_unique() == log.height == 1000
    assert set(log["rating"]) == {1, 2, 3, 4, 5}
    assert len(fakes) == 3 and set(log.filter(pl.col("user").is_in(fakes))["rating"]) == {1, 5}


def test_sensors_differ_from_the_clean_table_only_where_they_say():
    table, clean, spikes = datasets.make_sensors(400, gaps=0.1)
    names = table.columns[2:]
    damaged, truth = table[names].to_numpy(), clean[names].to_numpy()
    assert (damaged == -200).mean() == pytest.approx(0.1, abs=0.02)
    rows, cols = np.nonzero((damaged != truth) & (damaged != -200))
    assert {(row, names[col]) for row, col in zip(rows, cols, strict=True)} == set(spikes.rows()) != set()


@pytest.mark.parametrize("make", [datasets.make_ratings, datasets.make_sensors])
def test_the_seed_decides(make):
    assert make(seed=1)[0].equals(make(seed=1)[0]) and not make(seed=1)[0].equals(make(seed=2)[0])


@pytest.mark.parametrize(
    ("make", "arguments"),
    [
        (datasets.make_sampled, {"noise": "pink"}),
        (datasets.make_sampled, {"rank": 0}),
        (datasets.make_low_rank_plus_sparse, {"corrupted": 5}),
        (datasets.make_ratings, {"n": 10**9}),
        (datasets.make_sensors, {"gaps": -1}),
    ],
)
def test_a_bad_argument_is_named(make, arguments):
    with pytest.raises(ValueError, match=f"^{next(iter(arguments))} must"):
        make(**arguments)
