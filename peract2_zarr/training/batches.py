"""Build one batch of tensors: the part that the dataset and the loader share."""

import hashlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from peract2_zarr.messages.errors import UsageError
from peract2_zarr.schema import FIELDS, POSE_ARRAYS, Array, ArraySpec, is_small
from peract2_zarr.store.reading.joined import Stores
from peract2_zarr.training.buffers import BufferPool
from peract2_zarr.transforms.pipeline import Pipeline
from peract2_zarr.transforms.step import POINT_CLOUD, Batch

_LABELS = ("task_id", "variation")


class BatchMaker:
    """Each thread reads a run of a batch's rows, and takes it through the pipeline."""

    def __init__(self, store: Stores, pipeline: Pipeline, seed: int, pinned: bool = False) -> None:
        self.store, self.pinned = store, pinned
        self._pipeline, self._seed = pipeline, seed
        needs = pipeline.needs(store.holds)
        self._specs = {name: store.spec(name) for name in (*store.arrays, *needs)}
        self._unselected = set(needs) - set(store.arrays)
        self._frames = [name for name in self._specs if not store.is_small(name)]
        if "depth" in needs and store.is_blank("depth"):
            raise UsageError(f"{store.path} has blank depth, so it has no point clouds.")
        if pipeline.point_clouds:
            store.check_for_clouds()
        if pipeline.augment or pipeline.relative_actions or pipeline.rotation != "xyzw":
            needs += self._specs if pipeline.augment else POSE_ARRAYS
        store.check_axes(*(name for name in needs if name in FIELDS))
        for name in self._specs.keys() - self._frames:  # Those of few files, before any fork.
            store.read(name, [])
        self._pools = {name: BufferPool(spec, pinned) for name, spec in self._large().items()}

    def _large(self) -> dict[str, ArraySpec]:
        """The results that get reused memory. Only a trial shows what augmentation gives."""
        if self._pipeline.augment:
            trial = self._part(np.zeros(1, int), 0, {})
            arrays = {n: v for n, v in trial.items() if isinstance(v, np.ndarray)}
            specs = {name: ArraySpec(v.shape[1:], v.dtype) for name, v in arrays.items()}
            return {name: spec for name, spec in specs.items() if not is_small(name, spec)}
        large = {name: self._specs[name] for name in self._frames if name not in self._unselected}
        if self._pipeline.point_clouds:
            cameras, *size = self._specs["depth"].shape
            large[POINT_CLOUD] = ArraySpec((cameras, 3, *size), np.dtype(np.float32))
        return large

    def begin(
        self, rows: Array, parts: int, epoch: int
    ) -> tuple[list[Callable[[], None]], Callable[[], Batch]]:
        """Jobs that may run at the same time, and the call that gives the batch after them."""
        taken = {name: pool.take(len(rows)) for name, pool in self._pools.items()}
        count = max(min(parts if taken else 1, len(rows)), 1)
        bounds = [len(rows) * at // count for at in range(count + 1)]
        pieces: list[Batch] = [{}] * count

        def job(at: int, run: slice) -> Callable[[], None]:
            def work() -> None:
                outs = {name: out[run] for name, (out, _) in taken.items()}
                pieces[at] = self._part(rows[run], epoch, outs)

            return work

        def finish() -> Batch:
            batch = {}
            for name, first in pieces[0].items():
                if name in taken:
                    array, owner = taken[name]
                    batch[name] = self._tensor(array) if owner is None else owner
                elif isinstance(first, list):
                    batch[name] = [value for piece in pieces for value in piece[name]]
                else:
                    batch[name] = self._tensor(np.concatenate([piece[name] for piece in pieces]))
            return batch

        runs = itertools.pairwise(bounds)
        return [job(at, slice(*run)) for at, run in enumerate(runs)], finish

    def _part(self, rows: Array, epoch: int, outs: dict[str, Array]) -> Batch:
        """What the pipeline makes of some rows. Large results end up in `outs`."""
        store, batch = self.store, Batch()
        for name, spec in self._specs.items():
            out = outs.get(name)
            fits = out is not None and (out.shape[1:], out.dtype) == (spec.shape, spec.dtype)
            batch[name] = store.read(name, rows, out if fits else None)
        numbers = store.source_rows[rows].tolist()
        for name in _LABELS:  # Together, as the lines below would ask a server for one at a time.
            if name not in batch and store.holds(name):
                store.read(name, rows)
        if "task" not in batch:
            batch["task"] = [store.task_name(row) for row in rows.tolist()]
        if "instruction" not in batch or batch["instruction"].dtype.kind in "OUS":
            texts = map(store.instructions, rows.tolist())
            batch["instruction"] = [
                self._one_of(*pair, epoch) for pair in zip(texts, numbers, strict=True)
            ]
        generators = [
            np.random.default_rng([self._seed % 2**64, epoch, number])
            for number in (numbers if self._pipeline.augment else ())
        ]
        batch = self._pipeline(batch, generators, outs.get(POINT_CLOUD))
        for name, out in outs.items():
            if batch[name] is not out:
                out[...] = batch[name]
        return {name: values for name, values in batch.items() if name not in self._unselected}

    def _tensor(self, values: Array) -> Any:
        if values.dtype.kind in "mM":
            values = values.view(np.int64)
        if values.dtype.kind not in "fiubc" or values.dtype in (np.longdouble, np.clongdouble):
            return values.tolist()
        if values.dtype.kind == "u" and values.itemsize > 1:  # torch can do little with these.
            values = values.astype(np.int64)
        tensor = torch.from_numpy(np.ascontiguousarray(values))
        return tensor.pin_memory() if self.pinned else tensor

    def _one_of(self, texts: Sequence[str], row: int, epoch: int) -> str:
        """A function of seed, epoch and row alone, so workers and batching do not matter."""
        if len(texts) < 2:
            return texts[0] if texts else ""
        digest = hashlib.blake2b(f"{self._seed} {epoch} {row}".encode(), digest_size=8).digest()
        return texts[int.from_bytes(digest, "big") % len(texts)]
