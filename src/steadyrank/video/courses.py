"""How the background changes over time, found by principal component pursuit."""

from typing import NamedTuple

import numpy as np

import steadyrank
from steadyrank.backends.cpu.kernels.video import Floats
from steadyrank.video.regression import SIGMAS_PER_MEDIAN, Regression, typical_size

_MAX_RANK = 10
_FRAMES_PER_RANK = 4  # with fewer, a pixel's fit could not tell its outliers
_STANDS_OUT = 5.0  # in median absolute residuals
_WORTHWHILE = 0.9  # a broad component leaves at most this share of the usual residual
_TOLERANCE = 1e-2


class Courses(NamedTuple):
    """Orthonormal `rows` of one value a frame, strongest first."""

    rows: Floats
    spreads: Floats  # the root mean square of the pixels' coefficients on each row
    broad: int  # how many of them the objects cannot be mistaken for


def time_courses(matrix: Floats, least_noise: float) -> Courses:
    """The time courses that span the background of `matrix`, which is pixels x frames."""
    pixels, frames = matrix.shape
    if _is_black(matrix, least_noise):  # it says nothing about time, so take it to be steady
        return Courses(np.full((1, frames), frames**-0.5, np.float32), np.ones(1, np.float32), 1)
    max_rank = max(1, min(_MAX_RANK, frames // _FRAMES_PER_RANK))
    rough, broad = _broad_background(matrix, max_rank, least_noise)
    change = matrix - rough
    emptied = np.where(np.abs(change) > _STANDS_OUT * _usual(change, least_noise), rough, matrix)
    noise = max(least_noise, SIGMAS_PER_MEDIAN * float(np.median(np.abs(change))))
    edge = noise * (pixels**0.5 + frames**0.5)  # noise alone has singular values up to here
    if max_rank > 1:
        solution = steadyrank.pcp(emptied, tol=_TOLERANCE, progress=False)
        rank = min(max_rank, np.count_nonzero(solution.s > edge))
        if rank >= broad:
            return _courses(solution.Vt[:rank], solution.s[:rank], pixels, broad)
    # Pursuit shrinks away a component that only a few frames or pixels show.
    _, values, rows = np.linalg.svd(emptied, full_matrices=False)
    return _courses(rows[:broad], values[:broad], pixels, broad)


def _is_black(matrix: Floats, least_noise: float) -> bool:
    """Whether nearly every pixel is mostly within noise of zero, and so is most of every frame."""
    noise = max(least_noise, float(np.median(typical_size(np.diff(matrix, append=matrix[:, :1])))))
    return bool(max(np.quantile(typical_size(matrix), 0.99), typical_size(matrix.T).max()) <= 2 * noise)


def _courses(rows: Floats, singular_values: Floats, pixels: int, broad: int) -> Courses:
    spreads = np.maximum(singular_values / pixels**0.5, 1e-6)
    return Courses(rows.astype(np.float32), spreads.astype(np.float32), broad)


def _broad_background(matrix: Floats, max_rank: int, least_noise: float) -> tuple[Floats, int]:
    """A first fit, and its rank, from components that change most of a frame or a pixel most of the time.

    Pursuit alone takes a large or slow object for background, since that is of low rank too. But light
    changes most of a frame, and an escalator changes its pixels most of the time; an object does neither.
    """
    images = np.median(matrix, axis=1)[None]
    best, least = np.zeros_like(matrix), np.inf
    for rank in range(1, max_rank + 1):
        for _ in range(2):
            courses = Regression(images).fit(matrix.T).coefficients.T
            basis = np.linalg.qr(images.T, mode="r")
            _, values, rows = np.linalg.svd(basis @ courses, full_matrices=False)
            coefficients, change, _ = Regression(*_courses(rows, values, len(matrix), rank)).fit(matrix)
            images = coefficients.T
        usual = _usual(change, least_noise)
        left = float(np.exp(np.log(usual).mean()))  # a few badly fitted pixels must not decide
        if left > _WORTHWHILE * least * (1 - 1 / matrix.shape[1]) ** 2:
            return best, rank - 1
        best, least = matrix - change, left
        clipped = np.clip(change, -usual, usual)
        images = np.vstack([images, clipped @ np.linalg.eigh(clipped.T @ clipped)[1][:, -1]])
    return best, max_rank


def _usual(change: Floats, least_noise: float) -> Floats:
    """For each cell, the larger of the median change at its pixel and that in its frame."""
    return np.maximum(typical_size(change)[:, None], np.maximum(typical_size(change.T), least_noise))
