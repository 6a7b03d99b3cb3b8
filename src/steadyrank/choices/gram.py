"""The Gram matrix of the choices, as its leading directions and its largest entries. It is never formed."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from steadyrank.backends.cpu.kernels.lanes import padded
from steadyrank.backends.cpu.kernels.overlaps import largest_products
from steadyrank.backends.cpu.kernels.sparse import sample
from steadyrank.backends.cpu.products import product
from steadyrank.backends.cpu.sparse import SparseBlock
from steadyrank.backends.cpu.threads import parallel_map, ranges, thread_count
from steadyrank.choices.histories import row_of_each
from steadyrank.core.observations import Observations

PARTNERS = 24
# Pairs of choices within a row that the links may count: so many for each choice, or the minimum.
_PAIRS_EACH, _LEAST_PAIRS = 32, 1 << 25
_ROUNDING = 1e-5  # of the largest eigenvalue, in single precision


def gram_times(block: SparseBlock, thin: NDArray) -> NDArray:
    return block.transposed_times(block.values, block.times(block.values, thin))


def sharpened(block: SparseBlock, loadings: NDArray) -> NDArray:
    """One step of subspace iteration on Z'Z, where Z is `block`.

    The result is Z'U, where U is an orthonormal basis of Z @ loadings, turned so that its own columns are
    orthogonal: Nyström's approximation. U'U comes from the columns' side, so rows cost no dense algebra.
    """
    basis = loadings / np.maximum(np.linalg.norm(loadings, axis=0), 1e-30)
    image = gram_times(block, basis)
    sizes, axes = _spectrum(product(basis.T, image))
    whitening = axes / np.sqrt(sizes)
    _, turn = _spectrum(whitening.T @ product(image.T, image) @ whitening)
    return product(image, (whitening @ turn).astype(np.float32))


def _spectrum(symmetric: NDArray) -> tuple[NDArray, NDArray]:
    """Falling eigenvalues and their vectors, without those that are rounding."""
    sizes, axes = np.linalg.eigh(symmetric.astype(float))
    kept = np.flatnonzero(sizes > _ROUNDING * sizes[-1])[::-1]
    return sizes[kept], axes[:, kept]


def light_rows(lengths: NDArray) -> NDArray:
    """The shortest rows, whose pairs of choices take time in proportion to the data."""
    order = np.argsort(lengths, kind="stable")
    budget = max(_PAIRS_EACH * int(lengths.sum()), _LEAST_PAIRS)
    light = np.zeros(len(lengths), bool)
    light[order[np.cumsum(lengths[order].astype(float) ** 2) <= budget]] = True
    return light


def largest_entries(scaled: csr_array) -> tuple[NDArray, NDArray]:
    """For each column of Z'Z, where its largest entries off the diagonal are, and their values; 0 if none."""
    width, by_column = scaled.shape[1], scaled.T.tocsr()
    partners, entries = np.zeros((width, PARTNERS), np.uint32), np.zeros((width, PARTNERS), np.float32)
    left, right = (
        (m.indptr.astype(np.int64), m.indices.astype(np.uint32), m.data) for m in (by_column, scaled)
    )
    edges = np.searchsorted(by_column.indptr, np.linspace(0, scaled.nnz, 4 * thread_count() + 1))
    parallel_map(
        lambda k: largest_products(edges[k], edges[k + 1], left, right, partners, entries),
        range(len(edges) - 1),
    )
    return partners, entries


def at_partners(left: NDArray, right: NDArray, partners: NDArray) -> NDArray:
    """The entries of `left @ right.T` in the places that `partners` lists for each row."""
    left, right = padded(left, np.float32), padded(right, np.float32)
    indptr, out = np.arange(len(left) + 1) * partners.shape[1], np.empty(partners.size, np.float32)
    parallel_map(
        lambda span: sample(*span, indptr, partners.ravel(), left, right, out),
        ranges(len(left), partners.shape[1]),
    )
    return out.reshape(partners.shape)


def block_of(matrix: csr_array) -> SparseBlock:
    return SparseBlock(Observations(row_of_each(matrix), matrix.indices, matrix.data, matrix.shape))
