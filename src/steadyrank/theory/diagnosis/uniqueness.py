"""The strict dual certificate of Candes, Li, Ma and Wright, for principal component pursuit with weight w.

Take Y on the observed cells, equal to w sign(S) on the errors, with P_T Y = U V'. If ||Y - U V'||_2 < 1,
abs(Y) < w on the clean cells, and ||P_Omega P_T|| < 1, then (L, S) is the only optimum.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.linalg import LinearOperator, cg

from steadyrank.convex.duality.dual import Dual, norm_bound
from steadyrank.theory.diagnosis.tangent import Tangent

_AIM, _GOOD_ENOUGH = 0.97, 0.995
_MAX_STEPS, _DIRECTIONS, _MAX_CG_STEPS = 100, 32, 500
_ROUGH, _EXACT = 1e-4, 1e-10


class DualCertificate(NamedTuple):
    """A proof needs both figures below 1. Failing to find one proves nothing."""

    spectral: float
    """An upper bound on ||Y - U V'||_2."""
    cells: float
    """The largest abs(Y) / w in a clean cell."""

    @property
    def strict(self) -> bool:
        return self.spectral < 1 and self.cells < 1


class _Remainder(Dual):
    """Y - U V'."""

    left: NDArray
    right: NDArray

    def times(self, right: NDArray) -> NDArray:
        return super().times(right) - self.left @ (self.right.T @ right)

    def transposed_times(self, left: NDArray) -> NDArray:
        return super().transposed_times(left) - self.right @ (self.left.T @ left)


def find_certificate(clean: Tangent, errors: coo_array, weight: float) -> DualCertificate | None:
    """Start from the least Y, and press its large cells and singular values down by projected gradient.

    None if no Y with P_T Y = U V' was found.
    """
    fixed = Tangent(clean.left, clean.right, errors)
    signs = weight * np.sign(fixed.block.values)
    wanted = np.vstack([0 * clean.left, clean.right]) - fixed.project(signs)

    def remainder(values: NDArray) -> _Remainder:
        matrix = _Remainder([(clean.block, values), (fixed.block, signs)])
        matrix.left, matrix.right = clean.left, clean.right
        return matrix

    start = _meet(clean, np.zeros_like(clean.block.values), wanted, _ROUGH)
    if start is None:
        return None
    values = ahead = start
    directions = np.random.default_rng(0).standard_normal((len(clean.right), min(_DIRECTIONS, *errors.shape)))
    for step in range(_MAX_STEPS):
        matrix = remainder(ahead)
        for _ in range(2 if step else 15):
            images = np.linalg.qr(matrix.times(directions))[0]
            directions, sizes, turn = np.linalg.svd(matrix.transposed_times(images), full_matrices=False)
        if sizes[0] < _GOOD_ENOUGH - 0.01 and np.abs(ahead).max() < _GOOD_ENOUGH * weight:
            break
        excess = clean.block.sample(images @ turn.T * np.maximum(sizes - _AIM, 0), directions)
        excess += ahead - ahead.clip(-_AIM * weight, _AIM * weight)
        if (moved := _meet(clean, ahead - excess / 2, wanted, _ROUGH)) is None:
            return None
        values, ahead = moved, moved + step / (step + 3) * (moved - values)
    if (found := _meet(clean, ahead, wanted, _EXACT)) is None:
        return None
    spectral, _ = norm_bound(remainder(found), 1.0, 1e-2, insist=True)
    return DualCertificate(float(spectral), float(np.abs(found).max() / weight))


def _meet(clean: Tangent, values: NDArray, wanted: NDArray, accuracy: float) -> NDArray | None:
    """The values nearest to these whose projection on T is `wanted`."""

    def gram(flat: NDArray) -> NDArray:
        return clean.project(clean.entries(flat.reshape(wanted.shape))).ravel()

    operator = LinearOperator((wanted.size, wanted.size), gram, dtype=float)
    shortfall = (wanted - clean.project(values)).ravel()
    point, failed = cg(operator, shortfall, rtol=0, atol=accuracy, maxiter=_MAX_CG_STEPS)
    return None if failed else values + clean.entries(point.reshape(wanted.shape))
