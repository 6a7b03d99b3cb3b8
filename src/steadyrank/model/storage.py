"""The model file: a ZIP archive of JSON and NumPy arrays. docs/model-file.md gives the layout."""

import json
import os
import zipfile
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.convex.tuning.record import Search
from steadyrank.core.atomic import atomic_path
from steadyrank.core.errors import InputError
from steadyrank.core.observations import Observations
from steadyrank.factor.estimate import Estimate
from steadyrank.model.components import Subspace
from steadyrank.model.encoding import decode, encode
from steadyrank.model.model import Model
from steadyrank.model.review import Flagged, Review
from steadyrank.model.scale import Scale
from steadyrank.model.scores import RowFacts, Typical
from steadyrank.tables.labels import Labels
from steadyrank.tables.table import Layout, Table

VERSION = 1
_FORMAT = "steadyrank model"
_HEADER, _CONTENT = "steadyrank.json", "model.json"
_PARTS = {
    "estimate": Estimate,
    "scale": Scale,
    "subspace": Subspace,
    "search": Search,
    "fitted_rows": Typical,
    "row_facts": RowFacts,
}


def write_model(model: Model, path: str | os.PathLike[str]) -> None:
    arrays: dict[str, NDArray] = {}
    content = {field.name: getattr(model, field.name) for field in fields(Model)}
    content["table"] = _pack_table(model.table)
    if model.reviewed:
        content["reviewed"] = _fields(model.reviewed) | {"flagged": model.reviewed.flagged._asdict()}
    content |= {name: _fields(content[name]) for name in _PARTS if content[name] is not None}
    text = json.dumps(encode(content, arrays))
    with atomic_path(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        # A ZipInfo has a fixed date, so that the same model gives the same bytes.
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps({"format": _FORMAT, "version": VERSION}))
        archive.writestr(zipfile.ZipInfo(_CONTENT), text, zipfile.ZIP_DEFLATED)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_model(path: str | os.PathLike[str]) -> Model:
    with Path(path).open("rb") as file:
        # The header's name stands near the start of the file, so a cut-off model still shows it.
        marked = _HEADER.encode() in file.read(64)
        if not marked and not (zipfile.is_zipfile(file) and _HEADER in zipfile.ZipFile(file).namelist()):
            raise InputError(f"{path} is not a steadyrank model file")
        try:
            with zipfile.ZipFile(file) as archive:
                version = json.loads(archive.read(_HEADER))["version"]
                if version <= VERSION:
                    return _model(archive)
        except ModuleNotFoundError as error:
            message = f"{path} holds a {error.name} table; install {error.name} to load it"
            raise ModuleNotFoundError(message, name=error.name) from None
        except MemoryError:
            raise
        except Exception as error:  # each reader has errors of its own for bytes that make no sense
            raise InputError(f"the model file {path} is cut off or damaged ({error})") from error
    raise InputError(
        f"the model file {path} has format version {version}, and this release reads up to {VERSION}; "
        "upgrade steadyrank"
    )


def _model(archive: zipfile.ZipFile) -> Model:
    arrays = {}
    for name in archive.namelist():
        if name.endswith(".npy"):
            with archive.open(name) as member:
                arrays[name.removesuffix(".npy")] = np.lib.format.read_array(member, allow_pickle=False)
    content = decode(json.loads(archive.read(_CONTENT)), arrays)
    content |= {name: part(**content[name]) for name, part in _PARTS.items() if content.get(name)}
    if review := content.get("reviewed"):
        content["reviewed"] = Review(**review | {"flagged": Flagged(**review["flagged"])})
    model = Model(**content | {"table": _unpack_table(content["table"])})
    if not model.table.matrix.shape == model.shape == (len(model.table.rows), len(model.table.cols)):
        raise InputError("its parts differ in size")
    return model


def _pack_table(table: Table) -> dict[str, Any]:
    packed = _fields(table) | {name: _fields(getattr(table, name)) for name in ("rows", "cols", "layout")}
    if isinstance(table.matrix, Observations):
        packed["matrix"] = _fields(table.matrix)
    if table.frame is not None:
        from steadyrank.tables.packing import pack_frame

        packed["frame"] = pack_frame(table.frame)
    return packed


def _unpack_table(packed: dict[str, Any]) -> Table:
    if isinstance(packed["matrix"], dict):
        packed["matrix"] = Observations(**packed["matrix"])
    if packed["frame"] is not None:
        from steadyrank.tables.packing import unpack_frame

        packed["frame"] = unpack_frame(packed["frame"])
    packed |= {axis: Labels(**packed[axis]) for axis in ("rows", "cols")}
    packed["layout"] = Layout(**packed["layout"])
    return Table(**packed)


def _fields(part: Any) -> dict[str, Any]:
    return {field.name: getattr(part, field.name) for field in fields(part) if field.init}
