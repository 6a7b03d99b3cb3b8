"""NumPy, MATLAB and Matrix Market files. Nothing is ever unpickled."""

import io
import zlib
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import scipy.io
import scipy.sparse

from steadyrank.core.errors import InputError
from steadyrank.files.source import choose_part

_DAMAGE = (EOFError, OSError, BadZipFile, zlib.error, IndexError, scipy.io.matlab.MatReadError)


def read_numpy(path: Path, name: str | None) -> Any:
    with path.open("rb") as file:
        if not file.read(6).startswith((b"\x93NUMPY", b"PK")):
            raise InputError("not a NumPy file")
        file.seek(0)
        try:
            content = np.load(file, allow_pickle=False)
            if isinstance(content, np.ndarray):
                return content
            if {"format", "shape", "data"} <= set(content):
                return scipy.sparse.load_npz(path)
            return _the_matrix(dict(content), name)
        except _DAMAGE as error:
            raise InputError(f"the file is cut off or damaged ({error})") from None


def read_mat(path: Path, name: str | None) -> Any:
    with path.open("rb") as file:
        try:
            variables = scipy.io.loadmat(file)
        except NotImplementedError:
            raise InputError("MAT files of version 7.3 are not read; save it again with '-v7'") from None
        except _DAMAGE as error:
            raise InputError(f"not a MAT file, or a damaged one ({error})") from None
    return _the_matrix({key: value for key, value in variables.items() if not key.startswith("__")}, name)


def read_matrix_market(text: bytes) -> Any:
    return scipy.io.mmread(io.BytesIO(text))


def _the_matrix(variables: dict[str, Any], name: str | None) -> Any:
    """The variable asked for, or the only matrix of numbers; vectors beside it are ignored."""
    numeric = [key for key, value in variables.items() if np.ndim(value) == 2 and value.dtype.kind in "biufc"]
    matrices = [key for key in numeric if min(variables[key].shape) > 1]
    return variables[choose_part(name, list(variables), matrices or numeric, "variable")]
