"""Video separation beside OpenCV's background subtractors."""

import multiprocessing
import tempfile
from functools import partial
from pathlib import Path

import av
import numpy as np
from common import header, line, run, timed
from PIL import Image

from steadyrank.video import Stream, separate

FIRST_SCORED = 470
MOVING, UNSCORED = 255, (85, 170)
REPEATS = 3
FULL_HD = 300, 1080, 1920  # frames, height and width
SMALL_CLIPS = (3_000, 240, 320), (15_000, 240, 320)


def ours(source):
    yield from separate(source, progress=False).mask


def decoded(source):
    import cv2

    if source.is_dir():
        return (cv2.imread(str(path)) for path in sorted(source.glob("*.jpg")))
    capture = cv2.VideoCapture(str(source))
    return (capture.read()[1] for _ in range(int(capture.get(cv2.CAP_PROP_FRAME_COUNT))))


def subtractor(name):
    import cv2

    return getattr(cv2.bgsegm if name == "GSOC" else cv2, f"createBackgroundSubtractor{name}")()


def opencv(name, filtered=False):
    def masks(source):
        import cv2

        for labels in map(subtractor(name).apply, decoded(source)):
            # Shadows, marked 127, are background. The median filter matches our own 5 x 5 vote.
            moving = (labels == MOVING).view(np.uint8)
            yield (cv2.medianBlur(moving, 5) if filtered else moving).view(bool)

    return masks


def streamed(source):
    return map(Stream().apply, decoded(source))


METHODS = {
    "separate": ours,
    "Stream": streamed,
    "OpenCV KNN": opencv("KNN"),
    "OpenCV KNN, median filter": opencv("KNN", filtered=True),
    "OpenCV MOG2": opencv("MOG2"),
    "OpenCV MOG2, median filter": opencv("MOG2", filtered=True),
}


def f_measure(masks, truth):
    """As CDnet scores. `truth` gives the labels of a frame by its index, or None."""
    hits = claimed = moving = 0
    for index, mask in enumerate(masks):
        if (labels := truth(index)) is not None:
            found = mask & ~np.isin(labels, UNSCORED)
            hits += np.count_nonzero(found & (labels == MOVING))
            claimed += np.count_nonzero(found)
            moving += np.count_nonzero(labels == MOVING)
    return 2 * hits / (claimed + moving)


def highway_labels(folder, index):
    if index + 1 >= FIRST_SCORED:
        return np.asarray(Image.open(folder / f"groundtruth/gt{index + 1:06d}.png").convert("L"))


def frame_rate(method, source):
    """Frames a second from the path to the last mask: decoding and fitting count."""
    seconds, count = timed(lambda: sum(1 for _ in method(source)))
    return count / seconds


def write_clip(path, count, height, width, seed):
    """A square that crosses a smooth picture under drifting light."""
    coarse = np.random.default_rng(seed).integers(40, 200, (18, 32, 3), np.uint8)
    picture, side = np.asarray(Image.fromarray(coarse).resize((width, height)), np.float32), height // 6
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"preset": "veryfast"})
        stream.codec_context.height, stream.codec_context.width = height, width
        for index in range(count):
            frame = (picture * np.float32(1 + 0.1 * np.sin(index / 90))).astype(np.uint8)
            left = index * width // 100 % width
            frame[2 * side : 3 * side, left : left + side] = 250
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
    return path


def peak_megabytes(source):
    """The most memory that this process has held, once it has made every mask. Linux only."""
    for _ in ours(source):
        pass
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def peers(folder, seed):
    highway = folder / "video/highway"
    with tempfile.TemporaryDirectory() as scratch:
        large = write_clip(Path(scratch, "large.mp4"), *FULL_HD, seed)
        header("Method", "Highway F-measure", "Highway, frames/s", "Synthetic 1080p H.264, frames/s")
        for name, method in METHODS.items():
            score = f_measure(method(highway / "input"), partial(highway_labels, highway))
            rate = np.median([frame_rate(method, highway / "input") for _ in range(REPEATS)])
            line(
                name,
                f"{score:.3f}",
                f"{rate:,.0f}",
                f"{max(frame_rate(method, large) for _ in range(2)):,.1f}",
            )


def scenes(folder, seed):
    methods = {
        "separate": ours,
        "Stream": streamed,
        "KNN": opencv("KNN", True),
        "MOG2": opencv("MOG2", True),
        "GSOC": opencv("GSOC"),
    }
    header("F-measure", *methods, "OpenCV's best")
    rows = []
    for path in sorted(folder.glob("video/scenes/*.mp4")):
        with np.load(path.with_suffix(".npz")) as stored:
            truth = dict(zip(stored["frames"].tolist(), stored["masks"], strict=True))
        scores = [f_measure(method(path), truth.get) for method in methods.values()]
        rows.append([*scores, max(scores[2:])])
        line(path.stem, *(f"{score:.2f}" for score in rows[-1]))
    line("Mean", *(f"{score:.2f}" for score in np.mean(rows, axis=0)))


def live(folder, seed):
    header("Decoded frames/s", "Stream", "OpenCV KNN")
    for name in ("traffic", "canoe"):
        frames = list(decoded(folder / f"video/scenes/{name}.mp4"))
        runs = (
            timed(lambda: list(map(make().apply, frames)), REPEATS)
            for make in (Stream, partial(subtractor, "KNN"))
        )
        line(name, *(f"{len(frames) / seconds:,.0f}" for seconds, _ in runs))


def memory(folder, seed):
    header("Clip", "Peak memory of the process, MB")
    for count, height, width in (*SMALL_CLIPS, FULL_HD):
        with tempfile.TemporaryDirectory() as scratch, multiprocessing.get_context("spawn").Pool(1) as pool:
            path = write_clip(Path(scratch, "clip.mp4"), count, height, width, seed)
            line(f"{width} x {height}, {count:,} frames", f"{pool.apply(peak_megabytes, [path]):,.0f}")


if __name__ == "__main__":
    run(__doc__, peers, scenes, live, memory)
