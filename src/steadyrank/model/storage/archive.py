"""The model file: a ZIP archive of JSON and NumPy arrays."""

import json
import os
import zipfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.atomic import atomic_path
from steadyrank.core.errors import InputError, MissingPackageError
from steadyrank.model.parts import ModelParts
from steadyrank.model.storage.encoding import decode, encode
from steadyrank.model.storage.migrations import MIGRATIONS
from steadyrank.model.storage.schema import MODEL, VERSION

_FORMAT = "steadyrank model"
_HEADER, _CONTENT = "steadyrank.json", "model.json"


def write_parts(model: ModelParts, path: str | os.PathLike[str]) -> None:
    arrays: dict[str, NDArray] = {}
    text = json.dumps(encode(MODEL.write(model), arrays))
    with atomic_path(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        # A ZipInfo has a fixed date, so that the same model gives the same bytes.
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps({"format": _FORMAT, "version": VERSION}))
        archive.writestr(zipfile.ZipInfo(_CONTENT), text, zipfile.ZIP_DEFLATED)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_parts(path: str | os.PathLike[str]) -> ModelParts:
    with Path(path).open("rb") as file:
        # The header's name stands near the start of the file, so a cut-off model still shows it.
        marked = _HEADER.encode() in file.read(64)
        if not marked and not (zipfile.is_zipfile(file) and _HEADER in zipfile.ZipFile(file).namelist()):
            raise InputError(f"{path} is not a steadyrank model file")
        try:
            with zipfile.ZipFile(file) as archive:
                version = json.loads(archive.read(_HEADER))["version"]
                if version <= VERSION:
                    return _parts(archive, version)
        except ModuleNotFoundError as error:
            message = f"{path} holds a {error.name} table; install {error.name} to load it"
            raise MissingPackageError(message, name=error.name) from None
        except MemoryError:
            raise
        except Exception as error:  # each reader has errors of its own for bytes that make no sense
            raise InputError(f"the model file {path} is cut off or damaged ({error})") from error
    raise InputError(
        f"the model file {path} has format version {version}, and this release reads up to {VERSION}; "
        "upgrade steadyrank"
    )


def _parts(archive: zipfile.ZipFile, version: int) -> ModelParts:
    arrays = {}
    for name in archive.namelist():
        if name.endswith(".npy"):
            with archive.open(name) as member:
                arrays[name.removesuffix(".npy")] = np.lib.format.read_array(member, allow_pickle=False)
    content = decode(json.loads(archive.read(_CONTENT)), arrays)
    for earlier in range(version, VERSION):
        content = MIGRATIONS[earlier](content)
    model = MODEL.read(content)
    if not model.table.matrix.shape == model.shape == (len(model.table.rows), len(model.table.cols)):
        raise InputError("its parts differ in size")
    return model
