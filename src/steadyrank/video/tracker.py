"""A subspace of backgrounds that follows the frames, one gradient step at a time."""

from typing import NamedTuple

import numpy as np

from steadyrank.backends.cpu.kernels.pictures import Floats
from steadyrank.backends.cpu.kernels.projection import project, size_at
from steadyrank.backends.cpu.kernels.video import Mask, settle, track, window_means
from steadyrank.video.courses import LARGE, hidden_shares, live_pixels, same_picture
from steadyrank.video.masks import Evidence, Thresholds, contrasts, flat
from steadyrank.video.regression import SIGMAS_PER_MEDIAN
from steadyrank.video.sample import choose_probes
from steadyrank.video.scene import combined
from steadyrank.video.shake import Aligner, Motion, reach, shaken, steadied

_MAX_RANK = 4
_PROBES = 1200
_SLOWEST = 0.01  # rate of learning in the clear, a frame
_NEW_VIEW = 2.5  # times the usual residual, over half of a frame
_YOUNG = 5  # frames, in which a view's noise is not yet known
_EAGER, _STRIDE = 32, 3  # a view older than so many frames learns from one in three
_ESTABLISHED = 100  # frames that a view has served
_NEW_STANDING = 30
_REVIEW_STEP = 48  # frames between renewals of the aligner and the thresholds
_CAUTION = 1.4  # on the contrast, since a stream knows its background less well than a whole clip does
_HISTORY = 128  # frames of residuals that the contrast is judged by
_BRIGHTEST = 30.0  # units; beyond it they were taken from a dark frame
_FARTHEST = 0.2  # of the frame; beyond it the camera points elsewhere


class _FrameFit(NamedTuple):
    background: Floats
    misses: Floats  # at the probes
    noise: Floats  # the same
    evidence: Evidence
    mask: Mask


class Tracker:
    """Each image of the subspace began as a frame that the others could not explain: a view.

    A view has its own noise, and each of its pixels a standing: for how long it has been seen, less hidden.
    """

    def __init__(
        self, first: Floats, least_noise: float, sensitivity: float, watched: Mask | None, memory: int
    ) -> None:
        self._least_noise, self._sensitivity, self._memory = least_noise, sensitivity, memory
        self._images = np.zeros((_MAX_RANK, *first.shape), np.float32)
        self._variances = np.zeros_like(self._images)
        self._standings = np.zeros((_MAX_RANK, *first.shape[1:]), np.float32)
        self._images[0], self._rank, self._view = first, 1, 0
        self._born, self._used, self._count = [0] * _MAX_RANK, [0] * _MAX_RANK, 0
        self._served = [0] * _MAX_RANK
        self._weights = np.array([1, 0], np.float32)
        self._probes = choose_probes(first.shape, _PROBES)
        self._channels, self._pixels = np.divmod(self._probes, first[0].size)
        self._watched = np.ones(len(self._probes), bool) if watched is None else watched.ravel()[self._pixels]
        self._history, self._noted = np.zeros((_HISTORY, len(self._probes)), np.float32), 0
        self._before: list[Evidence] = []
        self._motion: Motion | None = None
        self._aim, self._background = np.zeros((2, 3)), first
        self.outdated = False  # whether to start afresh
        self._probe()

    def step(self, planes: Floats) -> Mask:
        """The mask of the next frame, which the subspace then learns from."""
        age = self._count - self._born[self._view]
        if self._count % _REVIEW_STEP == 0 or age in (0, 4, 16):
            self._review()
        shakes = self._motion is not None and reach(self._aim) > 1
        self._motion = motion = self._aligner.motion(planes, shakes, self._aim)
        self._aim = 0.5 * self._aim + (0 if motion is None else 0.5 * motion)
        learns = age < _EAGER or self._count % _STRIDE == 0
        if motion is not None:
            planes = steadied(planes, motion, self._background)
        values = planes.take(self._probes)
        self.outdated = (
            reach(self._aim) > _FARTHEST * min(planes.shape[1:]) or size_at(values, 0.5) > _BRIGHTEST
        )

        fit = self._fit(planes, values)
        if age > _YOUNG and self._took_new_view(planes, values, fit):
            fit = self._fit(planes, values)
        elif learns:
            self._learn(planes, fit, 1 if age < _EAGER else _STRIDE)
        self._before, self._background, self._count = [fit.evidence], fit.background, self._count + 1
        return fit.mask

    def background(self) -> Floats:
        return shaken(self._background, self._motion)

    def _probe(self) -> None:
        """Look up the noise and the images at the probes, after they have changed."""
        variances = flat(self._variances[self._view])
        colours = len(variances) == 3
        own = (
            variances.take(self._pixels, axis=1).sum(axis=0) / 3 if colours else variances.take(self._probes)
        )
        self._noise = np.sqrt(np.maximum(own, self._least_noise**2))
        self._design = np.ones((self._rank + 1, len(own)), np.float32)
        self._design[:-1] = flat(self._images)[: self._rank].take(self._probes, axis=1)
        self._design /= self._noise
        self._starts = np.eye(self._rank + 1, dtype=np.float32)  # each view, and the last frame's weights

    def _fit(self, planes: Floats, values: Floats) -> _FrameFit:
        """Find the weights of the images, the view that they favour, and the objects."""
        noise, scores = self._noise, np.empty_like(values)
        self._starts[-1] = self._weights
        self._weights = project(values / noise, self._design, self._starts, 1.0, scores)
        self._view = view = int(self._weights[:-1].argmax())
        self._used[view], self._served[view] = self._count, min(self._served[view] + 1, _ESTABLISHED)
        background, misses = combined(self._weights, self._images), scores * noise
        pixels = self._thresholds.weigh(planes, background, self._variances[view], misses)
        evidence = Evidence.of(shaken(pixels[None], self._motion)[0])
        return _FrameFit(background, misses, noise, evidence, evidence.mask(self._before))

    def _covered(self, fit: _FrameFit) -> Floats:
        return steadied(fit.evidence.covered(fit.mask)[None], self._motion)[0]

    def _took_new_view(self, planes: Floats, values: Floats, fit: _FrameFit) -> bool:
        """Add a view if most of the frame is misfitted, and no large object is the cause."""
        if size_at(fit.misses / fit.noise, 0.7) < _NEW_VIEW:
            return False
        live = live_pixels(np.stack([values, values - fit.misses]).T, _NEW_VIEW * self._least_noise)
        values, misses, noise = values[live], fit.misses[live], fit.noise[live]
        if SIGMAS_PER_MEDIAN * size_at(misses / noise, 0.5) < _NEW_VIEW:
            return False
        if hidden_shares(values[None], misses[None], noise / SIGMAS_PER_MEDIAN)[0] > LARGE:
            return False
        if same_picture(values, values - misses):
            standing = _NEW_STANDING if self._thresholds.are_swamped(misses) else self._memory
            self._add_view(_relit(planes, fit.background, self._covered(fit)), standing)
        else:
            self._add_view(planes, 0)
        return True

    def _add_view(self, picture: Floats, standing: float) -> None:
        """In a free place, or that of a passing view, or else of the one that has gone unused for longest."""
        place = self._rank if self._rank < _MAX_RANK else int(np.lexsort((self._used, self._served))[0])
        self._images[place], self._variances[place] = picture, self._variances[self._view]
        self._standings[place] = np.minimum(self._standings[self._view], standing)
        self._born[place] = self._used[place] = self._count + 1
        self._served[place] = 0
        self._rank, self._view = max(self._rank, place + 1), place
        self._weights = np.eye(self._rank + 1, dtype=np.float32)[place]
        self._probe()

    def _learn(self, planes: Floats, fit: _FrameFit, frames: int) -> None:
        """From one frame that stands for `frames`."""
        background, covered = fit.background, self._covered(fit)
        self._note(fit.misses * covered.take(self._pixels))
        rates = np.empty(covered.size, np.float32)
        settle(
            covered.ravel(),
            float(frames),
            float(self._memory),
            _SLOWEST,
            self._standings[self._view].ravel(),
            rates,
        )
        self._thresholds.learn(planes, background, rates, self._variances[self._view])
        weights = self._weights[:-1]
        # The least change of the images that takes up the residual. A dark frame says little about them.
        for image, share in zip(self._images, weights / max(float(weights @ weights), 0.25), strict=False):
            if abs(share) > 0.05:
                track(flat(planes), flat(background), rates, float(share), flat(image))
        self._probe()

    def _note(self, residuals: Floats) -> None:
        """Keep the residuals of objects, so that the contrast outlasts an empty scene."""
        if residuals.any():
            self._history[self._noted % _HISTORY] = residuals
            self._noted += 1

    def _review(self) -> None:
        order = sorted(range(self._rank), key=lambda view: view != self._view)
        self._aligner, own = Aligner(self._images[order]), self._watched
        history, noise = self._history[: self._noted, own], self._noise[own]
        found = contrasts(history, 2 * noise, self._channels[own], self._images.shape[1])
        self._thresholds = Thresholds(self._least_noise, _CAUTION * found, self._sensitivity)


def _relit(planes: Floats, background: Floats, covered: Floats) -> Floats:
    """The frame, but where it is covered, the background in the light of the surroundings."""
    # Far from any clear pixel, go by those within a factor of two: they are likely just lit otherwise.
    plausible = ((background < 2 * planes) & (planes < 2 * background)).all(axis=0)
    weights = np.maximum(covered <= 0.1, np.float32(0.05) * plausible, dtype=np.float32)
    radius = min(covered.shape) // 8

    def smooth(pictures: Floats) -> Floats:
        return np.array([window_means(weights * picture, radius) for picture in pictures])

    levels = np.abs(background)
    relit = background + levels * smooth(planes - background) / (smooth(levels) + np.float32(1e-3))
    return np.where(covered > 0.1, relit, planes)
