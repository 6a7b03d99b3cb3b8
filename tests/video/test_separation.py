import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from video.clips import as_bytes, clip, f_measure

from steadyrank.video import segments, separate
from steadyrank.video.regression import Regression

LIGHTS = ["still", "drift", "switch", "flicker", "cut", "periodic"]


def rms(error):
    return np.sqrt(np.mean(np.square(error)))


@pytest.mark.parametrize("kind", LIGHTS)
@pytest.mark.parametrize("objects", [{}, {"objects": 1, "size": 0.25, "laps": 1}], ids=["quick", "slow"])
def test_recovers_planted_background_and_masks(kind, objects):
    frames, background, masks = clip(kind, seed=1, **objects)
    result = separate(as_bytes(frames))
    assert f_measure(result.mask, masks) > 0.98
    assert rms(result.background[:] - background) < 2  # the noise


@pytest.mark.parametrize(
    "options",
    [
        {"objects": 1, "size": 0.5, "laps": 1},
        {"objects": 1, "size": 0.5, "laps": 1, "kind": "drift"},
        {"objects": 3, "size": 0.35},
        {"size": 0.07},
        {"noise": 12},
        {"noise": 0},
        {"contrast": 12},
        {"count": 3, "laps": 0.8},
        {"count": 12, "laps": 0.8},
        {"shape": (45, 61, 3), "kind": "switch"},
    ],
    ids=str,
)
def test_masks_of_harder_clips(options):
    frames, _, masks = clip(seed=2, **options)
    assert f_measure(separate(as_bytes(frames)).mask, masks) > 0.95


@pytest.mark.parametrize("kind", LIGHTS)
def test_finds_next_to_nothing_in_an_empty_scene(kind):
    assert separate(as_bytes(clip(kind, objects=0, seed=3)[0])).mask[:].mean() < 1e-4


def test_a_flash_in_single_frames_is_background():
    frames, _, masks = clip(count=400, shape=(40, 50), laps=10)
    frames[7::50] = 1.2 * frames[7::50] + 10
    assert f_measure(separate(frames).mask[7::50], masks[7::50]) > 0.95


@pytest.mark.parametrize(
    "convert",
    [
        lambda frames: (frames * 200 + 5000).astype(np.uint16),
        lambda frames: (frames + 30_000).astype(">u2"),
        lambda frames: (frames - 128).astype(np.int16),
        lambda frames: (frames / 255).astype(np.float32),
        lambda frames: frames * 1e-30,
        lambda frames: frames * 1e30,
        lambda frames: list(frames[..., None]),
        lambda frames: np.asfortranarray(np.stack([frames] * 4, axis=-1)),
    ],
)
def test_any_type_unit_or_layout(convert):
    frames, _, masks = clip("drift", count=40, laps=2)
    result = separate(convert(frames))
    assert f_measure(result.mask, masks) > 0.98
    assert result.background[5].dtype == result.frames[5].dtype == result.background.dtype
    assert result.foreground[5].dtype == result.foreground.dtype
    np.testing.assert_allclose(result.background[5] + result.foreground[5], result.frames[5], rtol=1e-5)


def test_gross_values_leave_the_background_alone():
    frames, background, masks = clip(count=40, laps=2)
    frames[masks] = 1e12
    result = separate(frames)
    assert rms(result.background[:] - background) < 2
    assert f_measure(result.mask, masks) > 0.98


@pytest.mark.parametrize("shape", [(1, 30, 40), (2, 30, 40, 3), (20, 30, 40), (20, 1, 1), (9, 1, 7)])
@pytest.mark.parametrize("top", [0, 255])
def test_equal_frames_are_all_background(shape, top):
    frames = np.broadcast_to(np.random.default_rng(0).integers(0, top + 1, shape[1:], np.uint8), shape)
    result = separate(frames)
    np.testing.assert_array_equal(result.background, frames)
    assert not result.mask[:].any()


def test_objects_on_black():
    masks = clip(count=40, laps=2)[2]
    noise = np.random.default_rng(0).normal(0, 0.01, masks.shape)
    for frames in (masks, masks * np.uint8(255), masks * 1e-3, masks + noise):
        result = separate(frames)
        assert f_measure(result.mask, masks) > 0.98
        assert np.abs(result.background[:]).max() <= 0.05 * float(frames.max())


@pytest.mark.parametrize("dark", [10, 70])
def test_a_fade_from_black(dark):
    frames, _, masks = clip(laps=6)
    result = separate(as_bytes(frames * np.clip((np.arange(120) - dark) / 20, 0, 1)[:, None, None]))
    assert not result.mask[:dark].any()
    assert f_measure(result.mask[dark + 10 :], masks[dark + 10 :]) > 0.98


def test_layers_index_like_arrays():
    result = separate(as_bytes(clip(count=40)[0]))
    whole = np.asarray(result.foreground)
    assert whole.shape == result.foreground.shape == (len(result), 60, 80)
    for key in (
        3,
        -1,
        np.int64(7),
        slice(30, 5, -4),
        [9, 2, 2],
        (4, 5),
        (slice(None), 5, 6),
        (..., 3),
        slice(0),
    ):
        np.testing.assert_array_equal(result.foreground[key], whole[key])
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(list(pool.map(result.foreground.__getitem__, range(40))), whole)
    with pytest.raises(IndexError, match="40 frames"):
        result.mask[40]


def test_long_clips_go_by_segments_in_constant_memory(monkeypatch):
    monkeypatch.setattr(segments, "_SEGMENT_FRAMES", 40)
    frames, _, masks = clip("drift", count=410, shape=(40, 50), laps=20)

    def peak(count):
        tracemalloc.start()
        wrong = sum(
            np.count_nonzero(mask != masks[at]) for at, mask in enumerate(separate(frames[:count]).mask)
        )
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert wrong < 0.05 * masks[:count].sum()
        return size

    separate(frames[:40]).mask[0]
    assert peak(410) < 1.2 * peak(200)


def test_regression_ignores_a_third_of_outliers():
    rng = np.random.default_rng(0)
    design, truth = rng.standard_normal((4, 200)), rng.standard_normal((50, 4))
    targets = truth @ design + 0.01 * rng.standard_normal((50, 200)) + 5 * (rng.random((50, 200)) < 0.33)
    found = Regression(np.float32(design)).fit(np.float32(targets)).coefficients
    np.testing.assert_allclose(found, truth, atol=0.01)


def test_regression_finds_the_road_under_cars_half_of_the_time():
    rng = np.random.default_rng(0)
    pixels = 0.5 + 0.01 * rng.standard_normal((200, 96))
    pixels[:, :50] = rng.uniform(0, 0.7, (200, 50))
    fit = Regression(np.ones((1, 96), np.float32)).fit(np.float32(pixels))
    assert np.median(np.abs(fit.coefficients - 0.5)) < 0.005
    assert np.median(fit.sizes) < 0.02


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        (np.zeros((30, 40)), ValueError, "frames x height x width"),
        (np.zeros((5, 3, 30, 40)), ValueError, "up to 8 channels"),
        (np.zeros((0, 30, 40)), ValueError, "no frames"),
        (np.zeros((3, 8, 8), complex), TypeError, "complex"),
        (
            np.where(np.arange(192).reshape(3, 8, 8) == 74, np.nan, 0),
            ValueError,
            "frame 1 .* row 1, column 2",
        ),
        (np.ma.masked_equal(np.zeros((3, 8, 8)), 0), ValueError, "masked"),
        ([np.zeros((8, 8)), np.zeros((8, 9))], ValueError, "frame 1 is 9 x 8"),
        (iter([]), ValueError, "no frames"),
        (iter([np.zeros((8, 8)), np.zeros((8, 9))]), ValueError, "frame 1 is 9 x 8"),
        (7, TypeError, "a path, an array"),
    ],
)
def test_bad_arrays_are_refused(source, error, message):
    with pytest.raises(error, match=message):
        separate(source)
