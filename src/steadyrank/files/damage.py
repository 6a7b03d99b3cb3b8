"""Files that the libraries cannot read, or should not be given."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile, ZipFile, is_zipfile

from steadyrank.core.errors import InputError, SteadyrankError
from steadyrank.core.memory import require_memory


@contextmanager
def damage_named(start: str, *errors: type[Exception]) -> Iterator[None]:
    """Turn what a library raises for a bad file, its own `errors` too, into a refusal."""
    errors += (EOFError, OSError, ValueError, LookupError, BadZipFile, zlib.error)
    try:
        yield
    except SteadyrankError:
        raise
    except errors as error:
        raise InputError(f"{start} ({str(error).partition(chr(10))[0]})") from None


def require_room_to_unzip(path: Path, growth: int) -> None:
    if is_zipfile(path):
        with ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        require_memory(growth * size, f"unpacking {path.name}", "save it in parts")
