"""Synthetic clips whose background and masks are known."""

import numpy as np
import scipy.ndimage


def texture(rng, shape, grain=2.0):
    """Smooth random values from 0 to 1."""
    field = scipy.ndimage.gaussian_filter(rng.standard_normal(shape), grain, axes=(0, 1), mode="wrap")
    return (field - field.min()) / np.ptp(field)


def backgrounds(kind, count, shape, rng):
    picture = 50 + 110 * texture(rng, shape)
    time = np.arange(count).reshape(-1, *[1] * len(shape))
    across = np.linspace(0, 1, shape[1]).reshape(1, -1, *[1] * (len(shape) - 2))
    if kind == "drift":  # brighter over time, and the light moves from one side to the other
        return picture * (0.7 + 0.5 * time / count + 0.5 * (across - 0.5) * np.cos(3 * time / count))
    if kind == "switch":  # an uneven lamp is on for a third of the clip
        return picture * np.where(abs(time / count - 0.5) < 1 / 6, 0.9 + 0.5 * across, 0.6)
    if kind == "cut":
        return np.where(time < 0.6 * count, picture, 50 + 110 * texture(rng, shape))
    if kind == "flicker":
        return picture * rng.uniform(0.7, 1.2, time.shape)
    if kind == "periodic":  # stripes run along a band, as on an escalator
        return picture + 35 * (abs(across - 0.5) < 0.15) * np.sin(80 * across + 2 * np.pi * time / 10)
    return picture + 0 * time


def clip(
    kind="still", count=120, shape=(60, 80), *, objects=2, size=0.22, laps=3, contrast=70, noise=2, seed=0
):
    """Frames as floats on a scale of 255, their backgrounds, and the masks of discs that cross them."""
    rng = np.random.default_rng(seed)
    background = backgrounds(kind, count, shape, rng)
    frames, masks = background.copy(), np.zeros((count, *shape[:2]), bool)
    rows, cols = np.indices(shape[:2])
    radius = size * shape[0] / 2
    for number in range(objects):
        row, phase, speed = shape[0] * (number + 1) / (objects + 1), rng.random(), 1 + 0.15 * number
        paint = (-1) ** number * contrast * (0.6 + 0.6 * texture(rng, shape))
        for time in range(count):
            col = (phase + laps * speed * time / count) % 1 * shape[1]
            disc = np.hypot(rows - row, cols - col) < radius
            frames[time][disc] = (background[time] + np.roll(paint, int(col), axis=1))[disc]
            masks[time] |= disc
    return frames + noise * rng.standard_normal(frames.shape), background, masks


def as_bytes(frames):
    return np.clip(np.rint(frames), 0, 255).astype(np.uint8)


def f_measure(found, truth):
    found = np.asarray(found)
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


def painted(background, masks, colour=(200, 40, 40), noise=2, seed=0):
    """Colour bytes, with opaque objects where `masks` says."""
    rng = np.random.default_rng(seed)
    paint = np.array(colour) * (0.8 + 0.4 * texture(rng, background.shape[1:]))
    return as_bytes(np.where(masks[..., None], paint, background) + rng.normal(0, noise, background.shape))


def yard(count=80, shape=(72, 96), seed=0):
    """A still colour background, and the masks of a disc that crosses it twice."""
    rng = np.random.default_rng(seed)
    picture = 40 + 90 * texture(rng, (*shape, 3), 4) + 70 * texture(rng, (*shape, 1), 1)
    masks = clip(count=count, shape=shape, objects=1, laps=2, seed=seed)[2]
    return np.repeat(picture[None], count, axis=0), masks


def filmed(frames, shifts, degrees=0, margin=8):
    """What a camera sees that is moved by each of `shifts`, (down, across), and turned."""
    seen = []
    for frame, shift, angle in zip(
        frames, shifts, np.broadcast_to(np.radians(degrees), len(frames)), strict=True
    ):
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        middle = np.array(frame.shape[:2]) / 2
        planes = np.moveaxis(np.atleast_3d(frame).astype(float), 2, 0)
        moved = [
            scipy.ndimage.affine_transform(
                plane, turn, middle - turn @ middle + shift, order=1, mode="grid-wrap"
            )
            for plane in planes
        ]
        seen.append(np.dstack(moved).reshape(frame.shape)[margin:-margin, margin:-margin])
    return np.array(seen) > 0.5 if frames.dtype == bool else as_bytes(seen)
