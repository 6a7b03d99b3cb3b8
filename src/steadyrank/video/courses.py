"""How the background changes over time, found by principal component pursuit."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import steadyrank
from steadyrank.backends.cpu.kernels.pictures import Floats
from steadyrank.backends.cpu.kernels.projection import CLEAR_SHARE, MEDIANS_PER_CLEAR, project, size_at
from steadyrank.video.regression import SIGMAS_PER_MEDIAN, Regression, typical_size

_MAX_RANK = 10
_FRAMES_PER_RANK = 4  # with fewer, a pixel's fit could not tell its outliers
_STANDS_OUT = 5.0  # in median absolute residuals
_WORTHWHILE = 0.9  # a broad component leaves at most this share of the usual residual
LARGE = 0.15  # of a frame
_SAME_PICTURE = 0.5  # the least correlation between a picture and itself in another light
_DIMMED = 0.5
_STARTS = 24
_TOLERANCE = 1e-2


class Courses(NamedTuple):
    """Orthonormal `rows` of one value a frame, strongest first."""

    rows: Floats
    spreads: Floats  # the root mean square of the pixels' coefficients on each row
    broad: int  # how many of them the objects cannot be mistaken for
    frames: NDArray[np.intp]  # those that the rows cover: no large object hides the background in them


def time_courses(matrix: Floats, least_noise: float) -> Courses:
    """The time courses that span the background of `matrix`, which is pixels x frames."""
    pixels, frames = matrix.shape
    if _is_black(matrix, least_noise):  # it says nothing about time, so take it to be steady
        steady = np.full((1, frames), frames**-0.5, np.float32)
        return Courses(steady, np.ones(1, np.float32), 1, np.arange(frames))
    rough, broad, kept = _broad_background(matrix, least_noise)
    matrix, frames = matrix[:, kept], len(kept)
    change = matrix - rough
    emptied = np.where(np.abs(change) > _STANDS_OUT * _usual(change, least_noise), rough, matrix)
    noise = max(least_noise, SIGMAS_PER_MEDIAN * float(np.median(np.abs(change))))
    edge = noise * (pixels**0.5 + frames**0.5)  # noise alone has singular values up to here
    if (max_rank := _max_rank(frames)) > 1:
        solution = steadyrank.pcp(emptied, tol=_TOLERANCE, progress=False)
        rank = min(max_rank, int(np.sum(solution.s > edge)))
        if rank >= broad:
            return Courses(*_scaled(solution.Vt[:rank], solution.s[:rank], pixels), broad, kept)
    # Pursuit shrinks away a component that only a few frames or pixels show.
    _, values, rows = np.linalg.svd(emptied, full_matrices=False)
    return Courses(*_scaled(rows[:broad], values[:broad], pixels), broad, kept)


def _max_rank(frames: int) -> int:
    return max(1, min(_MAX_RANK, frames // _FRAMES_PER_RANK))


def _is_black(matrix: Floats, least_noise: float) -> bool:
    """Whether nearly every pixel is mostly within noise of zero, and so is most of every frame."""
    noise = max(least_noise, float(np.median(typical_size(np.diff(matrix, append=matrix[:, :1])))))
    return bool(max(np.quantile(typical_size(matrix), 0.99), typical_size(matrix.T).max()) <= 2 * noise)


def _scaled(rows: Floats, singular_values: Floats, pixels: int) -> tuple[Floats, Floats]:
    return rows.astype(np.float32), np.maximum(singular_values / pixels**0.5, 1e-6).astype(np.float32)


def _broad_background(matrix: Floats, least_noise: float) -> tuple[Floats, int, NDArray[np.intp]]:
    """A first fit from components that change most of a frame or a pixel most of the time.

    Pursuit alone takes a large or slow object for background, since that is of low rank too. But light
    changes most of a frame, and an escalator changes its pixels most of the time; an object does neither.
    A near object does change most of a frame. So before the rank grows, frames that the present rank explains
    but for a large object are set aside, up to half of all. Returns the fit, its rank and the frames kept.
    """
    frames = np.ascontiguousarray(matrix.T)
    kept, spare = np.arange(len(frames)), len(frames) // 2
    steps = typical_size(np.diff(matrix, append=matrix[:, :1]))
    noise = max(least_noise, SIGMAS_PER_MEDIAN * float(np.median(steps)) / 2**0.5)
    live = live_pixels(matrix, least_noise)
    images, weights = np.median(frames, axis=0)[None], np.ones((len(frames), 1), np.float32)
    usual_brightness = np.linalg.norm(images)
    best, least, rank = np.zeros_like(frames), np.full(len(frames), np.inf), 0
    while rank < _max_rank(len(kept)):
        weights, misses = _project_all(frames, images, weights, noise)
        usual = np.maximum(typical_size(misses.T), least_noise)
        hidden = hidden_shares(frames[:, live], misses[:, live], usual[live])
        # Shadow agrees with any picture that is dimmed to black, so such a fit explains nothing.
        hidden[np.linalg.norm(frames - misses, axis=1) < _DIMMED * usual_brightness] = 0
        dropped = np.argsort(-hidden)[: min(spare, np.count_nonzero(hidden > LARGE))]
        frames, misses, weights, kept, best, least = (
            np.delete(each, dropped, axis=0) for each in (frames, misses, weights, kept, best, least)
        )
        spare -= len(dropped)
        if rank:
            clipped = np.clip(misses.T, -(usual := _usual(misses.T, least_noise)), usual)
            images = np.vstack([images, clipped @ np.linalg.eigh(clipped.T @ clipped)[1][:, -1]])
            weights = np.pad(weights, ((0, 0), (0, 1)))
        for _ in range(2):
            weights, _ = _project_all(frames, images, weights, noise)
            _, values, rows = np.linalg.svd(np.linalg.qr(images.T, mode="r") @ weights.T, full_matrices=False)
            coefficients, change, _ = Regression(*_scaled(rows, values, len(matrix)), rank + 1).fit(frames.T)
            images, weights = np.ascontiguousarray(coefficients.T), rows.T
        left = np.log(_usual(change, least_noise)).mean(axis=0)  # a few badly fitted pixels must not decide
        if np.exp((left - least).mean()) > _WORTHWHILE * (1 - 1 / len(kept)) ** 2:
            break
        best, least, rank = frames - change.T, left, rank + 1
    return best.T, rank, kept


def _project_all(frames: Floats, images: Floats, weights: Floats, noise: float) -> tuple[Floats, Floats]:
    """Each frame's weights and misses, starting from the best of the earlier `weights`."""
    starts, misses = typical_weights(weights), np.empty_like(frames)
    return np.array(
        [project(own, images, starts, noise, out) for own, out in zip(frames, misses, strict=True)]
    ), misses


def typical_weights(weights: Floats) -> Floats:
    """A few frames' weights, for other frames to start from."""
    return np.ascontiguousarray(weights[:: -(-len(weights) // _STARTS)])


def live_pixels(matrix: Floats, least_noise: float) -> NDArray[np.bool_]:
    """All but black bars and burnt-out sky, which agree with any view."""
    low, high = matrix.min(axis=1), matrix.max(axis=1)
    margin = 0.02 * (high.max() - low.min())
    return (high - low > least_noise) | ((low > low.min() + margin) & (high < high.max() - margin))


def hidden_shares(frames: Floats, misses: Floats, usual: Floats) -> NDArray:
    """The share of each frame that objects hide: it stands out from the rest, and shows another picture."""
    shares, sizes = np.zeros(len(frames)), np.abs(misses, order="C")
    if sizes.size:
        clear = MEDIANS_PER_CLEAR * np.array([size_at(own, CLEAR_SHARE) for own in sizes])
        changed = sizes > _STANDS_OUT * np.maximum(clear[:, None], usual)
        for at in np.flatnonzero(changed.mean(axis=1) > LARGE):
            seen = frames[at, changed[at]]
            if not same_picture(seen, seen - misses[at, changed[at]]):
                shares[at] = changed[at].mean()
    return shares


def same_picture(seen: Floats, expected: Floats) -> bool:
    """Whether the values correlate as those of one picture in two lights do."""
    seen, expected = seen - seen.mean(), expected - expected.mean()
    return bool(seen @ expected > _SAME_PICTURE * np.linalg.norm(seen) * np.linalg.norm(expected))


def _usual(change: Floats, least_noise: float) -> Floats:
    """For each cell, the larger of the median change at its pixel and that in its frame."""
    return np.maximum(typical_size(change)[:, None], np.maximum(typical_size(change.T), least_noise))
