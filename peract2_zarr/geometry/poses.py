"""Poses: position, then rotation, then anything else (the gripper), which passes through."""

from typing import Literal

from peract2_zarr.errors import UsageError
from peract2_zarr.geometry import rotations
from peract2_zarr.geometry.backend import Tensor, floating, join, like, namespace, unit
from peract2_zarr.text import unknown

RotationFormat = Literal["xyzw", "wxyz", "6d"]
ROTATION_WIDTHS = {"xyzw": 4, "wxyz": 4, "6d": 6}
_TO_XYZW = {"wxyz": rotations.quat_wxyz_to_xyzw, "6d": rotations.rotation_6d_to_quat_xyzw}
_FROM_XYZW = {"wxyz": rotations.quat_xyzw_to_wxyz, "6d": rotations.quat_xyzw_to_6d}


def convert_pose(pose: Tensor, source: RotationFormat, target: RotationFormat) -> Tensor:
    """Rewrite the rotation in `pose`, e.g. (..., 8) in xyzw to (..., 10) in 6d."""
    for name in (source, target):
        if name not in ROTATION_WIDTHS:
            raise UsageError(unknown("rotation format", name, ROTATION_WIDTHS))
    if source == target:
        return pose
    end = 3 + ROTATION_WIDTHS[source]
    rotation = pose[..., 3:end]
    if source != "xyzw":
        rotation = _TO_XYZW[source](rotation)
    if target != "xyzw":
        rotation = _FROM_XYZW[target](rotation)
    return join(pose[..., :3], rotation, pose[..., end:])


def pose_to_matrix(pose_xyzw: Tensor) -> Tensor:
    """(..., 7 or more) to the transform (..., 4, 4) from the hand to the world."""
    pose = floating(pose_xyzw)
    xp = namespace(pose)
    top = join(rotations.quat_xyzw_to_matrix(pose[..., 3:7]), pose[..., :3, None])
    bottom = xp.zeros_like(top[..., :1, :]) + like([0, 0, 0, 1], pose)
    return xp.concatenate([top, bottom], -2)


def matrix_to_pose(matrix: Tensor) -> Tensor:
    """(..., 4, 4) to (..., 7) in xyzw."""
    return join(floating(matrix[..., :3, 3]), rotations.matrix_to_quat_xyzw(matrix[..., :3, :3]))


def relative_pose(target_xyzw: Tensor, current_xyzw: Tensor) -> Tensor:
    """The motion from `current` to `target` along the world's axes, with w >= 0."""
    target, current = floating(target_xyzw), floating(current_xyzw)
    turn = rotations.compose(unit(target[..., 3:7]), rotations.inverse(unit(current[..., 3:7])))
    turn = namespace(turn).where(turn[..., 3:] < 0, -turn, turn)
    return join(target[..., :3] - current[..., :3], turn, target[..., 7:])


def absolute_pose(motion_xyzw: Tensor, current_xyzw: Tensor) -> Tensor:
    """Undo `relative_pose`."""
    motion, current = floating(motion_xyzw), floating(current_xyzw)
    rotation = rotations.compose(unit(motion[..., 3:7]), unit(current[..., 3:7]))
    return join(current[..., :3] + motion[..., :3], rotation, motion[..., 7:])


def interpolate_pose(a_xyzw: Tensor, b_xyzw: Tensor, fraction: Tensor) -> Tensor:
    """Linear position and slerp. The gripper keeps its state in `a`."""
    a, b = floating(a_xyzw), floating(b_xyzw)
    position = a[..., :3] + like(fraction, a)[..., None] * (b[..., :3] - a[..., :3])
    return join(position, rotations.slerp(a[..., 3:7], b[..., 3:7], fraction), a[..., 7:])
