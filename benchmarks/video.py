"""Video separation beside OpenCV's background subtractors.

    pip install opencv-python-headless
    python benchmarks/video.py --data DIR

DIR holds CDnet's highway clip as video/highway/input and video/highway/groundtruth.
"""

import argparse
import multiprocessing
import tempfile
from pathlib import Path

import av
import numpy as np
from common import timed
from PIL import Image

from steadyrank.video import separate

FIRST_SCORED = 470
MOVING, UNSCORED = 255, (85, 170)
REPEATS = 3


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


def write_clip(path, count, height, width):
    """A square that crosses a smooth picture under drifting light."""
    coarse = np.random.default_rng(0).integers(40, 200, (18, 32, 3), np.uint8)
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


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    highway = parser.parse_args().data / "video/highway"
    with tempfile.TemporaryDirectory() as folder:
        large = write_clip(Path(folder, "large.mp4"), 300, 1080, 1920)
        print("| Method | Highway F-measure | Highway, frames/s | Synthetic 1080p H.264, frames/s |")
        print("|---|---|---|---|")
        for name, method in METHODS.items():
            score = f_measure(method(highway / "input"), highway / "groundtruth")
            rate = np.median([frame_rate(method, highway / "input") for _ in range(REPEATS)])
            print(f"| {name} | {score:.3f} | {rate:,.0f} | {frame_rate(method, large):,.1f} |", flush=True)

        print("\n| Clip | Peak memory of the process, MB |\n|---|---|")
        clips = {
            f"320 x 240, {count:,} frames": write_clip(Path(folder, f"{count}.mp4"), count, 240, 320)
            for count in (3_000, 15_000)
        }
        for name, path in {**clips, "1920 x 1080, 300 frames": large}.items():
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(f"| {name} | {pool.apply(peak_megabytes, [path]):,.0f} |", flush=True)


if __name__ == "__main__":
    main()
