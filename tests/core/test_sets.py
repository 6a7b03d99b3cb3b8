import numpy as np
import pytest

from steadyrank.core.sets import among, distinct


@pytest.mark.parametrize("sizes", [(0, 0), (0, 5), (5, 0), (1, 1), (200, 30)])
def test_sorted_sets_are_numpys(sizes):
    values, others = (np.random.default_rng(size).integers(-20, 20, size) for size in sizes)
    assert np.array_equal(distinct(values), np.unique(values))
    assert np.array_equal(among(values, others), np.isin(values, others))
