from typing import NamedTuple

import numpy as np
import pytest


class Rows(NamedTuple):
    clean: np.ndarray
    data: np.ndarray
    spikes: np.ndarray
    basis: np.ndarray


@pytest.fixture(scope="session")
def planted():
    """Rows near one subspace of rank 3, with gaps and spikes; each seed gives other rows."""

    def draw(height=300, width=40, noise=0.05, seed=0):
        basis, rng = np.random.default_rng(99).standard_normal((3, width)), np.random.default_rng(seed)
        clean = rng.standard_normal((height, 3)) @ basis + np.linspace(-5, 5, width)
        data = clean + noise * rng.standard_normal(clean.shape)
        gaps = rng.random(clean.shape) < 0.1
        spikes = (rng.random(clean.shape) < 0.03) & ~gaps
        data[spikes] += rng.choice([-1, 1], spikes.sum()) * rng.uniform(10, 100, spikes.sum())
        data[gaps] = np.nan
        return Rows(clean, data, spikes, basis)

    return draw
