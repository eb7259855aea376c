"""Cameras and poses, for NumPy arrays and torch tensors with any leading batch axes."""

from peract2_zarr.geometry.cameras import depth_to_points, points_to_pixels
from peract2_zarr.geometry.poses import (
    absolute_pose,
    convert_pose,
    matrix_to_pose,
    pose_to_matrix,
    relative_pose,
)
from peract2_zarr.geometry.rotations import (
    matrix_to_quat_xyzw,
    quat_wxyz_to_xyzw,
    quat_xyzw_to_6d,
    quat_xyzw_to_matrix,
    quat_xyzw_to_wxyz,
    rotation_6d_to_quat_xyzw,
    rotation_angle,
    slerp,
)

__all__ = [
    "absolute_pose",
    "convert_pose",
    "depth_to_points",
    "matrix_to_pose",
    "matrix_to_quat_xyzw",
    "points_to_pixels",
    "pose_to_matrix",
    "quat_wxyz_to_xyzw",
    "quat_xyzw_to_6d",
    "quat_xyzw_to_matrix",
    "quat_xyzw_to_wxyz",
    "relative_pose",
    "rotation_6d_to_quat_xyzw",
    "rotation_angle",
    "slerp",
]
