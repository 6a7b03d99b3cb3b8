"""An exact call on a PyTorch device: tensors in give tensors out, and anything else gives NumPy."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse
import torch

from steadyrank.backends.cpu.sparse import SparseBlock
from steadyrank.backends.torch.array import tensor_of, to_device
from steadyrank.backends.torch.device import require_device_memory, working_on
from steadyrank.backends.torch.intake import real_array, tensor_matrix, uploaded
from steadyrank.backends.torch.transfer import download, torch_dtype, upload
from steadyrank.convex.pipeline.outlying import OutlyingPart
from steadyrank.convex.solution import Solution
from steadyrank.core.devices import is_tensor
from steadyrank.core.errors import InputError, option
from steadyrank.core.matrices import as_array, as_observations, cell_numbers
from steadyrank.core.observations import Observations, as_indices
from steadyrank.tables import numeric_matrix

_BATCH_ENTRIES = 1 << 24


def solve_on_device(
    function: Callable[..., Any], data: Any, options: dict[str, Any], device: torch.device
) -> Solution | list[Solution]:
    if options.get("solver") == "proximal_gradient":
        raise InputError(
            f"{option('solver', 'proximal_gradient')} is a reference that runs on NumPy only, with no device"
        )
    tensors, absent, options = is_tensor(data), options["absent"], dict(options)
    with working_on(device):
        matrix = (
            tensor_matrix(data, device, absent) if tensors else uploaded(numeric_matrix(data, absent), device)
        )
        if options.get("weights") is not None:
            options["weights"] = real_array(options["weights"], "weights", device)
        if options.get("norm_weights") is not None:
            options["norm_weights"] = [
                real_array(side, "norm_weights", device) for side in options["norm_weights"]
            ]
        if is_tensor(options.get("penalties")):
            options["penalties"] = options["penalties"].tolist()
        if isinstance(start := options["warm_start"], Solution):
            left, values, right = (to_device(part, device) for part in (start.U, start.s, start.Vt))
            options["warm_start"] = replace(start, U=left, s=np.asarray(values), Vt=right)
        result = function(matrix, **options)
        if isinstance(result, list):
            return [_delivered(solution, device, tensors) for solution in result]
        return _delivered(result, device, tensors)


def _delivered(solution: Any, device: torch.device, tensors: bool) -> Solution:
    parts = {name: tensor_of(to_device(getattr(solution, name), device)) for name in ("U", "s", "Vt")}
    arrays = parts if tensors else {name: download(part) for name, part in parts.items()}
    fields = vars(solution) | arrays | {"_outlying": _DeviceOutliers(solution._outlying, device, tensors)}
    return (TensorSolution if tensors else Solution)(**fields)


class TensorSolution(Solution):
    """A `Solution` whose arrays are tensors on the device that solved it."""

    U: Any
    s: Any
    Vt: Any
    _outlying: Any

    def on_host(self) -> Solution:
        """The same solution with NumPy arrays."""
        return _delivered(replace(self, _outlying=self._outlying.part), self.U.device, tensors=False)

    def predict(self, rows: Any, cols: Any) -> Any:
        with working_on(self.U.device):
            rows, cols = torch.broadcast_tensors(self._indices(rows, 0), self._indices(cols, 1))
            right, size = (self.Vt.T * self.s).contiguous(), _BATCH_ENTRIES // max(self.rank, 1)
            batches = zip(rows.reshape(-1).split(size), cols.reshape(-1).split(size), strict=True)
            return torch.cat([(self.U[row] * right[col]).sum(1) for row, col in batches]).reshape(rows.shape)

    def low_rank(self) -> Any:
        (height, width), dtype, device = self.shape, torch_dtype(self._outlying.dtype), self.U.device
        require_device_memory(
            height * width * dtype.itemsize, f"the dense {height:,} x {width:,} matrix", device
        )
        with working_on(device):
            return (self.U * self.s).to(dtype) @ self.Vt.to(dtype)

    def _indices(self, indices: Any, axis: int) -> torch.Tensor:
        size, name = self.shape[axis], ("rows", "cols")[axis]
        if not is_tensor(indices):
            return upload(as_indices(indices, size, name), self.U.device)
        checked = as_indices(to_device(indices.reshape(-1), self.U.device), size, name)
        return tensor_of(checked).reshape(indices.shape)


@dataclass(frozen=True)
class _DeviceOutliers:
    """The sparse part, worked out on the device: dense if the data was, else in COO form."""

    part: OutlyingPart
    device: torch.device
    tensors: bool

    @property
    def dtype(self) -> np.dtype:
        return self.part.dtype

    def matrix(self) -> Any:
        scaled = self.part.scaled
        with working_on(self.device):
            cells = self.part.per_observation()
            if isinstance(scaled.block, SparseBlock):
                seen = self._by_cell(scaled.block, cells)
                if not scaled.from_array:
                    return self._sparse(seen)
                cells = as_array(seen, fill=0.0)
            elif scaled.transposed:
                cells = cells.T
            if scaled.from_array:
                return tensor_of(cells) if self.tensors else np.asarray(cells)
            return self._sparse(as_observations(np.where(cells != 0, cells, np.nan)))

    def _by_cell(self, block: SparseBlock, cells: Any) -> Observations:
        """The mean in each cell that is not zero, in the user's orientation and units."""
        numbers = cell_numbers(Observations(block.row_of_each(), block.cols, cells, block.shape))
        numbers, cell, repeats = np.unique(numbers, return_inverse=True, return_counts=True)
        means, turn = np.bincount(cell, cells) / repeats, -1 if self.part.scaled.transposed else 1
        rows, cols = np.divmod(numbers, block.shape[1])[::turn]
        if scales := self.part.norm_weights:
            means /= scales[0][rows] * scales[1][cols]
        height, width = block.shape[::turn]
        return Observations(rows, cols, means.astype(cells.dtype), (height, width)).take(means != 0)

    def _sparse(self, seen: Observations) -> Any:
        if not self.tensors:
            rows, cols, values = map(np.asarray, (seen.rows, seen.cols, seen.values))
            return scipy.sparse.coo_array((values, (rows, cols)), seen.shape)
        indices = torch.stack([tensor_of(seen.rows), tensor_of(seen.cols)])
        return torch.sparse_coo_tensor(
            indices, tensor_of(seen.values), seen.shape, device=self.device, check_invariants=False
        ).coalesce()
