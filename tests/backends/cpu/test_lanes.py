import math

import numba
import numpy as np
import pytest

from steadyrank.backends.cpu.kernels.lane_math import get, put, where
from steadyrank.backends.cpu.kernels.lanes import LANES


@numba.njit
def formulas(single, double, out):
    narrow, wide = get(single, 0), get(double, 0)
    put(out, 0, math.log(wide))
    put(out, 1, math.exp(math.log(wide)))
    put(out, 2, max(narrow, 0) / wide - abs(-narrow) * 2)
    put(out, 3, where(narrow > 0.5, math.sqrt(wide), min(1, narrow)))


@pytest.mark.parametrize("decades", [0.01, 1, 250])
def test_arithmetic_on_lanes_agrees_with_numpy(decades):
    rng = np.random.default_rng(0)
    for _ in range(50):
        narrow = rng.standard_normal(LANES).astype(np.float32)
        wide, out = 10 ** rng.uniform(-decades, decades, LANES), np.empty((4, LANES))
        formulas(narrow[None], wide[None], out)
        expected = [
            np.log(wide),
            wide,
            np.maximum(narrow, 0) / wide - np.abs(narrow) * 2,
            np.where(narrow > 0.5, np.sqrt(wide), narrow),
        ]
        np.testing.assert_allclose(out, expected, rtol=1e-12)
