import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

import steadyrank as sr


def planted(shape, share, seed=0, rank=3):
    rng = np.random.default_rng(seed)
    matrix = rng.standard_normal((shape[0], rank)) @ rng.standard_normal((rank, shape[1])) / 2
    matrix += 0.05 * rng.standard_normal(shape) + 8 * (rng.random(shape) < 0.03) * rng.standard_normal(shape)
    return np.where(rng.random(shape) < share, matrix, np.nan)


def triples(matrix):
    rows, cols = np.nonzero(~np.isnan(matrix))
    order = np.random.default_rng(0).permutation(len(rows))
    return sr.Observations(rows[order], cols[order], matrix[rows, cols][order], matrix.shape)


def frame(seen, partitions=4):
    return dd.from_pandas(
        pd.DataFrame({"i": seen.rows, "j": seen.cols, "y": seen.values}), npartitions=partitions
    )


def chunked(matrix):
    return da.from_array(matrix, chunks=(37, 23))
