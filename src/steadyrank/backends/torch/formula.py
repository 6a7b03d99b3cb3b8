"""A traced formula on a device: one Triton kernel if that can run, or else an operation for each step."""

import linecache
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from steadyrank.backends.torch.array import DeviceArray, tensor_of, to_device
from steadyrank.backends.torch.device import fused_kernels
from steadyrank.backends.tracing import Trace

_CELLS = 1024  # for one program
_IN_TORCH: dict[str, Any] = {
    "equal": torch.eq,
    "where": lambda test, *others: torch.where(test != 0, *others),
}
_IN_TRITON = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "negative": "-{}",
    "greater": "({} > {}).to(tl.float32)",
    "less": "({} < {}).to(tl.float32)",
    "equal": "({} == {}).to(tl.float32)",
    "where": "tl.where({} != 0, {}, {})",
    "absolute": "tl.abs({})",
    "maximum": "tl.maximum({}, {})",
    "minimum": "tl.minimum({}, {})",
    **{name: f"tl.{name}({{}})" for name in ("sqrt", "floor", "log", "exp")},
}
_INPUTS_IN_TRITON = {
    "number": f"tl.full(({_CELLS},), {{}}, tl.float32)",
    "common": "tl.load(common + {} + 0 * at)",
    "column": "tl.load(line + {})",
    "cell": "tl.load(cells{} + at).to(tl.float32)",
}


def run_on_device(trace: Trace, table: Any, cols: Any, arrays: Sequence[Any]) -> DeviceArray:
    device = cols.device
    if table.on_device is None or table.on_device[0].device != device:
        table.on_device = [tensor_of(to_device(each, device)) for each in (table.lines, table.common)]
    cols, *cells = (tensor_of(to_device(each, device)).contiguous() for each in (cols, *arrays))
    if not (len(cols) and (fused := fused_kernels(device))):
        return DeviceArray(_step_by_step(trace, table.on_device, cols, cells))
    out = torch.empty((len(trace.results), len(cols)), dtype=torch.float32, device=device)
    sizes = len(cols), table.lines.shape[1]
    as_kernel(trace)[(-(-len(cols) // _CELLS),)](*table.on_device, cols, *cells, out, *sizes, **fused.OPTIONS)
    return DeviceArray(out)


def _step_by_step(trace: Trace, table: list[Tensor], cols: Tensor, cells: list[Tensor]) -> Tensor:
    lines, common = table
    sources = {
        "number": lambda value: common.new_full((), value),
        "common": lambda at: common[at],
        "column": lambda at: lines[cols, at],
        "cell": lambda at: cells[at].float(),
    }
    return torch.stack(
        trace.evaluate(sources, lambda name, *x: (_IN_TORCH.get(name) or getattr(torch, name))(*x).float())
    )


@cache
def as_kernel(trace: Trace) -> Any:
    import triton

    cells = ", ".join(f"cells{rest[0]}" for name, *rest in trace.steps if name == "cell")
    lines = [
        f"def formula(lines, common, cols, {cells}, out, count, width):",
        f"at = tl.program_id(0).to(tl.int64) * {_CELLS} + tl.arange(0, {_CELLS})",
        "inside, at = at < count, tl.minimum(at, count - 1)",
        "line = lines + tl.load(cols + at).to(tl.int64) * width",
    ]
    for place, (name, *rest) in enumerate(trace.steps):
        operands = rest if name in _INPUTS_IN_TRITON else [f"v{each}" for each in rest]
        lines.append(f"v{place} = " + (_IN_TRITON | _INPUTS_IN_TRITON)[name].format(*operands))
    for place in trace.results:
        lines += [f"tl.store(out + at, v{place}, inside)", "out += count"]
    source, file = "\n    ".join(lines) + "\n", f"<formula {hash(trace):x}>"
    linecache.cache[file] = len(source), None, source.splitlines(True), file  # Triton reads the source
    names = {"tl": triton.language, "__name__": __name__}
    exec(compile(source, file, "exec"), names)
    return triton.jit(names["formula"], do_not_specialize=["count"])
