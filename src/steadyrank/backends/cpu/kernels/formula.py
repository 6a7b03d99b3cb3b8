"""A traced formula as one compiled loop over lanes of cells."""

from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.instructions import INSTRUCTIONS
from steadyrank.backends.cpu.kernels.jit import bare_kernel
from steadyrank.backends.cpu.kernels.lanes import (
    LANES,
    Lanes,
    aligned_empty,
    as_lanes,
    padded_width,
    transposed,
)
from steadyrank.backends.cpu.threads import parallel_map, ranges, thread_count
from steadyrank.backends.tracing import Trace

_VECTOR, _INDEX = ir.VectorType(ir.FloatType(), LANES), ir.IntType(64)
_TRACES: dict[int, Trace] = {}  # by their digests, since Numba's cache needs plain numbers in a closure


def run_on_host(
    trace: Trace, lines: NDArray, common: NDArray, cols: NDArray, arrays: Sequence[NDArray]
) -> NDArray:
    shape, count = arrays[0].shape, arrays[0].size
    cols = cols if cols.shape == shape else np.broadcast_to(cols, shape)
    cols = np.ascontiguousarray(cols, np.uint32).ravel()
    cells: Sequence[NDArray] = [np.ascontiguousarray(each, np.float32).ravel() for each in arrays]
    if count < LANES:
        cols, *cells = (np.resize(each, LANES) for each in (cols, *cells))
    out = aligned_empty((len(trace.results), padded_width(count)), np.float32)
    loop, cells = _compiled(trace), tuple(cells)
    parts = ranges(count, 2) if thread_count() > 1 else [(0, count)]
    parallel_map(lambda part: loop(*part, lines, common, cols, cells, out), parts)
    return out[:, :count].reshape(len(out), *shape)


@cache
def _compiled(trace: Trace) -> Any:
    digest = int(sha256(repr(trace).encode()).hexdigest()[:15], 16)
    _TRACES[digest] = trace

    def loop(
        start: int, stop: int, lines: NDArray, common: NDArray, cols: NDArray, cells: tuple, out: NDArray
    ) -> None:
        _all_cells(digest, start, stop, lines, common, cols, cells, out)  # type: ignore[call-arg]

    loop.__qualname__ = f"formula_{digest:x}"
    return bare_kernel(loop)


@intrinsic(prefer_literal=True)
def _all_cells(
    typing: Any, digest: Any, start: Any, stop: Any, lines: Any, common: Any, cols: Any, cells: Any, out: Any
) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def opened(kind: Any, value: Any) -> Any:
            return context.make_array(kind)(context, builder, value)

        def vector_at(array: Any, *offsets: Any) -> Any:
            pointer = array.data
            for offset in offsets:
                pointer = builder.gep(pointer, [offset])
            return builder.bitcast(pointer, _VECTOR.as_pointer())

        def line(array: Any, row: Any) -> Any:
            return builder.mul(row, builder.extract_value(array.shape, 1))

        trace = _TRACES[digest.literal_value]
        table, numbers, columns, results = (opened(signature.args[k], args[k]) for k in (3, 4, 5, 7))
        inputs = [opened(cells.dtype, each) for each in cgutils.unpack_tuple(builder, args[6])]
        last = builder.sub(columns.nitems, _INDEX(LANES))
        with cgutils.for_range_slice(builder, args[1], args[2], _INDEX(LANES)) as (first, _):
            first = builder.select(builder.icmp_signed("<", first, last), first, last)  # the last overlaps
            own = (
                builder.load(builder.gep(columns.data, [builder.add(first, _INDEX(k))])) for k in range(LANES)
            )
            starts = [line(table, builder.zext(col, _INDEX)) for col in own]

            @cache
            def by_column(block: int) -> list[Any]:
                pointers = (vector_at(table, start, _INDEX(block * LANES)) for start in starts)
                return transposed(builder, [builder.load(each, align=4, typ=_VECTOR) for each in pointers])

            def common_lanes(at: int) -> Any:
                number = builder.load(builder.gep(numbers.data, [_INDEX(at)]))
                return as_lanes(context, builder, number, types.float32, Lanes(types.float32))

            sources = {
                "number": _VECTOR,
                "common": common_lanes,
                "column": lambda at: by_column(at // LANES)[at % LANES],
                "cell": lambda at: builder.load(vector_at(inputs[at], first), align=4, typ=_VECTOR),
            }
            for row, value in enumerate(
                trace.evaluate(sources, lambda name, *x: INSTRUCTIONS[name](builder, *x))
            ):
                builder.store(value, vector_at(results, line(results, _INDEX(row)), first), align=4)

    return types.none(digest, start, stop, lines, common, cols, cells, out), generate
