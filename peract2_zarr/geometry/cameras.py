"""Pinhole cameras as RLBench stores them: u is the column, and fx and fy may be negative."""

from typing import NamedTuple

import numpy as np

from peract2_zarr.geometry.backend import Tensor, floating, like, namespace, product
from peract2_zarr.schema import RIGID_TOLERANCE, Array


def depth_to_points(depth: Tensor, intrinsics: Tensor, camera_to_world: Tensor) -> Tensor:
    """Turn depth frames into points in the world.

    Args:
        depth: (..., H, W) metres along the optical axis.
        intrinsics: (..., 3, 3) camera matrices.
        camera_to_world: (..., 4, 4), as in a store's `extrinsics`.

    Returns:
        (..., H, W, 3) positions.
    """
    xp = namespace(depth)
    if xp is np:
        return np.stack(
            tuple(np.moveaxis(unproject(depth, intrinsics, camera_to_world), -3, 0)), -1
        )
    return unproject(depth, intrinsics, camera_to_world).movedim(-3, -1).contiguous()


class Rays(NamedTuple):
    """The pixel in row v and column u is at `(across[u] + down[v]) * depth + origin`."""

    across: Tensor  # (..., 3, W)
    down: Tensor  # (..., 3, H)
    origin: Tensor  # (..., 3)


def rays_of(intrinsics: Tensor, camera_to_world: Tensor, height: int, width: int) -> Rays:
    """Both matrices are of the type in which to compute."""
    pixel_to_camera = namespace(intrinsics).linalg.inv(intrinsics)
    pixel_to_world = product(camera_to_world[..., :3, :3], pixel_to_camera)[..., None]
    across = pixel_to_world[..., 0, :] * like(np.arange(width), intrinsics)
    down = pixel_to_world[..., 1, :] * like(np.arange(height), intrinsics)
    return Rays(across, down + pixel_to_world[..., 2, :], camera_to_world[..., :3, 3])


def unproject(
    depth: Tensor, intrinsics: Tensor, camera_to_world: Tensor, out: Array | None = None
) -> Tensor:
    """As `depth_to_points`, but (..., 3, H, W). For NumPy, `out` may be given to be filled."""
    xp = namespace(depth)
    depth = np.asarray(depth) if xp is np else floating(depth)
    kind = floating(depth[..., :0])
    height, width = depth.shape[-2:]
    rays = rays_of(like(intrinsics, kind), like(camera_to_world, kind), height, width)
    across = rays.across[..., None, :]
    down = rays.down[..., None]
    origin = rays.origin[..., None, None]
    if xp is not np:
        return xp.addcmul(origin, across + down, depth[..., None, :, :])
    leading = np.broadcast_shapes(depth.shape[:-2], across.shape[:-3])
    if out is None:
        out = np.empty((*leading, 3, height, width), kind.dtype)
    depth = np.broadcast_to(depth, (*leading, height, width))
    across = np.broadcast_to(across, (*leading, *across.shape[-3:]))
    down = np.broadcast_to(down, (*leading, *down.shape[-3:]))
    origin = np.broadcast_to(origin, (*leading, *origin.shape[-3:]))
    for at in np.ndindex(leading):  # One frame at a time stays in the processor's cache.
        planes = out[at]
        np.add(across[at], down[at], out=planes)
        planes *= widened(depth[at])
        planes += origin[at]
    return out


def widened(depth: Array) -> Array:
    """NumPy converts float16 in software. Finite values from 0 up need only a shift and a scale."""
    if depth.dtype != np.float16 or depth.view(np.uint16).max(initial=0) >= 0x7C00:
        return floating(depth)
    wide = np.left_shift(depth.view(np.uint16), 13, dtype=np.uint32).view(np.float32)
    wide *= np.float32(2.0**112)
    return wide


def points_to_pixels(
    points: Tensor, intrinsics: Tensor, camera_to_world: Tensor
) -> tuple[Tensor, Tensor]:
    """Project points in the world into a camera.

    Args:
        points: (..., P, 3) positions.
        intrinsics: (..., 3, 3) camera matrices.
        camera_to_world: (..., 4, 4), as in a store's `extrinsics`.

    Returns:
        The pixels (..., P, 2) as column and row, and the depths (..., P). A point whose depth is
            not positive is behind the camera, and its pixel means nothing.
    """
    points = floating(points)
    xp = namespace(points)
    pose = like(camera_to_world, points)
    project = product(like(intrinsics, points), xp.linalg.inv(pose[..., :3, :3]))
    image = product(points - pose[..., None, :3, 3], project.swapaxes(-1, -2))
    depth = image[..., 2:]
    return image[..., :2] / xp.where(depth == 0, depth + 1e-12, depth), depth[..., 0]


def is_rigid(transform: Array) -> Array:
    """(...) whether each (..., 4, 4) is a rotation and a translation, to float16's precision."""
    matrix = np.nan_to_num(transform.astype(np.float64), posinf=0, neginf=0)
    rotation = matrix[..., :3, :3]
    skew = np.abs(rotation @ rotation.swapaxes(-1, -2) - np.eye(3)).max(axis=(-1, -2))
    bottom = np.abs(matrix[..., 3, :] - [0, 0, 0, 1]).max(axis=-1)
    return (np.maximum(skew, bottom) <= RIGID_TOLERANCE) & (np.linalg.det(rotation) > 0)


def is_camera_matrix(intrinsics: Array) -> Array:
    """(...) whether each (..., 3, 3) has two focal lengths, and 0 0 1 as its last row."""
    has_focals = (intrinsics[..., 0, 0] != 0) & (intrinsics[..., 1, 1] != 0)
    return has_focals & (intrinsics[..., 2, :] == [0, 0, 1]).all(axis=-1)
