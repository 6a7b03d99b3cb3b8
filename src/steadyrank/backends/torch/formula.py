"""A traced formula on a device."""

from collections.abc import Sequence
from typing import Any

import torch

from steadyrank.backends.torch.array import DeviceArray, tensor_of, to_device
from steadyrank.backends.tracing import Trace

_RENAMED: dict[str, Any] = {
    "equal": torch.eq,
    "where": lambda condition, *others: torch.where(condition != 0, *others),
}


def run_on_device(trace: Trace, table: Any, cols: Any, arrays: Sequence[Any]) -> DeviceArray:
    device = cols.device
    if table.on_device is None or table.on_device[0].device != device:
        table.on_device = [tensor_of(to_device(each, device)) for each in (table.lines, table.common)]
    (lines, common), cols = table.on_device, tensor_of(cols)
    cells = [tensor_of(to_device(each, device)).float() for each in arrays]
    sources = {
        "number": lambda value: common.new_full((), value),
        "common": lambda at: common[at],
        "column": lambda at: lines[cols, at],
        "cell": lambda at: cells[at],
    }
    results = trace.evaluate(
        sources, lambda name, *x: (_RENAMED.get(name) or getattr(torch, name))(*x).float()
    )
    return DeviceArray(torch.stack(results))
