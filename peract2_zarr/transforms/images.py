"""Change the frames, and nothing about the scene that they show."""

from dataclasses import dataclass

import numpy as np

from peract2_zarr.geometry.backend import (
    Tensor,
    floating,
    indices_for,
    join,
    like,
    namespace,
    product,
)
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.schema import IMAGE_ARRAYS, Array
from peract2_zarr.transforms.formats import PointClouds
from peract2_zarr.transforms.step import (
    CLOUDS,
    POINT_CLOUD,
    POINTS,
    Batch,
    RandomStep,
    check_range,
    draw,
)

_LUMA = np.array([0.299, 0.587, 0.114])


@dataclass(frozen=True)
class RandomZoom(RandomStep):
    """Zoom each camera about the middle of its frame, with intrinsics to match.

    Every pixel is a copy of the nearest one, so colour and depth stay together and no point floats
    between two surfaces. Below 1 the frame shows what was never filmed. There it is black with a
    depth of 0, as sensors mark a missing value; a stored `pcd` repeats its edge instead.

    Args:
        low: The least factor. 3D FlowMatch Actor uses 0.75.
        high: The greatest.
    """

    low: float = 1.0
    high: float = 1.25

    def __post_init__(self) -> None:
        check_range("high", self.high, 0.01, 100)
        check_range("low", self.low, 0.01, self.high)

    def apply(self, batch: Batch, generators: list[np.random.Generator]) -> Batch:
        names = [name for name in (*IMAGE_ARRAYS, *CLOUDS) if name in batch]
        if not names:
            raise UsageError("RandomZoom needs frames, and the batch has none.")
        shape = batch[names[0]].shape
        factors = self.low + (draw(generators, shape[1]) + 1) / 2 * (self.high - self.low)
        middle = (np.array(shape[-2:]) - 1) / 2
        rows, columns = (
            np.floor((np.arange(side) - centre) / factors[..., None] + centre + 0.5).astype(int)
            for side, centre in zip(shape[-2:], middle, strict=True)
        )
        from_depth = {"depth", "intrinsics", "extrinsics"} <= batch.keys()
        blank = from_depth or batch.keys().isdisjoint(CLOUDS)
        for name in names:
            batch[name] = _resampled(batch[name], rows, columns, blank and name not in CLOUDS)
        if "intrinsics" in batch:
            zoom = np.tile(np.eye(3), (*factors.shape, 1, 1))
            zoom[..., [0, 1], [0, 1]] = factors[..., None]
            zoom[..., :2, 2] = (1 - factors[..., None]) * middle[::-1]
            intrinsics = floating(batch["intrinsics"])
            batch["intrinsics"] = product(like(zoom, intrinsics), intrinsics)
        for name in (name for name in CLOUDS if name in batch and from_depth):
            batch[name] = PointClouds()(batch)[POINT_CLOUD]
        return batch


def _resampled(frames: Tensor, rows: Array, columns: Array, blank: bool) -> Tensor:
    result = namespace(frames).empty_like(frames)
    height, width = frames.shape[-2:]
    for at in np.ndindex(rows.shape[:2]):
        v, u = rows[at].clip(0, height - 1), columns[at].clip(0, width - 1)
        result[at] = frames[at][..., indices_for(v, frames), :][..., indices_for(u, frames)]
        if blank:
            result[at][..., indices_for(np.flatnonzero(v != rows[at]), frames), :] = 0
            result[at][..., indices_for(np.flatnonzero(u != columns[at]), frames)] = 0
    return result


@dataclass(frozen=True)
class ColourJitter(RandomStep):
    """Change the colours of each row, alike in all its cameras and its sampled points.

    Args:
        brightness: The factor is drawn from 1 - this to 1 + this.
        contrast: Likewise, about mid-grey.
        saturation: Likewise.
        hue_degrees: The most that the hue turns, either way.
    """

    brightness: float = 0.2
    contrast: float = 0.2
    saturation: float = 0.2
    hue_degrees: float = 0.0

    def __post_init__(self) -> None:
        for name in ("brightness", "contrast", "saturation"):
            check_range(name, getattr(self, name), 0, 1)
        check_range("hue_degrees", self.hue_degrees, 0, 180)

    def apply(self, batch: Batch, generators: list[np.random.Generator]) -> Batch:
        coloured_points = POINTS in batch and batch[POINTS].shape[-1] == 6
        if "rgb" not in batch and not coloured_points:
            raise UsageError("ColourJitter needs rgb, and the batch has none.")
        changes = [self._change(*draws) for draws in draw(generators, 4)]
        if "rgb" in batch:
            frames, xp = batch["rgb"], namespace(batch["rgb"])
            whole = frames.dtype == xp.uint8
            batch["rgb"] = xp.empty_like(frames)
            for at, change in enumerate(changes):
                mixed = _mixed(floating(frames[at]), 1, *change, top=255 if whole else 1)
                batch["rgb"][at] = mixed.round() if whole else mixed
        if coloured_points:
            points = batch[POINTS]
            colours = [_mixed(p[:, 3:], 1, *c, top=1) for p, c in zip(points, changes, strict=True)]
            batch[POINTS] = join(points[..., :3], namespace(points).stack(colours))
        return batch

    def _change(
        self, light: float, contrast: float, colour: float, hue: float
    ) -> tuple[Array, float]:
        """A matrix on red, green and blue, and an offset as a share of white."""
        gain, colour = 1 + contrast * self.contrast, 1 + colour * self.saturation
        angle, grey = np.radians(hue * self.hue_degrees), np.ones(3) / np.sqrt(3)
        turn = np.cos(angle) * np.eye(3) + np.sin(angle) * np.cross(np.eye(3), grey)
        turn += (1 - np.cos(angle)) / 3
        matrix = turn @ (colour * np.eye(3) + (1 - colour) * _LUMA)
        return matrix * gain * (1 + light * self.brightness), (1 - gain) / 2


def _mixed(colours: Tensor, axis: int, matrix: Array, offset: float, top: int) -> Tensor:
    xp = namespace(colours)
    red, green, blue = xp.moveaxis(colours, axis, 0)
    planes = [red * r + green * g + blue * b + float(offset * top) for r, g, b in matrix.tolist()]
    return xp.stack(planes, axis).clip(0, top)
