"""A model's categories: their chances, their fills, and the cells that contradict their rows."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.threads import serial_blas
from steadyrank.core.errors import InputError, option
from steadyrank.core.matrices import as_observations
from steadyrank.factor.classifier import Classifier
from steadyrank.factor.posterior.folding import means_without
from steadyrank.model.parts import ModelParts
from steadyrank.tables.category import Category

CONTRADICTION = 0.005  # as a false-alarm rate; a smaller chance cannot be learned from a few thousand rows
_MOST_ROWS = 20_000


def fit_classifiers(model: ModelParts) -> list[Classifier]:
    found, categories = [], model.table.layout.categories
    with serial_blas():
        for category, rows in zip(categories, _completed(model, categories), strict=True):
            codes = category.decoded(model.table.values)
            known = np.random.default_rng(0).permutation(np.flatnonzero(codes >= 0))[:_MOST_ROWS]
            found.append(Classifier.of(rows[known], category.cols, codes[known], len(category.levels)))
    return found


def fill_classes(model: ModelParts, values: NDArray, false_alarm: float | None, every: bool = False) -> None:
    """Put levels into the gaps of `values`; also into the contradictions, or into `every` cell."""
    for category, codes, chances in _judged(model, gaps_only=false_alarm is None and not every):
        replaced = (codes < 0) | every
        if false_alarm is not None:
            replaced |= _rarity(codes, chances) < false_alarm
        values[replaced, category.cols] = category.encoded(_best(category, chances)[replaced])


def draw_classes(model: ModelParts, values: NDArray, rng: np.random.Generator) -> None:
    """Draw each category's gaps again, given the rest of a drawn table."""
    rows = np.nan_to_num(np.array(model.scale.modelled(replace(model.table, matrix=values))))
    for category, classifier in zip(model.table.layout.categories, model.classifiers, strict=True):
        gaps = category.decoded(model.table.values) < 0
        codes = (classifier.chances(rows[gaps]).cumsum(axis=1)[:, :-1] < rng.random((gaps.sum(), 1))).sum(
            axis=1
        )
        values[gaps, category.cols] = rows[gaps, category.cols] = category.encoded(codes)


def probabilities(model: ModelParts, name: Any) -> Any:
    for category, classifier in zip(model.table.layout.categories, model.classifiers, strict=True):
        if category.name == name:
            chances = classifier.chances(next(_completed(model, [category]))).T
            return model.table.labelled("row", dict(zip(map(str, category.levels), chances, strict=True)))
    raise InputError(f"{name!r} is not a modelled category; name it in {option('categories')} of fit")


def contradictions(model: ModelParts, false_alarm: float) -> Any:
    if not 0 < false_alarm < 1:
        raise InputError(f"false_alarm must lie between 0 and 1, not {false_alarm}")
    lines = []
    for category, codes, chances in _judged(model):
        rarity, best, words = (
            _rarity(codes, chances),
            _best(category, chances),
            list(map(str, category.levels)),
        )
        lines += [
            (rarity[row], row, str(category.name), words[codes[row]], words[best[row]])
            for row in np.flatnonzero(rarity < false_alarm)
        ]
    rarity, rows, cols, values, expected = np.array(sorted(lines), object).reshape(-1, 5).T
    found = {
        "row": model.table.rows.take(rows.astype(int)),
        "col": cols,
        "value": values,
        "expected": expected,
    }
    return model.table.records(found | {"probability": rarity.astype(float)})


def count_contradictions(model: ModelParts) -> int:
    return sum(int(np.sum(_rarity(codes, chances) < CONTRADICTION)) for _, codes, chances in _judged(model))


def _judged(model: ModelParts, gaps_only: bool = False) -> Iterator[tuple[Category, NDArray, NDArray]]:
    """Each category with its observed levels, and the chances of all from the rest of each row."""
    categories = model.table.layout.categories
    completed = _completed(model, categories, gaps_only)
    for category, classifier, rows in zip(categories, model.classifiers, completed, strict=False):
        yield category, category.decoded(model.table.values), classifier.chances(rows)


def _completed(model: ModelParts, categories: list[Category], gaps_only: bool = False) -> Iterator[NDArray]:
    """For each category the modelled table, filled without it, or the fills would give its level away.

    Where it is a gap, that is the usual fill. Outlying numbers are replaced.
    """
    seen, posterior = np.asarray(model.scale.modelled(model.table)), model.posterior
    unknown = np.isnan(seen) | (model.table.sides.reshape(seen.shape) != 0)
    unknown.flat[model.review().flagged.places] = True
    if gaps_only:
        yield from repeat(np.where(unknown, posterior.dense(), seen))
    for means in means_without(posterior, as_observations(seen), [category.cols for category in categories]):
        yield np.where(unknown, means, seen)


def _best(category: Category, chances: NDArray) -> NDArray:
    """The likeliest level; of ordered ones, the median."""
    return (chances.cumsum(axis=1) < 0.5).sum(axis=1) if category.ordered else chances.argmax(axis=1)


def _rarity(codes: NDArray, chances: NDArray) -> NDArray:
    """The chance of a level as unlikely as the observed one; 1 for a gap."""
    own = np.take_along_axis(chances, codes[:, None], axis=1)
    return np.where(codes < 0, 1, np.sum(chances * (chances <= own), axis=1))
