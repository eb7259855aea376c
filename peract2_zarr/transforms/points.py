"""One cloud of a fixed size from all cameras."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from peract2_zarr.geometry.backend import like, namespace, to_numpy
from peract2_zarr.geometry.cameras import unproject
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.extras import require
from peract2_zarr.messages.text import unknown
from peract2_zarr.schema import CALIBRATED_DEPTH, Array
from peract2_zarr.transforms.step import CLOUDS, POINTS, Batch, RandomStep, as_box


@dataclass(frozen=True)
class SamplePoints(RandomStep):
    """Add `points`, (rows, count, 6) float32: x, y, z in the world, then colour from 0 to 1.

    Pixels without a positive depth are left out. If fewer than `count` points remain, they repeat.

    Args:
        count: Points in each row.
        box: Two corners, `((x, y, z), (x, y, z))`. Only points between them are taken.
        method: `random`, or `farthest`, which spreads them evenly and needs the extra `points`.
        colour: Without it, a point is 3 numbers and no rgb is needed.
        colour_scale: The largest value of a point's colour, which is 1 or 255.
        seed: If it is given, the same frames always give the same points.
    """

    count: int = 1024
    box: Any = None
    method: Literal["random", "farthest"] = "random"
    colour: bool = True
    colour_scale: int = 1
    seed: int | None = None

    changes_the_scene = False

    def __post_init__(self) -> None:
        if not isinstance(self.count, int | np.integer) or not 1 <= self.count <= 10_000_000:
            raise UsageError(f"`count` is {self.count}, but has to be from 1 to 10,000,000.")
        if self.method not in ("random", "farthest"):
            raise UsageError(unknown("method", self.method, ("random", "farthest")))
        if self.box is not None:
            as_box("box", self.box)
        if self.colour_scale not in (1, 255):
            raise UsageError(f"`colour_scale` is {self.colour_scale}, but has to be 1 or 255.")

    @property
    def needs(self) -> tuple[str, ...]:
        return ("rgb",) * self.colour

    def apply(self, batch: Batch, generators: list[np.random.Generator]) -> Batch:
        names = (
            CALIBRATED_DEPTH
            if batch.keys() >= {*CALIBRATED_DEPTH}
            else [n for n in CLOUDS if n in batch]
        )
        if not names:
            raise UsageError("SamplePoints needs depth and calibration, or a point cloud.")
        points = np.empty((len(generators), self.count, 6 if self.colour else 3), np.float32)
        for at, generator in enumerate(generators):
            if self.seed is not None:
                generator = np.random.default_rng(self.seed)
            given = [to_numpy(batch[name][at]) for name in names]
            cloud = unproject(*given) if names is CALIBRATED_DEPTH else given[0]
            valid = self._inside(cloud) & (given[0] > 0 if names is CALIBRATED_DEPTH else True)
            places = np.flatnonzero(valid)
            if not len(places):
                raise DataError(f"A row has no point within {self.box}. Widen SamplePoints' box.")
            planes = np.moveaxis(cloud, 1, 0).reshape(3, -1)
            chosen = self._choose(planes, places, generator)
            points[at, :, :3] = planes[:, chosen].T
            if self.colour:
                camera, v, u = np.unravel_index(chosen, valid.shape)
                colours = to_numpy(batch["rgb"][at])[camera, :, v, u]
                white = 255 if colours.dtype == np.uint8 else 1
                points[at, :, 3:] = colours / (white / self.colour_scale)
        sample = batch[names[0]]
        on_device = namespace(sample) is not np
        return batch | {POINTS: like(points, sample[:0].float()) if on_device else points}

    def _inside(self, cloud: Array) -> Array:
        """(cameras, H, W). A comparison with NaN is false, so such points are outside."""
        limit = np.finfo(np.float32).max
        box = np.array([[-limit] * 3, [limit] * 3]) if self.box is None else as_box("box", self.box)
        low, high = box.astype(np.float32)[:, :, None, None]
        return ((low < cloud) & (cloud < high)).all(axis=1)

    def _choose(self, planes: Array, places: Array, generator: np.random.Generator) -> Array:
        if len(places) <= self.count:
            return np.resize(generator.permutation(places), self.count)
        if self.method == "random":
            return generator.choice(places, self.count, replace=False)
        # The library always starts from a point of its own choice, so the order is what varies.
        places = np.roll(places, generator.integers(len(places)))
        candidates = np.ascontiguousarray(planes[:, places].T, np.float32)
        depth = min(7, len(places).bit_length() - 1)
        sample = require("fpsample").bucket_fps_kdline_sampling
        return places[sample(candidates, int(self.count), h=depth, start_idx=0)]
