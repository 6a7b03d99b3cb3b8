"""NumPy, MATLAB and Matrix Market files. Nothing is ever unpickled."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

from steadyrank.core.errors import InputError
from steadyrank.core.memory import require_memory
from steadyrank.files.damage import damage_named, require_room_to_unzip
from steadyrank.files.source import choose_part


def read_numpy(path: Path, name: str | None) -> Any:
    with path.open("rb") as file, damage_named("not a NumPy file of numbers, or a damaged one"):
        if not file.peek().startswith((b"\x93NUMPY", b"PK")):
            raise InputError("not a NumPy file")
        require_room_to_unzip(path, growth=1)
        content = np.load(file, allow_pickle=False)
        if isinstance(content, np.ndarray):
            return content
        is_sparse = {"format", "shape", "data"} <= set(content)
        return scipy.sparse.load_npz(path) if is_sparse else _the_matrix(dict(content), name)


def read_mat(path: Path, name: str | None) -> Any:
    with (
        path.open("rb") as file,
        damage_named("not a MAT file, or a damaged one", scipy.io.matlab.MatReadError),
    ):
        if scipy.io.matlab.matfile_version(file)[0] > 1:
            raise InputError("MAT files of version 7.3 are not read; save it again with '-v7'")
        variables = scipy.io.loadmat(file)
    return _the_matrix({key: value for key, value in variables.items() if not key.startswith("__")}, name)


def read_matrix_market(text: bytes) -> Any:
    with damage_named("a damaged Matrix Market file", OverflowError):
        entries = scipy.io.mminfo(io.BytesIO(text))[2]
        require_memory(
            24 * entries, f"reading the {entries:,} entries that it declares", "check its size line"
        )
        return scipy.io.mmread(io.BytesIO(text))


def _the_matrix(variables: dict[str, Any], name: str | None) -> Any:
    """The variable asked for, or the only matrix of numbers; vectors beside it are ignored."""
    numeric = [key for key, value in variables.items() if np.ndim(value) == 2 and value.dtype.kind in "biufc"]
    matrices = [key for key in numeric if min(variables[key].shape) > 1]
    return variables[choose_part(name, list(variables), matrices or numeric, "variable")]
