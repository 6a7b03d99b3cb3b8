"""Run the experiments, and write their numbers and pictures."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

from steadyrank.core.atomic import atomic_path
from steadyrank.core.progress import Reporter, Step
from steadyrank.files.writers import write_table
from steadyrank.reproduce import figures, phase, ratings, simulations

SIMULATIONS, PHASE, TABLES, PHASE_PICTURE = "simulations.csv", "phase.csv", "tables.csv", "phase.png"
FILES = (SIMULATIONS, PHASE, TABLES, PHASE_PICTURE, *figures.CURVES)
_FULL, _QUICK = (25, 10), (2, 3)
_DPI = 80


def reproduce(folder: Path, movielens: Sequence[str], quick: bool, seed: int, report: Reporter) -> list[Path]:
    """Return the files written. `movielens` holds files of ratings, or names of releases."""
    releases = [ratings.load(source) for source in movielens]
    runs, points = _QUICK if quick else _FULL
    written = []

    def table(name: str, jobs: list[Callable[[], Iterable[simulations.Row]]]) -> pl.DataFrame:
        rows: list[simulations.Row] = []
        for done, job in enumerate(jobs):
            report(Step(Path(name).stem, done / len(jobs)))
            rows += job()
        frame = pl.DataFrame(rows, infer_schema_length=None)
        write_table(frame, folder / name)
        written.append(folder / name)
        return frame

    def save(name: str, figure: Figure) -> None:
        with atomic_path(folder / name) as path:
            figure.savefig(path, dpi=_DPI)
        written.append(folder / name)

    errors = table(
        SIMULATIONS, [partial(simulations.measure, one, runs, seed) for one in simulations.settings(points)]
    )
    for name, draw in figures.CURVES.items():
        save(name, draw(errors))
    recoveries = table(PHASE, [partial(phase.measure, *cell, runs, seed) for cell in phase.grid(points)])
    save(PHASE_PICTURE, figures.phase_transition(recoveries))
    if releases:
        splits = [
            (release, data, n)
            for release, data in releases
            for n in list(release.printed)[: 1 if quick else None]
        ]
        table(TABLES, [partial(ratings.measure, *split, seed) for split in splits])
    return written
