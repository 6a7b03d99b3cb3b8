"""An array whose frames are computed when they are asked for."""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from steadyrank.core.memory import require_memory

Compute = Callable[[Sequence[int]], list[NDArray]]


class Layer:
    """Read-only and indexed by frame. When read in order it computes `batch` frames at once, on all cores."""

    def __init__(self, compute: Compute, batch: int, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.shape, self.dtype, self.ndim = shape, np.dtype(dtype), len(shape)
        self._compute, self._batch = compute, batch
        self._ahead: dict[int, NDArray] = {}
        self._next = -1

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"Layer(shape={self.shape}, dtype={self.dtype})"

    def __iter__(self) -> Iterator[NDArray]:
        return map(self._frame, range(len(self)))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray:
        return np.asarray(self[:], dtype)

    def __getitem__(self, key: Any) -> NDArray:
        """One frame, or several by a slice or a list; further indices apply within each frame."""
        which, within = (key[0], key[1:]) if isinstance(key, tuple) else (key, ())
        if which is Ellipsis:
            which, within = slice(None), (..., *within)
        if not isinstance(which, slice) and np.ndim(which) == 0:
            return self._frame(self.position(which))[within]
        indices = np.arange(len(self))[which]
        like = np.broadcast_to(np.zeros((), self.dtype), self.shape[1:])[within]
        require_memory(len(indices) * like.nbytes, f"an array of {len(indices):,} frames", "loop over them")
        frames = np.empty((len(indices), *like.shape), self.dtype)
        for at in np.argsort(indices):
            frames[at] = self._frame(int(indices[at]))[within]
        return frames

    def position(self, index: int) -> int:
        """`index` counted from the start."""
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"frame {index} is out of range for a clip of {len(self):,} frames")
        return int(index) % len(self)

    def _frame(self, index: int) -> NDArray:
        frame = self._ahead.pop(index, None)
        if frame is None:
            # Batches end at the same frames in every layer, so that layers read in step share their decoding.
            stop = (index // self._batch + 1) * self._batch if index == self._next else index + 1
            frame, *others = self._compute(range(index, min(stop, len(self))))
            self._ahead = dict(enumerate(others, index + 1))
        self._next = index + 1
        return frame
