"""Whether the values of a log say how often something was chosen, rather than how well it was liked."""

import numpy as np

from steadyrank.tables.table import Table

_SAMPLE = 100_000
_FEWEST_LINES, _FEWEST_COLUMNS, _FULLEST = 100, 30, 0.2


def holds_choices(table: Table) -> bool:
    """A long frame without values or with only ones, or a thin one of counts.

    Counts are positive whole numbers whose frequencies fall steeply from 1 to 5, or whose tail is long.
    """
    long, (height, width) = table.layout.long, table.matrix.shape
    if not long or len(long) == 2:
        return bool(long)
    values = table.values[:: len(table.values) // _SAMPLE + 1]
    values = values[~np.isnan(values)]
    if len(values) < _FEWEST_LINES or values.min() < 0 or (values % 1).any() or np.mean(values == 0) > 0.01:
        return False
    if (values == 1).all():
        return True
    if width < _FEWEST_COLUMNS or len(table.values) > _FULLEST * height * width:
        return False
    frequencies = np.bincount(values[values <= 5].astype(int), minlength=6)[1:]
    falling = (np.diff(frequencies) < 0).all() and 4 * frequencies[-1] < frequencies[0] > 0.2 * len(values)
    median, high, higher = np.quantile(values, [0.5, 0.75, 0.9])
    return bool(falling or (high > max(1.5 * median, 10) and higher >= 3 * median))
