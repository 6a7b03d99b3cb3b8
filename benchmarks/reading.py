"""CPU time to read made-up files, each in a fresh process and with the imports that it needs.

    python benchmarks/reading.py [SOURCE_FOLDER ...]

Give the `src` folders of several checkouts to compare them. Each figure is the least of three runs.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

RUN = """
import sys, time, warnings
warnings.simplefilter("ignore")
start = time.process_time()
from steadyrank.files import read
imported = time.process_time()
read(sys.argv[1], long="ratings" in sys.argv[1])
print(time.process_time() - start, time.process_time() - imported)
"""


def write_files(folder: Path) -> None:
    rng = np.random.default_rng(0)
    ratings = pl.DataFrame(rng.integers(1, [6040, 3700, 6], (1_000_000, 3)), ["user", "item", "rating"])
    ratings.write_csv(folder / "ratings.csv")
    named = ratings.with_columns(pl.format("name {}", "user").alias("user"))
    named.write_csv(folder / "quoted-ratings.csv", quote_style="always")
    pl.DataFrame(rng.normal(size=(100_000, 30)).round(4)).write_csv(folder / "tall.csv")
    pl.DataFrame(rng.normal(size=(100, 10_000)).round(4)).write_csv(folder / "wide.csv")


def seconds(path: Path, source: str) -> list[float]:
    command, environment = [sys.executable, "-c", RUN, str(path)], os.environ | {"PYTHONPATH": source}
    return min(list(map(float, subprocess.check_output(command, env=environment).split())) for _ in range(3))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_files(Path(scratch))
        for file in sorted(Path(scratch).iterdir()):
            for source in sys.argv[1:] or [str(Path(__file__).parents[1] / "src")]:
                total, reading = seconds(file, source)
                print(f"{file.name:20} {total:5.2f} s, {reading:5.2f} s after the import  {source}")
