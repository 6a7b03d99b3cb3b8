"""Where a command's data lives: in this process, or on the workers of a Dask cluster."""

import logging
import shutil
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from steadyrank.cli.options import Reader
from steadyrank.core.errors import InputError, MissingPackageError

if TYPE_CHECKING:
    from steadyrank.files import Source
    from steadyrank.files.parquet import Ids, LineRange, TripleColumns, Triples
    from steadyrank.tables import Table

LARGE_FILE = 1 << 24
Scheduler = Annotated[
    str | None,
    Option(
        metavar="ADDRESS",
        help="Work on this Dask cluster. FILE is Parquet triples that its workers can read.",
    ),
]
Workers = Annotated[int | None, Option(metavar="N", min=1, help="Work on a local cluster of N processes.")]


@contextmanager
def opened(
    read: Reader, file: Path, scheduler: str | None, workers: int | None
) -> Iterator[tuple["Source", "Table"]]:
    """The file and its labelled matrix. On a cluster that is a Dask frame, alive within the block."""
    from steadyrank.files.parquet import open_triples

    if scheduler and workers:
        raise InputError("give --scheduler or --workers, not both")
    if (scheduler or workers) and read.keywords["nondetect"]:
        raise InputError("--nondetect works in one process, without --scheduler or --workers")
    triples = open_triples(file, **read.keywords)
    if triples is None and (scheduler or workers):
        file.stat()  # a missing file has its own error
        raise InputError("a cluster needs Parquet triples, and --long")
    if triples is None:
        source = read(file)
        yield source, source.table()
    elif scheduler or workers:
        with _connected(scheduler, workers or 0) as client:
            yield triples.head, _on_workers(client, triples)
    else:
        yield triples.head, triples.read()


def is_large_log(read: Reader, file: Path) -> bool:
    """Whether the file is Parquet triples, worth reading in pieces, with no other column to lose by it."""
    from steadyrank.files.parquet import open_triples

    if not file.is_file() or file.stat().st_size < LARGE_FILE:
        return False
    with warnings.catch_warnings(action="ignore"):  # they come when it is read
        triples = open_triples(file, **read.keywords)
    return triples is not None and triples.head.frame().width == 3


def write_partitions(frame: Any, write: Callable[[Any, Path], None], path: Path) -> None:
    """One CSV file from a Dask frame, a partition at a time. `write` gives each a header line."""
    from steadyrank.core.atomic import atomic_path

    with atomic_path(path) as whole, whole.open("wb") as out, TemporaryDirectory(dir=whole.parent) as folder:
        for index in range(frame.npartitions):
            write(frame.partitions[index].compute(), part := Path(folder, "part.csv"))
            with part.open("rb") as lines:
                if index:
                    lines.readline()
                shutil.copyfileobj(lines, out)


@contextmanager
def _connected(scheduler: str | None, workers: int) -> Iterator[Any]:
    if not find_spec("distributed"):
        raise MissingPackageError("a cluster needs Dask; pip install '.[dask]' in a clone")
    from distributed import Client, LocalCluster

    from steadyrank.backends.cpu.threads import thread_count

    with ExitStack() as stack:
        cluster = scheduler or stack.enter_context(
            LocalCluster(
                n_workers=workers,
                threads_per_worker=max(thread_count() // workers, 1),
                host="127.0.0.1",
                dashboard_address=None,
                memory_limit=None,
                silence_logs=logging.CRITICAL,
            )
        )
        try:
            client = Client(cluster)
        except ValueError as error:
            if not scheduler:
                raise
            raise InputError(f"--scheduler takes an address such as tcp://HOST:PORT ({error})") from None
        yield stack.enter_context(client)


def _on_workers(client: Any, triples: "Triples") -> "Table":
    import dask
    import dask.dataframe as dd

    from steadyrank.backends.dask.job import await_all
    from steadyrank.files.parquet import merged

    columns = triples.columns
    ids = client.submit(merged, client.map(columns.ids, triples.pieces))
    await_all(client, [ids])
    parts = [dask.delayed(_coded)(columns, piece, ids) for piece in triples.pieces]
    frame = dd.from_delayed(parts, meta={"row": "int32", "col": "int32", "value": columns.dtype})
    return triples.labelled(frame, ids.result())


def _coded(columns: "TripleColumns", piece: "LineRange", ids: "Ids") -> Any:
    import pandas as pd

    return pd.DataFrame(dict(zip(("row", "col", "value"), columns.coded(piece, ids), strict=True)))
