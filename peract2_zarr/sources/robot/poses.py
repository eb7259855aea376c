"""Bring recorded poses to metres and xyzw, and place any poses in the world."""

import numpy as np

from peract2_zarr import geometry
from peract2_zarr.geometry.poses import POSITION, QUATERNION
from peract2_zarr.geometry.rotations import compose
from peract2_zarr.model.episode import Findings
from peract2_zarr.schema import RIGID_TOLERANCE, Array
from peract2_zarr.sources.quaternions import with_unit_quaternions
from peract2_zarr.sources.robot.form import Numbers, Pose
from peract2_zarr.sources.robot.table import MisfitError

_WIDTHS = {"xyzw": 4, "wxyz": 4, "rpy": 3, "rotation_vector": 3, "6d": 6, "matrix": 9}
_FARTHEST_METRES = 10.0
_MOST_RADIANS = 4 * np.pi


def recorded_poses(values: Array, pose: Pose, findings: Findings) -> Array:
    """(steps, 7) from (steps, columns)."""
    assert pose.rotation is not None
    width = 3 + _WIDTHS[pose.rotation]
    if values.shape[1] != width:
        raise MisfitError(
            f"The pose has {values.shape[1]} columns, but a position with {pose.rotation} has "
            f"{width}. Correct its columns or its rotation."
        )
    positions = values[:, :3] * (pose.position_scale or 1)
    farthest = np.abs(positions).max()
    if pose.position_scale is None and farthest > _FARTHEST_METRES:
        raise MisfitError(
            f"A position reaches {farthest:.4g}, which is hardly metres. Give the pose a "
            "position_scale: 0.001 for millimetres, or 1 for metres."
        )
    poses = np.concatenate([positions, _quaternions(values[:, 3:], pose)], axis=1)
    return with_unit_quaternions(poses[:, None], findings, "the pose")[:, 0]


def _quaternions(values: Array, pose: Pose) -> Array:
    if pose.rotation == "xyzw":
        return values
    if pose.rotation == "wxyz":
        return geometry.quat_wxyz_to_xyzw(values)
    if pose.rotation == "6d":
        _check_orthonormal(values.reshape(-1, 2, 3), pose)
        return geometry.rotation_6d_to_quat_xyzw(values)
    if pose.rotation == "matrix":
        _check_orthonormal(values.reshape(-1, 3, 3), pose)
        return geometry.matrix_to_quat_xyzw(values.reshape(-1, 3, 3))
    radians = values * pose.rotation_scale
    if np.abs(radians).max() > _MOST_RADIANS:
        raise MisfitError(
            f"An angle of the pose reaches {np.abs(radians).max():.4g}, which is hardly radians. "
            "For degrees, give the pose rotation_scale = 0.01745329252."
        )
    if pose.rotation == "rotation_vector":
        return _from_rotation_vectors(radians)
    roll, pitch, yaw = (_from_rotation_vectors(radians * axis) for axis in np.eye(3))
    return compose(yaw, compose(pitch, roll))


def _check_orthonormal(vectors: Array, pose: Pose) -> None:
    products = vectors @ vectors.swapaxes(1, 2)
    is_mirror = vectors.shape[1] == 3 and (np.linalg.det(vectors) < 0).any()
    if is_mirror or np.abs(products - np.eye(vectors.shape[1])).max() > 5 * RIGID_TOLERANCE:
        raise MisfitError(
            f"The pose's columns after the third are no rotation as {pose.rotation}. Correct its "
            "columns or its rotation."
        )


def _from_rotation_vectors(vectors: Array) -> Array:
    angles = np.linalg.norm(vectors, axis=1, keepdims=True)
    sine_over_angle = np.sinc(angles / (2 * np.pi)) / 2
    return np.concatenate([vectors * sine_over_angle, np.cos(angles / 2)], axis=1)


def in_the_world(poses: Array, base: Numbers | None) -> Array:
    """(steps, 7) from poses in the frame of `base`."""
    if not base:
        return poses
    quat = np.array(base[3:]) / np.linalg.norm(base[3:])
    positions = poses[:, POSITION] @ geometry.quat_xyzw_to_matrix(quat).T + base[:3]
    return np.concatenate([positions, compose(quat, poses[:, QUATERNION])], axis=1)
