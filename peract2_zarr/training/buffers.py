"""Memory for batches. Faulting in fresh pages costs as much as decompressing into them."""

import collections
import math
import weakref
from typing import Any

import numpy as np
import torch

from peract2_zarr.schema import Array, ArraySpec

_SPARES = 4


class BufferPool:
    """Hands out arrays, and reuses one's memory only when nothing refers to it any more."""

    def __init__(self, spec: ArraySpec, pinned: bool = False) -> None:
        self._spec = spec
        self._pinned = pinned
        self._spare: collections.deque[Array] = collections.deque(maxlen=_SPARES)

    def __reduce__(self) -> tuple[Any, ...]:
        return BufferPool, (self._spec, self._pinned)

    def take(self, rows: int) -> tuple[Array, torch.Tensor | None]:
        """An array to fill, and if it is pinned the tensor that owns it."""
        shape = (rows, *self._spec.shape)
        dtype = self._spec.dtype
        if dtype.kind not in "fib" and dtype != np.uint8:
            return np.empty(shape, dtype), None
        if self._pinned:  # torch reuses pinned memory itself, once the copies from it are done.
            kind = torch.from_numpy(np.empty(0, dtype)).dtype
            tensor = torch.empty(shape, dtype=kind, pin_memory=True)
            return tensor.numpy(), tensor
        size = math.prod(shape) * dtype.itemsize
        try:
            memory = self._spare.pop()
        except IndexError:
            memory = np.empty(size, np.uint8)
        if not size <= len(memory) <= 8 * size:
            memory = np.empty(size, np.uint8)
        # Through a memoryview, so that every later view keeps `array` alive rather than `memory`.
        array = np.frombuffer(memory.data[:size], dtype)
        weakref.finalize(array, self._spare.append, memory)
        return array.reshape(shape), None
