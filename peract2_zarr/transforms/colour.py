"""Change the colours of frames and of sampled points."""

from dataclasses import dataclass

import numpy as np

from peract2_zarr.geometry.backend import Tensor, floating, join, like, namespace
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.schema import Array
from peract2_zarr.transforms.step import POINTS, Batch, RandomStep, check_range, draw

_LUMA = np.array([0.299, 0.587, 0.114])
_GREY_AXIS = np.ones(3) / np.sqrt(3)
_BLOCK = 4096  # Pixels in one product, which are too few for BLAS to start threads of its own.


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

    overwrites = ("rgb",)

    def __post_init__(self) -> None:
        for name in ("brightness", "contrast", "saturation"):
            check_range(name, getattr(self, name), 0, 1)
        check_range("hue_degrees", self.hue_degrees, 0, 180)

    def apply(self, batch: Batch, generators: list[np.random.Generator]) -> Batch:
        has_coloured_points = POINTS in batch and batch[POINTS].shape[-1] == 6
        if "rgb" not in batch and not has_coloured_points:
            raise UsageError("ColourJitter needs rgb, and the batch has none.")
        changes = self._changes(draw(generators, 4))
        if "rgb" in batch:
            batch["rgb"] = _changed_frames(batch["rgb"], changes)
        if has_coloured_points:
            points = batch[POINTS]
            colours = _mixed(points[..., 3:], changes, axis=2, white=1)
            batch[POINTS] = join(points[..., :3], colours)
        return batch

    def _changes(self, draws: Array) -> Array:
        """(rows, 3, 4): a matrix on red, green and blue, and an offset as a share of white."""
        light, contrast, saturation, hue = draws.T[..., None, None]
        brightness = 1 + light * self.brightness
        gain = 1 + contrast * self.contrast
        colour = 1 + saturation * self.saturation
        angle = np.radians(hue * self.hue_degrees)
        turn = np.cos(angle) * np.eye(3) + (1 - np.cos(angle)) / 3
        turn += np.sin(angle) * np.cross(np.eye(3), _GREY_AXIS)
        saturating = colour * np.eye(3) + (1 - colour) * _LUMA
        matrices = turn @ saturating * gain * brightness
        offsets = np.repeat((1 - gain) / 2, 3, axis=1)
        return join(matrices, offsets)


def _changed_frames(frames: Tensor, changes: Array) -> Tensor:
    xp = namespace(frames)
    if frames.dtype != xp.uint8:
        return like(_mixed(floating(frames), changes, axis=2, white=1), frames)
    if xp is not np:
        return _mixed(frames.float(), changes, axis=2, white=255).round().to(xp.uint8)
    _change_bytes_in_place(frames, changes)
    return frames


def _change_bytes_in_place(frames: Array, changes: Array) -> None:
    matrices = changes.astype(np.float32)
    matrices[..., 3] = 255 * changes[..., 3] + 0.5  # The half makes the cast a rounding.
    pixels = frames.shape[-2] * frames.shape[-1]
    blocks = -(-pixels // _BLOCK)
    before = np.ones((4, blocks * _BLOCK), np.float32)
    after = np.empty((3, blocks * _BLOCK), np.float32)
    for row, camera in np.ndindex(frames.shape[:2]):
        planes = frames[row, camera].reshape(3, pixels)
        before[:3, :pixels] = planes
        np.matmul(matrices[row], _in_blocks(before), out=_in_blocks(after))
        after.clip(0, 255, out=after)
        planes[...] = after[:, :pixels]


def _in_blocks(planes: Array) -> Array:
    return planes.reshape(len(planes), -1, _BLOCK).swapaxes(0, 1)


def _mixed(colours: Tensor, changes: Array, axis: int, white: int) -> Tensor:
    """`colours` has the rows first, and red, green and blue along `axis`."""
    xp = namespace(colours)
    red, green, blue = xp.moveaxis(colours, axis, 0)
    for_each_pixel = (3, 4, len(changes), *[1] * (red.ndim - 1))
    weights = like(np.moveaxis(changes, 0, -1).reshape(for_each_pixel), colours)
    planes = [red * r + green * g + blue * b + offset * white for r, g, b, offset in weights]
    return xp.stack(planes, axis).clip(0, white)
