"""From histories to a `ChoiceModel`."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from steadyrank.backends.cpu.threads import serial_blas
from steadyrank.choices import gram
from steadyrank.choices.histories import scaled
from steadyrank.choices.model import ChoiceModel
from steadyrank.choices.tuning import hold_out, tuned
from steadyrank.core.memory import require_memory

RANK = 128
_STEPS = 2  # of subspace iteration before tuning; one more follows on all the choices
_LITTLE = 0.05  # a share of the choices that the links can do without


def fit_choices(histories: csr_array, *, rank: int | None = None, seed: int = 0) -> ChoiceModel:
    """Fit on all but some held-out choices, tune on those, and take them in with one more step."""
    rank, rng = min(rank or RANK, *histories.shape), np.random.default_rng(seed)
    height, width = histories.shape
    require_memory(
        4 * rank * (height + 6 * width) + 40 * histories.nnz,
        f"a model of choices with rank {rank}",
        "leave out rare rows and columns",
    )
    kept, held = hold_out(histories, rng)
    with serial_blas():
        model = tuned(_stepped(kept, np.zeros((width, 0), np.float32), rank, _STEPS, rng), kept, held)
        model, relink = replace(model, tuned_on=histories.nnz), held.nnz > _LITTLE * histories.nnz
        return _stepped(histories, model.loadings, rank, 1, rng, model, relink=relink)


def refresh_choices(model: ChoiceModel, histories: csr_array) -> ChoiceModel:
    """`model` for histories that have changed a little: one step from its loadings, without tuning.

    New columns come after the old. The step solves the rows against the old columns, and then every column
    against the rows.
    """
    start = np.pad(model.loadings, ((0, histories.shape[1] - len(model.loadings)), (0, 0)))
    with serial_blas():
        return _stepped(histories, start, model.rank, 1, np.random.default_rng(0), model)


def _stepped(
    histories: csr_array,
    loadings: NDArray,
    rank: int,
    steps: int,
    rng: np.random.Generator,
    earlier: ChoiceModel | None = None,
    *,
    relink: bool = True,
) -> ChoiceModel:
    counts = np.bincount(histories.indices, minlength=histories.shape[1])
    # Popular columns are scaled down, which penalises their coefficients more. Rare ones are all alike.
    col_scales = ((counts + counts[counts > 0].mean() / 2) ** -0.25).astype(np.float32)
    matrix = scaled(histories, col_scales)
    block = gram.block_of(matrix)
    if loadings.shape[1] < rank:
        noise = rng.standard_normal((len(counts), rank - loadings.shape[1]), np.float32)
        loadings = np.hstack([loadings, noise * np.sqrt(counts, dtype=np.float32)[:, None]])
    for _ in range(steps):
        loadings = gram.sharpened(block, loadings)
    fields: dict[str, Any] = {"counts": counts, "col_scales": col_scales, "loadings": loadings}
    if earlier and not earlier.shrinkage.link_weight:
        none = np.zeros((len(counts), 0), np.float32)
        fields |= {
            "partners": none.astype(np.uint32),
            "links": none,
            "link_shares": np.zeros(len(counts), np.float32),
        }
    elif relink:
        fields |= _links(matrix, loadings)
    return replace(earlier, **fields) if earlier else ChoiceModel(**fields)


def _links(matrix: csr_array, loadings: NDArray) -> dict[str, Any]:
    """The largest entries of the light rows' Gram matrix, less what the loadings expect of those rows."""
    light = gram.light_rows(np.diff(matrix.indptr))
    expected, shares = loadings, np.ones(len(loadings), np.float32)
    if not light.all():
        whole, matrix = np.bincount(matrix.indices, minlength=len(loadings)), matrix[light]
        shares = (np.bincount(matrix.indices, minlength=len(loadings)) / whole.clip(1)).astype(np.float32)
        expected = gram.gram_times(gram.block_of(matrix), loadings / (loadings**2).sum(axis=0))
    partners, entries = gram.largest_entries(matrix)
    links = np.where(entries > 0, entries - gram.at_partners(expected, loadings, partners), 0)
    return {"partners": partners, "links": links, "link_shares": shares}
