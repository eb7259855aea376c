"""Ray-cast boxes through a pinhole camera in RLBench's convention."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from peract2_zarr.geometry import points_to_pixels
from peract2_zarr.schema import Array

_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))
_LIGHT = np.array([0.45, 0.25, 0.86])
_SKY = (206, 216, 228)


@dataclass(frozen=True, eq=False)
class Box:
    box_to_world: Array  # (4, 4)
    size: tuple[float, float, float]
    colour: tuple[int, int, int]
    tile: float = 0  # The side of a chequer pattern's squares, if it has one.


@dataclass(frozen=True, eq=False)
class Pinhole:
    camera_to_world: Array
    intrinsics: Array
    near: float
    far: float


def frame_along(origin: Sequence[float] | Array, z_axis: Array, up: Sequence[float]) -> Array:
    """A transform whose z is `z_axis` and whose y is as close to `up` as it can be."""
    z = z_axis / np.linalg.norm(z_axis)
    x = np.cross(up, z)
    x /= np.linalg.norm(x)
    transform = np.eye(4)
    transform[:3] = np.stack([x, np.cross(z, x), z, origin], axis=1)
    return transform


def pinhole(size: int, field_degrees: float) -> Array:
    """The camera's x points left and its y up, which is why the focal lengths are negative."""
    focal = -size / 2 / np.tan(np.radians(field_degrees) / 2)
    return np.array([[focal, 0, size / 2], [0, focal, size / 2], [0, 0, 1]])


def render(boxes: Sequence[Box], camera: Pinhole, size: int) -> tuple[Array, Array, Array]:
    """rgb (size, size, 3), depth in metres, and each pixel's box counted from 1."""
    rgb = np.full((size, size, 3), _SKY, np.uint8)
    depth = np.full((size, size), camera.far, np.float32)
    handles = np.zeros((size, size), np.int32)
    for handle, box in enumerate(boxes, 1):
        rows, columns = window = _window(box, camera, size)
        to_box = np.linalg.inv(box.box_to_world) @ camera.camera_to_world
        to_ray = (to_box[:3, :3] @ np.linalg.inv(camera.intrinsics)).astype(np.float32)
        u = np.arange(size, dtype=np.float32)[columns]
        v = np.arange(size, dtype=np.float32)[rows]
        rays = to_ray[:, :1, None] * u + (to_ray[:, 1:2, None] * v[:, None] + to_ray[:, 2:, None])
        rays[rays == 0] = 1e-9
        eye = to_box[:3, 3, None, None].astype(np.float32)
        half = np.array(box.size, np.float32)[:, None, None] / 2
        low = (-half - eye) / rays
        high = (half - eye) / rays
        enter = np.minimum(low, high)
        distance = enter.max(axis=0)
        hit = (distance <= np.maximum(low, high).min(axis=0)) & (distance > camera.near)
        hit &= distance < depth[window]

        faces = 0.55 + 0.45 * np.abs(_LIGHT @ box.box_to_world[:3, :3])
        palette = (np.outer([*faces, *(0.93 * faces)], box.colour)).astype(np.uint8)
        shade = np.where(enter[2] == distance, 2, enter[1] == distance)
        if box.tile:
            squares = np.floor((eye[:2] + rays[:2] * distance).clip(-99, 99) / box.tile)
            shade += 3 * (squares.sum(axis=0).astype(np.int32) & 1)
        np.copyto(rgb[window], palette.take(shade, axis=0), where=hit[..., None])
        np.copyto(depth[window], distance, where=hit)
        handles[window][hit] = handle
    return rgb, depth, handles


def _window(box: Box, camera: Pinhole, size: int) -> tuple[slice, slice]:
    """The rows and columns outside which the box cannot be seen."""
    corners = _CORNERS * np.array(box.size) / 2 @ box.box_to_world[:3, :3].T
    pixels, depths = points_to_pixels(
        corners + box.box_to_world[:3, 3], camera.intrinsics, camera.camera_to_world
    )
    if depths.min() <= camera.near:
        whole = slice(size if depths.max() > camera.near else 0)
        return whole, whole
    low = np.clip(np.floor(pixels.min(axis=0)), 0, size).astype(int)
    high = np.clip(np.ceil(pixels.max(axis=0)) + 1, 0, size).astype(int)
    return slice(low[1], high[1]), slice(low[0], high[0])
