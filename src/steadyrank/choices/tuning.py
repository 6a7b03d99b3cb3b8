"""Choose the shrinkage on held-out choices."""

from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from steadyrank.choices.histories import row_of_each, without_cells
from steadyrank.choices.lists import Ranker
from steadyrank.choices.model import ChoiceModel, Shrinkage

LIST = 10
_HELD_SHARE = 0.15
_MOST_ROWS, _MOST_CHOICES = 3000, 120_000  # of the rows that are tuned on
_FEWEST_HELD = 100  # with fewer, the defaults are a better guess than the search
_LEAST_LIFT = 1.25  # over lists drawn at random
_LADDERS = {
    "floor": (1.0, 0.4),
    "link_weight": (0.0, 0.6, 1.2),
    "ridge": (0.08, 0.2, 0.5, 1.25, 3.0, 8.0),
    "novelty": (-0.1, 0.0, 0.1, 0.2, 0.3),
}
_GAINS = 1 / np.log2(np.arange(2, LIST + 2))


def hold_out(histories: csr_array, rng: np.random.Generator) -> tuple[csr_array, csr_array]:
    """The choices to fit, and those to tune on: some from each of a sample of rows, which all keep one."""
    lengths = np.diff(histories.indptr)
    rows = rng.permutation(np.flatnonzero(lengths > 1))[:_MOST_ROWS]
    rows = rows[: max(np.searchsorted(np.cumsum(lengths[rows]), _MOST_CHOICES), _MOST_ROWS // 10)]
    held = np.zeros(histories.nnz, bool)
    for start, length, count in zip(
        histories.indptr[rows], lengths[rows], rng.binomial(lengths[rows], _HELD_SHARE), strict=True
    ):
        held[start + rng.permutation(length)[: min(count, length - 1)]] = True
    return without_cells(histories, held), without_cells(histories, ~held)


def tuned(model: ChoiceModel, kept: csr_array, held: csr_array) -> ChoiceModel:
    """Walk along each setting in turn for as long as NDCG rises, and record the recall."""
    rows = np.flatnonzero(np.diff(held.indptr))
    if not len(rows):
        return model
    width, wanted = held.shape[1], np.diff(held.indptr)[rows]
    cells = row_of_each(held).astype(np.int64) * width + held.indices
    ideal = np.cumsum(_GAINS)[wanted.clip(max=LIST) - 1]

    def hits(cols: NDArray) -> NDArray:
        asked = rows[:, None] * width + cols
        return (cols >= 0) & (cells[np.searchsorted(cells, asked).clip(max=len(cells) - 1)] == asked)

    def ranker(shrinkage: Shrinkage) -> Ranker:
        return Ranker(replace(model, shrinkage=shrinkage))

    @cache
    def hits_under(shrinkage: Shrinkage) -> NDArray:
        return hits(ranker(shrinkage).best(kept, rows, LIST, barred=kept).cols)

    def ndcg(shrinkage: Shrinkage) -> float:
        return float(np.mean(hits_under(shrinkage) @ _GAINS / ideal))

    best = model.shrinkage
    for name, ladder in _LADDERS.items() if held.nnz >= _FEWEST_HELD else ():
        at, start = ladder.index(getattr(best, name)), best
        for steps in ladder[at + 1 :], ladder[:at][::-1]:
            for value in steps:
                if ndcg(trial := start._replace(**{name: value})) <= ndcg(best):
                    break
                best = trial
            if best != start:
                break
    popular = hits(ranker(best).best(csr_array(kept.shape, dtype=np.float32), rows, LIST, barred=kept).cols)
    recalls = (float(np.mean(found.sum(axis=1) / wanted)) for found in (hits_under(best), popular))
    open_ = np.count_nonzero(model.counts) - np.diff(kept.indptr)[rows]
    by_chance = float(np.sum(wanted * LIST / open_.clip(LIST)))
    informative = hits_under(best).sum() > max(_LEAST_LIFT * by_chance, by_chance + 4 * by_chance**0.5)
    return replace(
        model,
        shrinkage=best,
        recall=next(recalls),
        popular_recall=next(recalls),
        informative=bool(informative),
    )
