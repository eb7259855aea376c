"""Pinhole cameras as RLBench stores them: u is the column, and fx and fy may be negative."""

import numpy as np

from peract2_zarr.geometry.backend import Tensor, floating, like, namespace
from peract2_zarr.schema import RIGID_TOLERANCE, Array


def depth_to_points(depth: Tensor, intrinsics: Tensor, camera_to_world: Tensor) -> Tensor:
    """World points (..., H, W, 3) from depth (..., H, W), (..., 3, 3) and (..., 4, 4)."""
    depth = floating(depth)
    pose = like(camera_to_world, depth)
    rays = pose[..., :3, :3] @ namespace(depth).linalg.inv(like(intrinsics, depth))
    rays = rays[..., None, None, :, :]
    v = like(np.arange(depth.shape[-2])[:, None, None], depth)
    u = like(np.arange(depth.shape[-1])[None, :, None], depth)
    directions = rays[..., 0] * u + (rays[..., 1] * v + rays[..., 2])
    return directions * depth[..., None] + pose[..., None, None, :3, 3]


def points_to_pixels(
    points: Tensor, intrinsics: Tensor, camera_to_world: Tensor
) -> tuple[Tensor, Tensor]:
    """Pixels (..., P, 2) as (u, v) and depths (..., P) of world points (..., P, 3).

    A point whose depth is not positive is behind the camera, and its pixel means nothing.
    """
    points = floating(points)
    xp = namespace(points)
    pose = like(camera_to_world, points)
    project = like(intrinsics, points) @ xp.linalg.inv(pose[..., :3, :3])
    image = (points - pose[..., None, :3, 3]) @ project.swapaxes(-1, -2)
    depth = image[..., 2:]
    return image[..., :2] / xp.where(depth == 0, depth + 1e-12, depth), depth[..., 0]


def is_rigid(transform: Array) -> Array:
    """(...) whether each (..., 4, 4) is a rotation and a translation, to float16's precision."""
    matrix = np.nan_to_num(transform.astype(np.float64), posinf=0, neginf=0)
    rotation = matrix[..., :3, :3]
    skew = np.abs(rotation @ rotation.swapaxes(-1, -2) - np.eye(3)).max(axis=(-1, -2))
    bottom = np.abs(matrix[..., 3, :] - [0, 0, 0, 1]).max(axis=-1)
    return (np.maximum(skew, bottom) <= RIGID_TOLERANCE) & (np.linalg.det(rotation) > 0)
