"""MovieLens, downloaded once from GroupLens and checked at every use."""

import hashlib
import os
import shutil
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen
from zipfile import ZipFile

import polars as pl

from steadyrank.core.atomic import atomic_path
from steadyrank.core.errors import InputError
from steadyrank.files import read

BASE_URL = "https://files.grouplens.org/datasets/movielens"
_TIMEOUT_SECONDS = 60

# The ratings' file and the archive's SHA-256, as TensorFlow Datasets records it.
RELEASES = {
    "100k": ("u.data", "50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229"),
    "1m": ("ratings.dat", "a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20"),
    "20m": ("ratings.csv", "96f243c338a8665f6bcc89c53edf6ee39162a846940de6b7c8c48aeada765ff3"),
    "25m": ("ratings.csv", "8b21cfb7eb1706b4ec0aac894368d90acf26ebdfb6aced3ebd4ad5bd1eb9c6aa"),
}


def fetch_movielens(release: str = "100k", *, cache: str | os.PathLike[str] | None = None) -> pl.DataFrame:
    """The ratings of MovieLens "100k", "1m", "20m" or "25m", in the columns user, item and rating.

    The archive is kept in `cache`, by default `steadyrank` in `$XDG_CACHE_HOME` or `~/.cache`. The data
    is GroupLens's (Harper and Konstan, 2015), for research use; the README in the archive has the terms.
    """
    if release not in RELEASES:
        raise InputError(f"release must be one of {', '.join(map(repr, RELEASES))}, not {release!r}")
    name, checksum = RELEASES[release]
    folder = Path(cache or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "steadyrank"))
    archive, ratings = folder / f"ml-{release}.zip", folder / f"ml-{release}" / name
    ratings.parent.mkdir(parents=True, exist_ok=True)
    if not archive.exists() or _sha256(archive) != checksum:
        _download(f"{BASE_URL}/{archive.name}", archive, checksum)
    with ZipFile(archive) as zipped, atomic_path(ratings) as partial:
        partial.write_bytes(zipped.read(f"ml-{release}/{name}"))
    log = read(ratings, long=True).frame()
    return log.rename(dict(zip(log.columns, ("user", "item", "rating"), strict=True)))


def _download(url: str, archive: Path, checksum: str) -> None:
    with atomic_path(archive) as partial:
        try:
            with urlopen(url, timeout=_TIMEOUT_SECONDS) as response, partial.open("wb") as file:
                shutil.copyfileobj(response, file)
        except (OSError, HTTPException) as error:
            raise OSError(
                f"cannot download {url} ({error}); you can save it as {archive} yourself"
            ) from error
        if _sha256(partial) != checksum:
            raise OSError(f"{url} does not have the expected SHA-256: it was cut off or has changed")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
