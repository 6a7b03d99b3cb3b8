import gc
import io
import json
import multiprocessing
import os
import sys
import tempfile
import threading
import time
from fractions import Fraction

import numpy as np
import pytest
from video.clips import as_bytes, clip, f_measure

from steadyrank.cli import main
from steadyrank.video import Stream, movie, separate

av = pytest.importorskip("av")
Image = pytest.importorskip("PIL.Image")

FRAMES, _, MASKS = clip(count=100, shape=(48, 64, 3))
FRAMES = as_bytes(FRAMES)


def write_movie(path, frames=FRAMES, codec="libx264", pixels="yuv420p", given="rgb24", turn=(), **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, 20, {"g": "12", "bf": "0" if codec == "ffv1" else "2"})
        container.metadata["title"], encoder = "corridor", stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = *frames.shape[1:3], pixels
        encoder.bit_rate = 1_000_000
        if turn:
            stream.set_display_rotation(*turn)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format=given)))
        container.mux(stream.encode())
    return path


def read_movie(path):
    with av.open(str(path)) as container:
        return np.array([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


def write_folder(folder, frames=FRAMES[::10], suffix=".png"):
    folder.mkdir(exist_ok=True)
    for number, frame in enumerate(frames, 5):
        Image.fromarray(frame).save(folder / f"shot{number}{suffix}")
    return folder


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("12:30 é.mp4", "libx264"),
        ("a.mkv", "libx264"),
        ("a.avi", "libx264"),
        ("a.avi", "mpeg4"),
        ("a.ts", "libx264"),
        ("a.h264", "libx264"),
        ("a.mpg", "mpeg2video"),
        ("a.webm", "libvpx-vp9"),
    ],
)
def test_any_frame_of_a_movie_in_any_order(tmp_path, name, codec):
    path = write_movie(tmp_path / name, codec=codec)
    decoded, result = read_movie(path), separate(path)
    assert len(result) == len(FRAMES)
    for index in np.random.default_rng(0).permutation(len(FRAMES))[:40]:
        np.testing.assert_array_equal(result.frames[index], decoded[index])
    assert f_measure(result.mask, MASKS) > 0.9


def test_a_title_in_another_encoding_does_no_harm(tmp_path):
    path = write_movie(tmp_path / "a.avi")
    path.write_bytes(path.read_bytes().replace(b"corridor", "entrée à".encode("latin-1")))
    assert len(separate(path).mask) == len(FRAMES)


def test_deep_grey_sources_keep_their_values(tmp_path):
    frames = FRAMES[::10, ..., 0] * np.uint16(201)
    first, *others = map(Image.fromarray, frames)
    first.save(tmp_path / "stack.tif", save_all=True, append_images=others)
    np.save(tmp_path / "array.npy", frames)
    write_movie(tmp_path / "movie.mkv", frames, "ffv1", "gray16le", "gray16le")
    write_folder(tmp_path / "folder", frames)
    for name in ("stack.tif", "array.npy", "movie.mkv", "folder"):
        result = separate(str(tmp_path / name))
        np.testing.assert_array_equal(result.frames, frames, strict=True)
        assert read_movie(result.save(tmp_path / f"{name}-out")["side_by_side"]).std() > 20


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_child_reads_on_its_own(tmp_path):
    path = write_movie(tmp_path / "a.avi", codec="mpeg4")
    decoded, result = read_movie(path), separate(path)
    child = multiprocessing.get_context("fork").Process(
        target=np.testing.assert_array_equal, args=(result.frames, decoded), daemon=True
    )
    child.start()
    child.join(30)
    assert child.exitcode == 0
    np.testing.assert_array_equal(result.frames, decoded)


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_turned_or_mirrored_clip_is_read_as_it_is_shown(tmp_path, degrees, mirrored):
    path = write_movie(tmp_path / "a.mp4", FRAMES[:5], turn=(degrees, mirrored))
    shown = np.rot90(read_movie(path)[0], degrees // 90)[:, :: -1 if mirrored else 1]
    np.testing.assert_array_equal(separate(path).frames[0], shown)


@pytest.mark.parametrize("tags", [(1, 1, 1), (9, 9, 16), (6, 6, 6)])
def test_written_clips_keep_colour_tags_pixel_aspect_and_timing(tmp_path, tags):
    times = np.cumsum([0] + [33, 33, 70, 20] * 5)
    with av.open(str(tmp_path / "in.mp4"), "w") as container:
        stream = container.add_stream("libx264", 30, width=64, height=48, time_base=Fraction(1, 1000))
        codec = stream.codec_context
        codec.colorspace, codec.color_primaries, codec.color_trc = tags
        codec.sample_aspect_ratio = Fraction(4, 3)
        for stamp in times:
            frame = av.VideoFrame.from_ndarray(
                np.full((72, 64), [[90]] * 48 + [[170]] * 24, np.uint8), "yuv420p"
            )
            frame.pts, frame.time_base = int(stamp), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    with av.open(str(separate(tmp_path / "in.mp4").save(tmp_path)["background"])) as container:
        assert container.streams.video[0].sample_aspect_ratio == Fraction(4, 3)
        frames = list(container.decode(video=0))
    np.testing.assert_allclose([frame.time for frame in frames], times / 1000, atol=1e-4)
    assert (frames[0].colorspace, frames[0].color_primaries, frames[0].color_trc) == tags
    np.testing.assert_allclose(frames[0].to_ndarray()[[0, 50, 70], 0], [90, 170, 170], atol=2)


def test_a_photograph_taken_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    folder = write_folder(tmp_path / "in")
    Image.fromarray(np.rot90(FRAMES[0])).save(folder / "shot5.png", exif=exif)
    np.testing.assert_array_equal(separate(folder).frames[0], FRAMES[0])


def test_a_folder_goes_in_natural_order_without_its_other_files(tmp_path):
    write_folder(tmp_path)
    for name in ("Thumbs.db", "._shot5.png", "notes.txt"):
        (tmp_path / name).write_text("x")
    with pytest.warns(UserWarning, match="not images: notes.txt$"):
        np.testing.assert_array_equal(separate(tmp_path).frames, FRAMES[::10])


def test_bad_folders_are_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent does not exist"):
        separate(tmp_path / "absent")
    with pytest.raises(ValueError, match="no images"):
        separate(tmp_path)
    odd = write_folder(tmp_path) / "shot7.png"
    for content in (odd.read_bytes()[:900], b"text", b""):
        odd.write_bytes(content)
        with pytest.raises(ValueError, match=r"shot7\.png cannot be read"):
            separate(tmp_path)
    Image.new("RGB", (10, 20)).save(odd)
    with pytest.raises(ValueError, match=r"shot5\.png is 64 x 48 and shot7\.png is 10 x 20"):
        separate(tmp_path)


@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", {}), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.avi", {})]
)
@pytest.mark.parametrize("kept", [0, 0.6, 0.8])
def test_a_cut_off_movie_is_refused(tmp_path, name, options, kept):
    path = write_movie(tmp_path / name, **options)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(ValueError, match="cut off"):
        separate(path)


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.mp4", "a.npy", "a.tif"])
def test_a_foreign_file_is_refused(tmp_path, name):
    (tmp_path / name).write_text("1,2,3\n" * 500)
    with pytest.raises(ValueError, match=name):
        separate(tmp_path / name)


def test_command_on_a_movie(tmp_path, capsys):
    source = write_movie(tmp_path / "in.mp4")
    assert main(["video", str(source), "--out", str(tmp_path / "out"), "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["frames"], summary["width"], summary["height"]) == (100, 64, 48)
    np.testing.assert_array_equal(read_masks(tmp_path / "out/masks"), separate(source).mask)
    assert read_movie(summary["side_by_side"]).shape == (100, 48, 4 * 64, 3)
    error = read_movie(summary["background"]) - separate(source).background[:].astype(float)
    assert np.abs(error).mean() < 4


def read_masks(folder):
    return np.array([np.asarray(Image.open(path)) > 0 for path in sorted(folder.glob("[!.]*"))])


def test_command_on_a_pipe_with_a_region(tmp_path, monkeypatch):
    source = write_movie(tmp_path / "in.mp4")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(source.read_bytes())))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    region = np.zeros((48, 64), bool)
    region[:24, 8:] = True
    Image.fromarray(region).save(tmp_path / "region.png")
    for name, area in ("-", "8,0,56,24"), (source, tmp_path / "region.png"):
        assert main(f"video {name} --out {tmp_path} --sensitivity 2 --region {area}".split()) == 0
        np.testing.assert_array_equal(
            read_masks(tmp_path / "masks"), separate(source, sensitivity=2, region=region).mask
        )
    with source.open("rb") as file:
        assert len(separate(file)) == 100
    gc.collect()
    assert not list(tmp_path.glob("steadyrank-*"))


def test_live_masks_come_while_the_pipe_is_open(tmp_path, monkeypatch):
    source = write_movie(tmp_path / "in.nut", codec="ffv1")
    (reading, writing), early = os.pipe(), []

    def camera():
        with os.fdopen(writing, "wb") as pipe:
            pipe.write(source.read_bytes())
            pipe.flush()
            deadline = time.monotonic() + 120
            while not (tmp_path / "masks/000090.png").exists() and time.monotonic() < deadline:
                time.sleep(0.02)
            early.append((tmp_path / "masks/000090.png").exists())

    threading.Thread(target=camera, daemon=True).start()
    with os.fdopen(reading) as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        assert main(["video", "-", "--live", "--out", str(tmp_path)]) == 0
    assert early == [True]
    np.testing.assert_array_equal(
        read_masks(tmp_path / "masks"), list(map(Stream().apply, read_movie(source)))
    )
    assert main(["video", str(source), "--live", "--out", str(tmp_path)]) != 0  # it would mix two runs


def test_masks_do_not_depend_on_how_many_frames_are_kept(tmp_path, monkeypatch):
    source = write_movie(tmp_path / "in.mp4")
    expected = separate(source, binning=2).mask[:]
    monkeypatch.setattr(movie, "_KEPT_BYTES", 50_000)
    result = separate(source, binning=2)
    np.testing.assert_array_equal(result.mask, expected)
    np.testing.assert_array_equal([result.mask[index] for index in (70, 3, 99)], expected[[70, 3, 99]])


def test_command_on_a_folder_of_odd_size(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = write_folder(tmp_path / "in", FRAMES[::10, :45, :61, 0])
    assert main(["video", "in"]) == main(["video", "in"]) == 0
    written = np.asarray(Image.open(tmp_path / "in-separated/background/shot6.png"))
    np.testing.assert_array_equal(written, separate(source).background[1])


def test_saving_spares_the_input_and_other_files(tmp_path):
    source = write_movie(tmp_path / "background.mp4", FRAMES[:9])
    with pytest.raises(ValueError, match="overwrite the input"):
        separate(source).save(tmp_path)
    write_folder(tmp_path / "masks")
    with pytest.raises(ValueError, match="files from elsewhere"):
        separate(FRAMES[:9]).save(tmp_path)
    assert len(read_movie(source)) == 9


def test_a_failed_save_leaves_earlier_results_whole(tmp_path):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    frames = FRAMES[:40].astype(float)
    separate(frames).save(tmp_path)
    before, result = contents(), separate(frames[::-1])
    frames[1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        result.save(tmp_path)
    assert contents() == before


def test_without_the_extra(tmp_path, monkeypatch, capsys):
    source = write_movie(tmp_path / "in.mp4", FRAMES[:3])
    monkeypatch.setitem(sys.modules, "av", None)
    assert main(["video", str(source), "--out", str(tmp_path)]) == 1
    assert ".[video]" in capsys.readouterr().err
