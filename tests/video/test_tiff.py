import numpy as np
import pytest

from steadyrank.core.errors import InputError
from steadyrank.video import separate

tifffile = pytest.importorskip("tifffile")
Image = pytest.importorskip("PIL.Image")

CHANNELS = np.random.default_rng(0).integers(0, 4096, (6, 16, 20, 5), np.uint16)
GREY, PAIR, RGB = CHANNELS[..., 0], CHANNELS[..., :2], CHANNELS[..., :3]


def planar(frames):
    return np.moveaxis(frames, 3, 1)


@pytest.mark.parametrize(
    ("expected", "stored", "options"),
    [
        (GREY, GREY, {"imagej": True, "truncate": True, "byteorder": ">", "metadata": {"axes": "TYX"}}),
        (GREY, GREY, {"imagej": True}),
        (GREY, GREY, {"compression": "lzw", "metadata": None}),
        (GREY, GREY, {"tile": (16, 16), "bigtiff": True}),
        (PAIR, planar(PAIR), {"imagej": True, "metadata": {"axes": "TCYX"}}),
        (PAIR, planar(PAIR), {"imagej": True, "truncate": True, "metadata": {"axes": "ZCYX"}}),
        (CHANNELS, np.moveaxis(CHANNELS, 3, 0), {"ome": True, "metadata": {"axes": "CTYX"}}),
        (CHANNELS[..., :4], planar(CHANNELS[..., :4]), {"imagej": True, "metadata": {"axes": "TCYX"}}),
        (RGB, RGB, {"photometric": "rgb"}),
        (RGB, planar(RGB), {"photometric": "rgb", "planarconfig": "separate"}),
        (RGB, CHANNELS[..., :4], {"photometric": "rgb", "extrasamples": ["unassalpha"]}),
    ],
)
def test_stacks_are_read_with_their_values(tmp_path, expected, stored, options):
    tifffile.imwrite(tmp_path / "a.tif", stored, **options)
    np.testing.assert_array_equal(separate(tmp_path / "a.tif").frames, expected, strict=True)


def test_frames_saved_one_at_a_time(tmp_path):
    (tmp_path / "folder").mkdir()
    for number, frame in enumerate(RGB):
        tifffile.imwrite(tmp_path / "a.tif", frame, append=True)
        tifffile.imwrite(tmp_path / f"folder/{number}.tif", frame)
    for name in ("a.tif", "folder"):
        np.testing.assert_array_equal(separate(tmp_path / name).frames, RGB, strict=True)
    written = separate(tmp_path / "folder").save(tmp_path / "out")["background"]
    np.testing.assert_array_equal(separate(written).frames, separate(RGB).background)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_palettes_and_orientations_as_pillow_shows_them(tmp_path, orientation):
    image = Image.fromarray(np.uint8(RGB[0] // 16)).quantize()
    image.save(tmp_path / "a.tif", tiffinfo={274: orientation}, compression="tiff_lzw")
    with Image.open(tmp_path / "a.tif") as shown:
        np.testing.assert_array_equal(separate(tmp_path / "a.tif").frames[0], shown.convert("RGB"))


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"imagej": True, "truncate": True}, {"ome": True}])
def test_a_cut_off_stack_is_refused(tmp_path, options):
    tifffile.imwrite(path := tmp_path / "a.tif", GREY, **options)
    path.write_bytes(path.read_bytes()[:2500])
    with pytest.raises(InputError, match="cut off"):
        separate(path)


def test_time_and_depth_together_are_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", planar(PAIR), imagej=True, metadata={"axes": "TZYX"})
    with pytest.raises(InputError, match=r"6 \(T\) x 2 \(Z\)"):
        separate(tmp_path / "a.tif")


@pytest.mark.parametrize(
    "frames",
    [GREY, RGB, CHANNELS, np.uint8(PAIR // 16), GREY / 8, np.float32(PAIR), np.int64(GREY), GREY[:1]],
)
def test_deep_stacks_are_saved_without_loss(tmp_path, frames):
    result = separate(frames)
    paths = result.save(tmp_path)
    background, foreground = (separate(paths[name]).frames[:] for name in ("background", "foreground"))
    np.testing.assert_array_equal(background, result.background, strict=True)
    np.testing.assert_allclose(background + foreground, frames, atol=1e-3)
    assert tifffile.imread(paths["background"]).sum() == pytest.approx(background.sum(), rel=1e-6)
