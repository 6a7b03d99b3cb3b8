"""The model of a tensor: it takes tensors as arguments, and gives its arrays as tensors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any

import numpy as np
import torch

from steadyrank.backends.torch.intake import tensor_matrix
from steadyrank.backends.torch.transfer import download, upload
from steadyrank.core.devices import is_tensor
from steadyrank.core.matrices import Matrix
from steadyrank.core.observations import Observations
from steadyrank.model.model import Model


def host_matrix(data: torch.Tensor) -> Matrix:
    """A model keeps its copy of the data on the host. Cells that a sparse tensor lacks stay out."""
    matrix = tensor_matrix(data, torch.device("cpu"))
    if isinstance(matrix, Observations):
        return Observations(
            np.asarray(matrix.rows), np.asarray(matrix.cols), np.asarray(matrix.values), matrix.shape
        )
    return np.asarray(matrix)


def _with_tensors(method: Callable[..., Any], host: Callable[..., Any] = download) -> Any:
    @wraps(method)
    def call(model: "TensorModel", *args: Any, **options: Any) -> Any:
        def taken(value: Any) -> Any:
            return host(value.detach()) if is_tensor(value) else value

        def given(value: Any) -> Any:
            plain = isinstance(value, np.ndarray | np.floating) and not value.dtype.names
            return upload(np.asarray(value), model.device) if plain else value

        result = method(model, *map(taken, args), **{name: taken(value) for name, value in options.items()})
        return type(result)(map(given, result)) if isinstance(result, tuple | list) else given(result)

    return call


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TensorModel(Model):
    """Tables of results stay structured arrays. Saved and loaded, it is a plain `Model`."""

    device: torch.device

    predict = _with_tensors(Model.predict)
    interval = _with_tensors(Model.interval)
    predictions = _with_tensors(Model.predictions)
    recommend = _with_tensors(Model.recommend)
    impute = _with_tensors(Model.impute)
    clean = _with_tensors(Model.clean)
    draws = _with_tensors(Model.draws)
    low_rank = _with_tensors(Model.low_rank)
    row_scores = _with_tensors(Model.row_scores)
    column_scores = _with_tensors(Model.column_scores)
    components = _with_tensors(Model.components)
    transform = _with_tensors(Model.transform, host_matrix)
    fold_in = _with_tensors(Model.fold_in, host_matrix)
    update = _with_tensors(Model.update, host_matrix)
