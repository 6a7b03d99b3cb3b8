"""Small decompositions, and orthonormal bases of thin matrices whose rows may be shared among blocks."""

from collections.abc import Callable

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from steadyrank.backends.cpu.products import product

Total = Callable[[NDArray], NDArray]


def unshared(matrix: NDArray) -> NDArray:
    """The `total` of column factors, which every block holds whole."""
    return matrix


def svd(matrix: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The thin SVD of a dense matrix, by the slower LAPACK driver if the quick one does not converge."""
    try:
        return np.linalg.svd(matrix, full_matrices=False)
    except np.linalg.LinAlgError:
        return scipy.linalg.svd(matrix, full_matrices=False, lapack_driver="gesvd")


def whitener(gram: NDArray) -> NDArray:
    """W such that X @ W is an orthonormal basis, given X.T @ X. Directions lost to rounding are dropped."""
    gram = np.asarray(gram)  # it is small, so a device hands it to the host
    floor, squares = 300 * np.finfo(gram.dtype).eps, gram.diagonal()
    upper, failed = scipy.linalg.lapack.dpotrf(gram)
    if len(gram) and not failed and min((upper.diagonal() ** 2 / squares).tolist()) > 30 * floor:
        return scipy.linalg.lapack.dtrtri(upper, overwrite_c=True)[0]
    scale = 1 / np.sqrt(np.where(squares > 0, squares, np.inf), dtype=float)
    values, vectors = np.linalg.eigh(scale[:, None] * gram * scale)
    return scale[:, None] * vectors[:, values > floor] / np.sqrt(values[values > floor])


def orthonormal(matrix: NDArray, total: Total = unshared) -> NDArray:
    return product(matrix, whitener(total(product(matrix.T, matrix))).astype(matrix.dtype))
