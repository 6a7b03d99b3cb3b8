"""Sets of millions of numbers, by sorting. NumPy's own functions hash them, which is many times slower."""

import numpy as np
from numpy.typing import NDArray


def distinct(values: NDArray) -> NDArray:
    """In rising order."""
    ordered = np.sort(values, axis=None)
    return ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]]


def among(values: NDArray, others: NDArray) -> NDArray[np.bool_]:
    """As `np.isin`, for vectors."""
    others, order, found = np.sort(others), np.argsort(values), np.zeros(len(values), bool)
    if len(others):
        asked = values[order]  # sorted searches stay in cache
        found[order] = others[np.searchsorted(others[:-1], asked)] == asked
    return found
