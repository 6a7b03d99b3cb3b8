"""A formula that uses every instruction, with NumPy's own answers."""

from collections import namedtuple

import numpy as np

from steadyrank.backends.formulas import ColumnTable, Formula

Parameters = namedtuple("Parameters", ["scale", *(f"line{k}" for k in range(18)), "shift"])


@Formula
def EVERY_INSTRUCTION(at, x, y):
    sizes = np.abs(x) * at.scale + np.sqrt(at.line0)
    return (
        np.log(sizes) - np.exp(np.clip(3 * y, -4, at.line17)) / at.line5,
        np.where(x > y, -(x**2), np.floor(y + at.shift)) + (x < 0) + (np.floor(x) == 0),
        np.maximum(at.line16, np.minimum(x, 1.5)),
        at.line15,
    )


def formula_case(count, dtype):
    rng = np.random.default_rng(count)
    table = ColumnTable(Parameters(2.5, *rng.uniform(0.5, 2, (18, 7)), -1.0))
    cols, cells = rng.integers(7, size=count), rng.standard_normal((2, count)).astype(dtype)
    return table, cols, cells, np.array(EVERY_INSTRUCTION.function(table.at(cols), *cells))
