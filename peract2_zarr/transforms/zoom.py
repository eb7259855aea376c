"""Zoom the frames, and nothing about the scene that they show."""

from dataclasses import dataclass

import numpy as np

from peract2_zarr.geometry.backend import Tensor, floating, indices_for, like, namespace, product
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.model.fields import CALIBRATED_DEPTH, IMAGE_ARRAYS
from peract2_zarr.schema import Array
from peract2_zarr.transforms.formats import PointClouds
from peract2_zarr.transforms.step import CLOUDS, POINT_CLOUD, Batch, RandomStep, check_range, draw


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

    widens = ("intrinsics",)
    overwrites = (*IMAGE_ARRAYS, *CLOUDS)

    def __post_init__(self) -> None:
        check_range("high", self.high, 0.01, 100)
        check_range("low", self.low, 0.01, self.high)

    def apply(self, batch: Batch, generators: list[np.random.Generator]) -> Batch:
        images = [name for name in IMAGE_ARRAYS if name in batch]
        clouds = [name for name in CLOUDS if name in batch]
        if not images and not clouds:
            raise UsageError("RandomZoom needs frames, and the batch has none.")
        shape = batch[(images or clouds)[0]].shape
        cameras = shape[1]
        height = shape[-2]
        width = shape[-1]
        shares = (draw(generators, cameras) + 1) / 2
        factors = self.low + shares * (self.high - self.low)
        rows = _sources(factors, height)
        columns = _sources(factors, width)

        has_depth = all(name in batch for name in CALIBRATED_DEPTH)
        for name in images:
            # A cloud that cannot be made anew repeats its edge, so its colours do too.
            batch[name] = _resampled(batch[name], rows, columns, blank=has_depth or not clouds)
        if "intrinsics" in batch:
            intrinsics = floating(batch["intrinsics"])
            zoom = like(_zoom_matrices(factors, height, width), intrinsics)
            batch["intrinsics"] = product(zoom, intrinsics)
        for name in clouds:
            if has_depth:
                batch[name] = PointClouds()(batch)[POINT_CLOUD]
            else:
                batch[name] = _resampled(batch[name], rows, columns, blank=False)
        return batch


def _sources(factors: Array, side: int) -> Array:
    """(rows, cameras, side) from where along one axis each pixel comes. It may lie outside."""
    middle = (side - 1) / 2
    places = (np.arange(side) - middle) / factors[..., None] + middle
    return np.floor(places + 0.5).astype(np.intp)


def _zoom_matrices(factors: Array, height: int, width: int) -> Array:
    zoom = np.tile(np.eye(3), (*factors.shape, 1, 1))
    zoom[..., 0, 0] = factors
    zoom[..., 1, 1] = factors
    zoom[..., 0, 2] = (1 - factors) * ((width - 1) / 2)
    zoom[..., 1, 2] = (1 - factors) * ((height - 1) / 2)
    return zoom


def _resampled(frames: Tensor, rows: Array, columns: Array, blank: bool) -> Tensor:
    height, width = frames.shape[-2:]
    near_rows = rows.clip(0, height - 1)
    near_columns = columns.clip(0, width - 1)
    if namespace(frames) is np:
        _take_in_place(frames, near_rows, near_columns)
    else:
        frames = _gathered(frames, near_rows, near_columns)
    unfilmed_rows = near_rows != rows
    unfilmed_columns = near_columns != columns
    is_zoomed_out = unfilmed_rows.any(axis=-1) | unfilmed_columns.any(axis=-1)
    for row, camera in np.argwhere(is_zoomed_out & blank).tolist():
        frame = frames[row, camera]
        frame[..., indices_for(np.flatnonzero(unfilmed_rows[row, camera]), frame), :] = 0
        frame[..., indices_for(np.flatnonzero(unfilmed_columns[row, camera]), frame)] = 0
    return frames


def _take_in_place(frames: Array, rows: Array, columns: Array) -> None:
    """Picking columns is the slow part, so it is done only for the rows that are kept.

    No index is outside, and "wrap" is the fastest of the modes.
    """
    for at in np.ndindex(rows.shape[:2]):
        first, last = rows[at][[0, -1]].tolist()
        kept = frames[at][..., first : last + 1, :]
        picked = kept.take(columns[at], axis=-1, mode="wrap")
        picked.take(rows[at] - first, axis=-2, out=frames[at], mode="wrap")


def _gathered(frames: Tensor, rows: Array, columns: Array) -> Tensor:
    """All frames in two calls, as suits a GPU."""
    leading = (*rows.shape[:2], *[1] * (frames.ndim - 4))
    down = indices_for(rows.reshape(*leading, -1, 1), frames)
    across = indices_for(columns.reshape(*leading, 1, -1), frames)
    frames = frames.gather(-2, down.expand(frames.shape))
    return frames.gather(-1, across.expand(frames.shape))
