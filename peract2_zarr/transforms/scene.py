"""The places in the world of single pixels of a batch, found without a whole point cloud."""

from typing import Any

import numpy as np

from peract2_zarr.geometry.backend import Tensor, indices_for, like, namespace, to_numpy
from peract2_zarr.geometry.cameras import rays_of, unproject, widened
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.model.fields import CALIBRATED_DEPTH
from peract2_zarr.schema import Array
from peract2_zarr.transforms.step import CLOUDS, Batch, as_box

_MOST_FLOAT = float(np.finfo(np.float32).max)
_EVERYWHERE = [[-_MOST_FLOAT] * 3, [_MOST_FLOAT] * 3]


class Scene:
    """Pixels are numbered through the rows, cameras, lines and columns. A hole's place is NaN."""

    def __init__(self, batch: Batch, box: Any) -> None:
        self._has_depth = all(name in batch for name in CALIBRATED_DEPTH)
        if self._has_depth:
            names = ["depth"]
        else:
            names = [name for name in CLOUDS if name in batch]
        if not names:
            raise UsageError("SamplePoints needs depth and calibration, or a point cloud.")
        self._frames = batch[names[0]]
        self._height, self._width = self._frames.shape[-2:]
        self.pixels: int = self._frames.shape[1] * self._height * self._width  # Of one row.
        self._corners = as_box("box", _EVERYWHERE if box is None else box).astype(np.float32)
        if self._has_depth:
            self._intrinsics = to_numpy(batch["intrinsics"]).astype(np.float32)
            self._extrinsics = to_numpy(batch["extrinsics"]).astype(np.float32)
            rays = rays_of(self._intrinsics, self._extrinsics, self._height, self._width)
            # Each is (3, n), so that one number picks from it.
            self._across = np.moveaxis(rays.across, 2, 0).reshape(3, -1)
            self._down = np.moveaxis(rays.down, 2, 0).reshape(3, -1)
            self._origins = np.moveaxis(rays.origin, 2, 0).reshape(3, -1)

    def places(self, numbers: Array) -> Array:
        """(3, ...) float32."""
        if not self._has_depth:
            return self.values(self._frames, numbers)
        lines = numbers // self._width
        frames = lines // self._height
        columns = numbers - (lines - frames) * self._width
        depth = widened(_picked(self._frames, numbers))
        places = self._across.take(columns, axis=1, mode="wrap")
        places += self._down.take(lines, axis=1, mode="wrap")
        places *= np.where(depth > 0, depth, np.float32("nan"))
        places += self._origins.take(frames, axis=1, mode="wrap")
        return places

    def all_places(self, row: int) -> Array:
        """(3, pixels) of one row."""
        cloud = frames = to_numpy(self._frames[row])
        if self._has_depth:
            depth = np.where(frames > 0, frames, np.nan).astype(np.float32)
            cloud = unproject(depth, self._intrinsics[row], self._extrinsics[row])
        return np.moveaxis(cloud, 1, 0).reshape(3, -1)

    def values(self, frames: Tensor, numbers: Array) -> Array:
        """(3, ...) from (rows, cameras, 3, H, W)."""
        plane = self._height * self._width
        first = numbers + numbers // plane * (2 * plane)
        return _picked(frames, np.add.outer(np.arange(3) * plane, first))

    def are_inside(self, places: Array) -> Array:
        """A comparison with NaN is false, so a hole is outside."""
        low, high = self._corners.reshape(2, 3, *[1] * (places.ndim - 1))
        return ((low < places) & (places < high)).all(axis=0)

    def on_its_device(self, values: Array) -> Tensor:
        is_numpy = namespace(self._frames) is np
        if is_numpy:
            return values
        return like(values, self._frames[:0].float())


def _picked(frames: Tensor, numbers: Array) -> Array:
    """Values by their flat numbers. Of a tensor, only these leave its device."""
    return to_numpy(frames.take(indices_for(numbers, frames)))
