"""Hard scenes, for the whole clip and for a stream alike."""

import numpy as np
import pytest
import scipy.ndimage
from video.clips import as_bytes, clip, f_measure, filmed, painted, texture, yard

from steadyrank.core.errors import InputError
from steadyrank.video import MovingCameraWarning, Stream, separate

pytestmark = pytest.mark.filterwarnings("error::steadyrank.video.MovingCameraWarning")
SETTLED = 30  # frames that a stream needs


def whole(frames, **options):
    return separate(frames, **options).mask[:]


def live(frames, **options):
    return np.array(list(map(Stream(**options).apply, frames)))


@pytest.fixture(params=[whole, live])
def masks_of(request):
    return request.param


def score(found, truth):
    return f_measure(found[SETTLED:], truth[SETTLED:])


@pytest.mark.parametrize("share", [0.3, 0.55, 0.7])
@pytest.mark.parametrize("colour", [(20, 20, 40), (230, 220, 200)])
def test_a_near_object_that_stands_still_is_no_background(masks_of, share, colour):
    background, masks = yard(seed=1)
    masks[:] = False
    masks[50:68, :, 10 : 10 + int(share * 96)] = True
    background[50:68] *= 1.08  # the camera's exposure answers it
    assert score(masks_of(painted(background, masks, colour)), masks) > 0.98


@pytest.mark.parametrize("bars", [0, 14])
def test_a_cut_is_background_even_between_black_bars(masks_of, bars):
    background, masks = yard(seed=2)
    background[50:] = yard(seed=3)[0][50:]
    frames = painted(background, masks)
    frames[:, :bars] = frames[:, 72 - bars :] = 0
    assert f_measure(masks_of(frames)[62:], masks[62:]) > 0.95


def test_a_lamp_over_part_of_the_view_is_background(masks_of):
    background, masks = yard(seed=4)
    background[45:65] *= 1 + 0.5 * np.clip(np.linspace(-0.5, 1.5, 96), 0, 1)[:, None]
    assert score(masks_of(painted(background, masks)), masks) > 0.93


def test_a_soft_shadow_stays_out(masks_of):
    background, masks = yard(seed=5)
    shadows = scipy.ndimage.gaussian_filter(np.roll(masks, 20, axis=1).astype(float), 3, axes=(1, 2))
    found = masks_of(painted(background * (1 - 0.35 * shadows[..., None]), masks))[SETTLED:]
    assert found[shadows[SETTLED:] > 0.5].mean() < 0.25
    assert found[masks[SETTLED:]].mean() > 0.98


def test_a_hue_shows_on_water_that_glitters(masks_of):
    background, masks = yard(seed=6)
    glitter = scipy.ndimage.gaussian_filter(
        np.random.default_rng(6).normal(0, 90, masks.shape), 1, axes=(1, 2)
    )
    background[:, 20:] += glitter[:, 20:, :, None]
    assert score(masks_of(painted(background, masks, (170, 110, 70))), masks) > 0.85


@pytest.mark.parametrize(("shake", "degrees"), [(0.7, 0), (3, 0), (2, 1)])
def test_shake_is_aligned_away(masks_of, shake, degrees):
    background, masks = yard(shape=(100, 130), seed=7)
    rng = np.random.default_rng(7)
    motion = rng.uniform(-shake, shake, (80, 2)), rng.uniform(-degrees, degrees, 80)
    frames = filmed(painted(background, masks), *motion)
    assert score(masks_of(frames), filmed(masks, *motion)) > 0.93  # the blurred rim counts
    if masks_of is whole:
        error = separate(frames).background[:] - filmed(background, *motion).astype(float)
        assert np.abs(error).mean() < 2


@pytest.mark.parametrize("speed", [0.6, 2])
def test_a_pan_is_named(masks_of, speed):
    frames = filmed(painted(*yard(seed=8)), speed * np.arange(80)[:, None] * [0, 1])
    with pytest.warns(MovingCameraWarning, match="the camera pans") as caught:
        masks_of(frames)
    assert len(caught) == 1


def test_a_quick_pan_in_a_long_clip_is_named():
    panorama = as_bytes(255 * texture(np.random.default_rng(0), (40, 9000)))
    with pytest.warns(MovingCameraWarning):
        separate([panorama[:, 3 * time :][:, :60] for time in range(2900)])


def test_sensitivity_decides_on_a_faint_object_beside_a_strong_one(masks_of):
    frames, _, strong = clip(objects=1, contrast=90, count=80, seed=9)
    faint = np.roll(strong, 20, axis=1)
    found = [masks_of(frames + 11 * faint, sensitivity=level)[SETTLED:] for level in (0.5, 3)]
    assert found[0][faint[SETTLED:]].mean() < 0.05
    assert f_measure(found[1], (faint | strong)[SETTLED:]) > 0.8


def test_a_region_confines_the_masks(masks_of):
    frames, _, masks = clip(count=60, seed=10)
    inside = np.zeros((60, 80), bool)
    inside[5:30, 10:70] = True
    found = masks_of(frames, region=(10, 5, 60, 25))
    np.testing.assert_array_equal(found, masks_of(frames, region=inside))
    assert not found[:, ~inside].any()
    assert score(found, masks & inside) > 0.95


@pytest.mark.parametrize("convert", [np.asarray, np.float32])
def test_binning_keeps_the_full_size(masks_of, convert):
    background, masks = yard(count=50, shape=(146, 191), seed=11)
    frames = convert(painted(background, masks))
    assert score(masks_of(frames, binning=3), masks) > 0.93
    assert np.abs(separate(frames, binning=3).background[40] - background[40]).mean() < 1


def test_channels_keep_their_own_scales(masks_of):
    (bright, _, first), (dim, _, second) = (clip(objects=1, count=60, seed=seed) for seed in (12, 13))
    frames = np.stack([200 * bright, 2 * dim], axis=-1).astype(np.uint16)
    assert score(masks_of(frames), first | second) > 0.95


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sensitivity": 0}, "sensitivity= takes"),
        ({"sensitivity": np.nan}, "sensitivity= takes"),
        ({"binning": 1.5}, "binning= takes"),
        ({"region": (0, 0, 9, 4)}, "no rectangle within frames of 8 x 6"),
        ({"region": np.ones((8, 6))}, r"shape \(6, 8\)"),
        ({"region": np.zeros((6, 8))}, "is empty"),
    ],
)
def test_bad_settings_are_refused(masks_of, options, message):
    with pytest.raises(InputError, match=message):
        masks_of(np.zeros((3, 6, 8)), **options)
