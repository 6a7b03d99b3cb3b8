"""The dense solver's thresholded SVD of a matrix X that it sees once, panel by panel.

Usually it is taken within a basis, which one step of subspace iteration renews. Where many singular values
crowd at the threshold that basis lags, and the Gram matrix of the whole X is both exact and no dearer.
"""

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.block import Block, Panel
from steadyrank.backends.cpu.products import product
from steadyrank.backends.linalg import orthonormal, whitener
from steadyrank.convex.duality.problem import Problem
from steadyrank.convex.factors import Factors

_CROWDED, _WIDENING = 0.85, 1.3  # a last singular value this near the threshold widens the spare basis so
_NEAR = 0.6  # in thresholds; a basis that reaches below this keeps up
_WORTH = 2.0  # sweeps within a lagging basis that one exact sweep saves
_EIGH, _SMALL_PRODUCTS = 50, 40  # their cost in a large product's multiplications, per entry of a cube
_GRAM_ERROR = 1e-4  # of a singular value at the threshold


class Thresholder:
    """The low-rank matrix is `left @ right.T`, and also `left` times the matrix of the `small` factors.

    With `whole`, the `basis` holds only the directions so strong that their rounding would swamp the others.
    """

    def __init__(self, problem: Problem, block: Block, start: Factors) -> None:
        self.problem, self.block = problem, block
        self.left, self.right = block.prepare(start.scaled_left()), block.prepare(start.right)
        self.small = start._replace(left=np.diag(1 / start.values))
        self.rng, self.least_spare, self.whole = np.random.default_rng(0), 0, False
        self.size = min(max(start.rank + 16, min(block.shape[1] // 16, 64), 24), block.shape[1])
        self.basis = self._widened(start.right)

    @property
    def values(self) -> NDArray:
        return self.small.values

    def factors(self) -> Factors:
        """Orthonormal to the working precision."""
        return self.small._replace(left=product(self.left, self.block.prepare(self.small.left)))

    def move_to(self, block: Block) -> None:
        """To another precision."""
        self.block, self.left, self.right = block, block.prepare(self.left), block.prepare(self.right)

    def begin(self) -> None:
        (height, width), self.basis = self.block.shape, self.block.prepare(self.basis)
        self.image = self.block.empty((height, self.basis.shape[1] + self.whole * width), self.block.dtype)

    def take(self, panel: Panel, target: NDArray) -> NDArray:
        """Keep a panel of `image`, and return its share of the products.

        The image is X basis, and with `whole` also the rest of X.
        """
        image, count = self.image[panel.rows], self.basis.shape[1]
        along = np.matmul(target, self.basis, out=image[:, :count])
        if not self.whole:
            return np.concatenate([target.T @ image, image.T @ image])
        np.subtract(target, along @ self.basis.T, out=image[:, count:])
        return image.T @ image

    def finish(self, products: NDArray, terms: int, step: float, late: bool) -> None:
        """Threshold X / `terms` at `step` / `terms`, and choose the next basis."""
        width = self.block.shape[1]
        # In double precision: when the image is nearly of lower rank, these products cancel.
        if self.whole:
            strong, gram = np.asarray(self.basis, float), np.asarray(products, float)
            for _ in range(2):  # X = image @ [strong, I]'
                gram = (strong @ gram[:-width] + gram[-width:]).T
            singular, basis = _roots(gram)
            to_left = np.vstack([strong.T @ basis, basis]) / singular
        else:
            to_orthonormal = whitener(products[width:])
            projected = product(products[:width].astype(float), to_orthonormal)
            singular, rotation = _roots(product(projected.T, projected))
            basis, to_left = product(projected, rotation / singular), product(to_orthonormal, rotation)
        values, _ = self.problem.shrink(singular / terms, step / terms)
        self._keep(Factors(to_left[:, : len(values)], values, basis[:, : len(values)]))
        found = singular[: self.size] / step
        last = found[-1] if len(found) else 0
        self._resize(len(found), late and last > _CROWDED and not self.whole)
        count = self._too_strong(found) if last > _NEAR else 0
        self.whole = bool(last > _NEAR) and self._whole_pays(count)
        self.basis = basis[:, :count] if self.whole else self._widened(basis)

    def _keep(self, small: Factors) -> None:
        """The matrix is `image` times that of the `small` factors."""
        block = self.block
        if self.whole:
            self.left, self.right = block.times(self.image, small.scaled_left()), block.prepare(small.right)
            self.small = small._replace(left=np.diag(1 / small.values))
        else:
            self.left, self.right = self.image, block.prepare(product(small.right, small.scaled_left().T))
            self.small = small
        del self.image

    def _resize(self, found: int, lagging: bool) -> None:
        rank = len(self.values)
        if lagging:  # a direction outside the basis takes many sweeps to come into it
            self.least_spare = max(self.least_spare, int(_WIDENING * (found - rank)))
        full = rank + 2 >= self.size
        spare = max(self.least_spare, max(16, rank // 2) if full else max(8, rank // 8))
        self.size = min(rank + spare, self.block.shape[1])

    def _too_strong(self, over_threshold: NDArray) -> int:
        """The Gram matrix squares the singular values, and so their rounding."""
        bearable = min(_GRAM_ERROR, 0.1 * self.problem.tol) / np.finfo(self.block.dtype).eps
        return int(np.count_nonzero(over_threshold > bearable**0.5))

    def _whole_pays(self, strong: int) -> bool:
        height, width, size = self.block.height, self.block.shape[1], self.size
        whole = height * width * (width + 4 * len(self.values) + 8 * strong) + _EIGH * width**3
        within = height * size * (6 * width + size) + size**2 * (_EIGH * size + _SMALL_PRODUCTS * width)
        return whole < _WORTH * within

    def _widened(self, basis: NDArray) -> NDArray:
        """The first `size` columns of an orthonormal basis, made up with random directions."""
        missing = self.size - basis.shape[1]
        if missing <= 0:
            return basis[:, : self.size]
        fresh = self.rng.standard_normal((len(basis), missing))
        return np.hstack([basis, orthonormal(fresh - basis @ (basis.T @ fresh))])


def _roots(gram: NDArray) -> tuple[NDArray, NDArray]:
    """The singular values, largest first, and the right vectors of a matrix with this Gram matrix."""
    squares, vectors = np.linalg.eigh(gram)
    lost = squares.searchsorted(1e-15 * squares[-1], "right") if len(squares) else 0
    return np.sqrt(squares[lost:][::-1]), vectors[:, lost:][:, ::-1]
