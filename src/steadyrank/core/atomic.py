"""Write a file so that a crash, a kill or a full disk leaves the earlier one whole."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_ORDINARY_MODE = 0o666  # the umask is taken off it


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path beside `path`, with the same suffixes, and move it into place on success.

    A file that is replaced keeps its permissions, and a symbolic link keeps pointing at the new file.
    """
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {target.parent} does not exist")
    if target.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    temporary = target.with_name(f".partial-{secrets.token_hex(4)}{''.join(Path(path).suffixes[-2:])}")
    mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else _ORDINARY_MODE
    # Created here, so that no other user can ever read more of it than of the file that it replaces.
    temporary.touch(mode | stat.S_IRUSR | stat.S_IWUSR, exist_ok=False)
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
