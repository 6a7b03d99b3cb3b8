"""Whether a row of numbers is a header: years, doses, wavelengths, or 0, 1, 2."""

import re
import warnings

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.errors import DataWarning, InputError, option
from steadyrank.files.grid import Body, Glance

_NAME_OF_LABELS = re.compile(
    r"(?i)\b(name|id|code|country|region|state|site|station|gene|protein|sample|compound|drug|product)s?\b"
)


def numbers_are_names(top: Glance, row: int, body: Body, must_tell: bool) -> bool:
    """Three points make a header, and two leave it to the user."""
    points, corner = header_points(top, row, body), top.text[row, body.first]
    where, as_data = f"the numbers on line {top.lines[row]}", f"{option('header', False)} if they are data"
    if points == 2 and must_tell:
        raise InputError(f"{where} may be a header; pass {option('header', True)} if they are, or {as_data}")
    if points > 2 and corner:
        warnings.warn(f"{where} are read as column names; pass {as_data}", DataWarning, stacklevel=2)
    return points > 2


def header_points(top: Glance, row: int, body: Body) -> int:
    """Each sign alone is met in data too, so they are added up."""
    columns = body.numeric[top.is_number[row, body.numeric]]
    names, others = top.values[row, columns], top.values[row + 1 :, columns]
    if len(set(names)) < max(len(names), 2) or len(others) < 2:
        return 0
    corner, labels = top.text[row, body.first], top.text[row + 1 :, body.first]
    is_labelled = bool(top.is_word[row, body.first]) or (not corner and _are_labels(labels))
    return _points(names, others, is_labelled) + 2 * (is_labelled and _names_labels(corner, labels))


def _points(names: NDArray, others: NDArray, is_labelled: bool) -> int:
    """For each way in which the row is regular as the others are not."""
    rows = np.vstack([names, others[np.isfinite(others).all(axis=1)]])
    steps, count = np.diff(rows), len(names)
    is_ordered, is_whole = abs(np.sign(steps).sum(axis=1)) == count - 1, (names % 1 == 0).all()
    low, high = np.fmin.reduce(others), np.fmax.reduce(others)

    def alone(holds: NDArray) -> bool:
        return bool(holds[0] and holds[1:].sum() <= len(holds[1:]) / 5)

    years = is_whole and is_ordered[0] and alone((abs(rows - 2000) < 200).all(axis=1))
    ordered = count > 2 and alone(is_ordered)
    evenly_spaced = count > 2 and alone(np.ptp(steps, axis=1) == 0)
    whole = is_whole and len(others) > 2 and (others % 1 > 0).any(axis=1).mean() > 0.9
    far_out = len(others) >= 10 and (abs(names - (low + high) / 2) > high - low).all()
    counting = (names == np.arange(count)).all()
    order_points = 1 + (count > 5) + (count > 8) + (is_labelled and count > 3)  # chance orders few numbers
    signs = years, ordered, evenly_spaced, whole, far_out, counting
    return int(np.dot(signs, (3, order_points, 1, 1 + is_labelled, 1, 1)))


def _are_labels(cells: NDArray) -> bool:
    return len(set(cells) - {""}) == len(cells) and not any(re.fullmatch(r"-?\d*[.,]\d+", c) for c in cells)


def _names_labels(corner: str, labels: NDArray) -> bool:
    """Blank, a usual name, or the one label without a digit."""
    is_odd_one = all(re.search(r"\d", label) for label in labels)
    return not re.search(r"\d", corner) and bool(not corner or is_odd_one or _NAME_OF_LABELS.search(corner))
