"""Video separation beside OpenCV's background subtractors."""

import multiprocessing
import tempfile
from pathlib import Path

import av
import numpy as np
from common import header, line, run, timed
from PIL import Image

from steadyrank.video import separate

FIRST_SCORED = 470
MOVING, UNSCORED = 255, (85, 170)
REPEATS = 3
FULL_HD = 300, 1080, 1920  # frames, height and width
SMALL_CLIPS = (3_000, 240, 320), (15_000, 240, 320)


def ours(source):
    yield from separate(source, progress=False).mask


def opencv(name, filtered=False):
    def masks(source):
        import cv2

        subtractor = getattr(cv2, f"createBackgroundSubtractor{name}")()
        if source.is_dir():
            frames = (cv2.imread(str(path)) for path in sorted(source.glob("*.jpg")))
        else:
            capture = cv2.VideoCapture(str(source))
            frames = (capture.read()[1] for _ in range(int(capture.get(cv2.CAP_PROP_FRAME_COUNT))))
        for frame in frames:
            # Shadows, marked 127, are background. The median filter matches our own 5 x 5 vote.
            labels = subtractor.apply(frame)
            yield (cv2.medianBlur(labels, 5) if filtered else labels) == 255

    return masks


METHODS = {
    "steadyrank": ours,
    "OpenCV KNN": opencv("KNN"),
    "OpenCV KNN, median filter": opencv("KNN", filtered=True),
    "OpenCV MOG2": opencv("MOG2"),
    "OpenCV MOG2, median filter": opencv("MOG2", filtered=True),
}


def f_measure(masks, folder):
    hits = claimed = moving = 0
    for number, mask in enumerate(masks, 1):
        if number >= FIRST_SCORED:
            labels = np.asarray(Image.open(folder / f"gt{number:06d}.png").convert("L"))
            found = mask & ~np.isin(labels, UNSCORED)
            hits += np.count_nonzero(found & (labels == MOVING))
            claimed += np.count_nonzero(found)
            moving += np.count_nonzero(labels == MOVING)
    return 2 * hits / (claimed + moving)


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
        stream.height, stream.width = height, width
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
            score = f_measure(method(highway / "input"), highway / "groundtruth")
            rate = np.median([frame_rate(method, highway / "input") for _ in range(REPEATS)])
            line(name, f"{score:.3f}", f"{rate:,.0f}", f"{frame_rate(method, large):,.1f}")


def memory(folder, seed):
    header("Clip", "Peak memory of the process, MB")
    for count, height, width in (*SMALL_CLIPS, FULL_HD):
        with tempfile.TemporaryDirectory() as scratch, multiprocessing.get_context("spawn").Pool(1) as pool:
            path = write_clip(Path(scratch, "clip.mp4"), count, height, width, seed)
            line(f"{width} x {height}, {count:,} frames", f"{pool.apply(peak_megabytes, [path]):,.0f}")


if __name__ == "__main__":
    run(__doc__, peers, memory)
