"""Build one batch of tensors: the part that the dataset and the loader share."""

import collections
import itertools
import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from peract2_zarr.messages.errors import DataError
from peract2_zarr.model.fields import FIELDS
from peract2_zarr.recipe.applied import AppliedRecipe
from peract2_zarr.recipe.pipeline import is_built_in, with_history_axis
from peract2_zarr.schema import Array, ArraySpec
from peract2_zarr.store.reading.joining import describe_row
from peract2_zarr.training.reading import Draws, RowReader
from peract2_zarr.transforms.points import NoPointError, SamplePoints
from peract2_zarr.transforms.step import POINT_CLOUD, Batch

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


MOST_THREADS = 8


class BatchMaker:
    """Each thread reads a run of a batch's rows, and takes it through the pipeline."""

    def __init__(self, applied: AppliedRecipe, pinned: bool = False) -> None:
        self.applied = applied
        self._pinned = pinned
        self._reader = RowReader(applied)
        specs = self._reader.specs
        self._unselected = set(specs) - set(applied.arrays)
        large = {name: specs[name] for name in self._reader.large}
        if applied.pipeline.point_clouds:
            cameras, *size = specs["depth"].shape
            large[POINT_CLOUD] = ArraySpec((cameras, 3, *size), np.dtype(np.float32))
        self._pools = {}
        for name, spec in large.items():
            self._pools[name] = BufferPool(spec, pinned and name not in self._unselected)
        self._try_steps()

    def _try_steps(self) -> None:
        """On a blank row, so that a step that cannot work is refused before training starts."""
        batch = {}
        for name, spec in self._reader.specs.items():
            batch[name] = np.ones((1, *spec.shape), spec.dtype)
            if name == "intrinsics" and FIELDS[name].fits(spec.shape):
                batch[name][...] = np.eye(3)
        for step in itertools.takewhile(is_built_in, self.applied.pipeline.augment):
            if not isinstance(step, SamplePoints):
                batch = step(batch, [np.random.default_rng(0)])

    def begin(
        self, draws: Draws, parts: int
    ) -> tuple[list[Callable[[], None]], Callable[[], Batch]]:
        """Jobs that may run at the same time, and the call that gives the batch after them."""
        rows = len(draws.rows)
        history = self._reader.history
        buffers = {name: pool.take(rows * history) for name, pool in self._pools.items()}
        count = max(min(parts if buffers else 1, rows), 1)
        bounds = [rows * at // count for at in range(count + 1)]
        pieces: list[Batch] = [{}] * count
        moved: set[str] = set()  # Arrays that a step has replaced with others.

        def job(at: int, start: int, stop: int) -> Callable[[], None]:
            def work() -> None:
                frames = slice(start * history, stop * history)
                outs = {name: array[frames] for name, (array, _) in buffers.items()}
                pieces[at] = self._part(draws.part(slice(start, stop)), outs)
                moved.update(name for name in outs if not _is_kept(pieces[at], name, outs[name]))

            return work

        def finish() -> Batch:
            batch: Batch = {}
            for name, first in pieces[0].items():
                if name in buffers and name not in moved:
                    array, owner = buffers[name]
                    batch[name] = array if owner is None else owner
                elif isinstance(first, list):
                    batch[name] = []
                    for piece in pieces:
                        batch[name] += piece[name]
                else:
                    batch[name] = np.concatenate([piece[name] for piece in pieces])
            frame_history = self.applied.pipeline.frame_history
            batch = with_history_axis(batch, frame_history, self._reader.camera_wise)
            return {name: self.tensor(values) for name, values in batch.items()}

        runs = itertools.pairwise(bounds)
        return [job(at, *run) for at, run in enumerate(runs)], finish

    def _part(self, draws: Draws, outs: dict[str, Array]) -> Batch:
        batch = self._reader.read(draws, outs)
        generators = self._reader.generators(draws)
        try:
            batch = self.applied.pipeline(batch, generators, outs.get(POINT_CLOUD))
        except NoPointError as error:
            row = draws.rows[error.row // self._reader.history]
            cause = error.about(f"After any augmentation, {describe_row(self.applied.store, row)}")
            raise DataError(f"{cause} Or leave the episode out with `exclude=`.") from None
        return {name: values for name, values in batch.items() if name not in self._unselected}

    def tensor(self, values: Any) -> Any:
        """Texts stay lists, and so does whatever else torch has no type for."""
        if not isinstance(values, np.ndarray):
            return values
        if values.dtype.kind in "mM":
            values = values.view(np.int64)
        if values.dtype.kind not in "fiubc" or values.dtype in (np.longdouble, np.clongdouble):
            return values.tolist()
        if values.dtype.kind == "u" and values.itemsize > 1:  # torch can do little with these.
            values = values.astype(np.int64)
        tensor = torch.from_numpy(np.ascontiguousarray(values))
        if self._pinned:
            return tensor.pin_memory()
        return tensor


def _is_kept(batch: Batch, name: str, out: Array) -> bool:
    """Whether a result is in its buffer. One of the same form is copied there."""
    values = batch.get(name)
    if values is out:
        return True
    if not isinstance(values, np.ndarray) or (values.shape, values.dtype) != (out.shape, out.dtype):
        return False
    out[...] = values
    batch[name] = out
    return True
