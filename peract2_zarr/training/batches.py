"""Build one batch of tensors: the part that the dataset and the loader share."""

import hashlib
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from peract2_zarr.errors import UsageError
from peract2_zarr.geometry import convert_pose, depth_to_points, relative_pose
from peract2_zarr.geometry.poses import ROTATION_WIDTHS, RotationFormat
from peract2_zarr.schema import POSE_ARRAYS, Array, ArraySpec, is_small
from peract2_zarr.store.reading.store import Store
from peract2_zarr.text import unknown
from peract2_zarr.training.buffers import BufferPool

Batch = dict[str, Any]
POINT_CLOUD = "point_cloud"


class BatchMaker:
    def __init__(
        self,
        store: Store,
        relative_actions: bool,
        rotation: RotationFormat,
        point_clouds: bool,
        seed: int,
        pinned: bool = False,
    ) -> None:
        if rotation not in ROTATION_WIDTHS:
            raise UsageError(unknown("rotation format", rotation, ROTATION_WIDTHS))
        self.store, self.pinned = store, pinned
        self._relative, self._rotation, self._seed = relative_actions, rotation, seed
        self._small = [name for name in store.arrays if is_small(name, store.stored(name).spec)]
        large = {name: store.spec(name) for name in store.arrays if name not in self._small}
        needed = ["task_id", "variation", *(["proprioception"] if relative_actions else [])]
        if relative_actions or rotation != "xyzw":
            store.check_axes(*POSE_ARRAYS)
        if point_clouds:
            store.check_axes("depth", "intrinsics", "extrinsics")
            cameras, height, width = store.spec("depth").shape
            if "depth" in store.metadata.blank:
                raise UsageError(f"{store.path} has blank depth, so it has no point clouds.")
            large[POINT_CLOUD] = ArraySpec((cameras, 3, height, width), np.dtype(np.float32))
            needed += ["intrinsics", "extrinsics"]
        for name in (*self._small, *needed):  # Once, before any worker is started.
            store.read(name, [])
        self._pools = {name: BufferPool(spec, pinned) for name, spec in large.items()}

    def begin(
        self, rows: Array, parts: int, epoch: int
    ) -> tuple[list[Callable[[], None]], Callable[[], Batch]]:
        """Jobs that fill in the frames, and the call that gives the batch once they are done."""
        taken = {name: pool.take(len(rows)) for name, pool in self._pools.items()}
        bounds = np.linspace(0, len(rows), min(parts if taken else 0, len(rows)) + 1).astype(int)

        def filler(part: slice) -> Callable[[], None]:
            return lambda: self._fill(rows[part], {n: out[part] for n, (out, _) in taken.items()})

        def finish() -> Batch:
            frames = {
                n: self._tensor(a) if owner is None else owner for n, (a, owner) in taken.items()
            }
            return frames | self._rest(rows, epoch)

        return [filler(slice(a, b)) for a, b in itertools.pairwise(bounds)], finish

    def _fill(self, rows: Array, outs: dict[str, Array]) -> None:
        for name, out in outs.items():
            if name != POINT_CLOUD:
                self.store.read(name, rows, out)
        if POINT_CLOUD in outs:
            calibration = [self.store.read(name, rows) for name in ("intrinsics", "extrinsics")]
            for at, out in enumerate(outs[POINT_CLOUD]):
                depth = outs["depth"][at] if "depth" in outs else self.store["depth"][rows[at]]
                points = depth_to_points(depth, calibration[0][at], calibration[1][at])
                out[...] = np.moveaxis(points, -1, 1)

    def _rest(self, rows: Array, epoch: int) -> Batch:
        store = self.store
        arrays = {name: store.read(name, rows) for name in self._small}
        if self._relative and "action" in arrays:
            current = store.read("proprioception", rows)[:, -1:]
            arrays["action"] = relative_pose(arrays["action"], current)
        for name in arrays.keys() & set(POSE_ARRAYS):
            arrays[name] = convert_pose(arrays[name], "xyzw", self._rotation)
        batch = {name: self._tensor(values) for name, values in arrays.items()}
        batch["task"] = [store.task_name(row) for row in rows.tolist()]
        batch["instruction"] = [self._instruction(row, epoch) for row in rows.tolist()]
        return batch

    def _tensor(self, values: Array) -> Any:
        if values.dtype.kind in "mM":
            values = values.view(np.int64)
        if values.dtype.kind not in "fiubc" or values.dtype in (np.longdouble, np.clongdouble):
            return values.tolist()
        if values.dtype.kind == "u" and values.itemsize > 1:  # torch can do little with these.
            values = values.astype(np.int64)
        tensor = torch.from_numpy(np.ascontiguousarray(values))
        return tensor.pin_memory() if self.pinned else tensor

    def _instruction(self, row: int, epoch: int) -> str:
        """A function of seed, epoch and row alone, so workers and batching do not matter."""
        texts = self.store.instructions(row)
        if len(texts) < 2:
            return texts[0] if texts else ""
        key = f"{self._seed} {epoch} {self.store.source_rows[row]}".encode()
        return texts[
            int.from_bytes(hashlib.blake2b(key, digest_size=8).digest(), "big") % len(texts)
        ]
