import pickle

import numpy as np
import pytest
from video.clips import as_bytes, clip, f_measure, painted, yard

from steadyrank.core.errors import InputError
from steadyrank.video import Stream, separate


def masks_of(frames, **options):
    return np.array(list(map(Stream(**options).apply, frames)))


@pytest.mark.parametrize("kind", ["still", "drift", "switch", "flicker", "cut", "periodic"])
def test_tracks_a_changing_background(kind):
    frames, background, masks = clip(kind, seed=1, laps=5)
    stream = Stream()
    found = np.array(list(map(stream.apply, as_bytes(frames))))
    assert f_measure(found[30:], masks[30:]) > (
        0.78 if kind == "periodic" else 0.95
    )  # stripes are noise to it
    assert np.median(np.abs(stream.background - background[-1])) < (12 if kind == "drift" else 2)  # it lags


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
@pytest.mark.parametrize("start", [1, 1e-5, 0])
def test_any_unit_and_a_dark_start(scale, start):
    frames, _, masks = clip(count=80, seed=2)
    frames[:10] *= start
    assert f_measure(masks_of(frames * scale)[45:], masks[45:]) > 0.95


def test_what_stays_becomes_background_after_the_memory():
    background, masks = yard(count=130)
    masks[:] = False
    masks[70:, 20:40, 30:60] = True
    found = masks_of(painted(background, masks), memory=40)
    assert f_measure(found[:105], masks[:105]) > 0.98
    assert not found[115:].any()


def test_its_state_does_not_grow_and_can_be_saved():
    frames, stream = as_bytes(clip("flicker", count=300, shape=(30, 40))[0]), Stream()
    states = [
        pickle.dumps(stream) for at, frame in enumerate(frames) if stream.apply(frame).size and at % 100 == 50
    ]
    assert len(states[2]) < 1.01 * len(states[0])
    np.testing.assert_array_equal(pickle.loads(states[0]).apply(frames[51]), masks_of(frames[:52])[51])


@pytest.mark.parametrize("shape", [(1, 1), (1, 7, 3), (8, 8, 3), (30, 5, 2), (25, 25)])
def test_equal_frames_of_any_size_are_all_background(shape):
    frame = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    assert not masks_of([frame] * 40).any()


def test_a_bad_frame_is_refused_and_the_stream_goes_on():
    frames, stream = clip(count=12)[0], Stream()
    with pytest.raises(InputError, match="no background before"):
        _ = stream.background
    for frame in frames[:-1]:
        stream.apply(frame)
    for bad, message in (frames[0, 1:], "frame 11 is 80 x 59"), (frames[0] * np.nan, "NaN"):
        with pytest.raises(InputError, match=message):
            stream.apply(bad)
    np.testing.assert_array_equal(stream.apply(frames[-1]), masks_of(frames)[-1])


def test_a_generator_that_reuses_its_buffer():
    frames = as_bytes(clip(count=30)[0])

    def camera():
        buffer = np.empty_like(frames[0])
        for buffer[:] in frames:
            yield buffer

    np.testing.assert_array_equal(separate(camera()).mask, separate(frames).mask)
    np.testing.assert_array_equal(masks_of(camera()), masks_of(frames))
