"""Poses: position, then rotation, then anything else (the gripper), which passes through."""

import functools
from typing import Literal

from peract2_zarr.geometry import rotations
from peract2_zarr.geometry.backend import Tensor, floating, join, length, like, namespace, unit
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.progress import notice
from peract2_zarr.messages.text import unknown

RotationFormat = Literal["xyzw", "wxyz", "6d"]
ROTATION_WIDTHS = {"xyzw": 4, "wxyz": 4, "6d": 6}
_TO_XYZW = {"wxyz": rotations.quat_wxyz_to_xyzw, "6d": rotations.rotation_6d_to_quat_xyzw}
_FROM_XYZW = {"wxyz": rotations.quat_xyzw_to_wxyz, "6d": rotations.quat_xyzw_to_6d}


def convert_pose(pose: Tensor, source: RotationFormat, target: RotationFormat) -> Tensor:
    """Write a pose's rotation in another format.

    Args:
        pose: (..., 3 + rotation + more). Whatever follows the rotation passes through.
        source: The format that it has.
        target: The format that it gets.

    Returns:
        The new pose. For example, (..., 8) in xyzw becomes (..., 10) in 6d.
    """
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
    """Turn poses into transforms.

    Args:
        pose_xyzw: (..., 7 or more), a position and a quaternion.

    Returns:
        (..., 4, 4), from the hand to the world.
    """
    pose = floating(pose_xyzw)
    xp = namespace(pose)
    top = join(rotations.quat_xyzw_to_matrix(pose[..., 3:7]), pose[..., :3, None])
    bottom = xp.zeros_like(top[..., :1, :]) + like([0, 0, 0, 1], pose)
    return xp.concatenate([top, bottom], -2)


def matrix_to_pose(matrix: Tensor) -> Tensor:
    """Turn transforms into poses.

    Args:
        matrix: (..., 4, 4), from the hand to the world.

    Returns:
        (..., 7), a position and an xyzw quaternion.
    """
    return join(floating(matrix[..., :3, 3]), rotations.matrix_to_quat_xyzw(matrix[..., :3, :3]))


def relative_pose(
    target_xyzw: Tensor, current_xyzw: Tensor, rotation: RotationFormat | None = None
) -> Tensor:
    """Find the motion from one pose to another, along the world's axes.

    Args:
        target_xyzw: (..., 7 or more), where the motion ends.
        current_xyzw: (..., 7 or more), where it starts.
        rotation: The format of both poses and of the result. Without it, 6d is recognised by its
            width, and four numbers are taken for xyzw.

    Returns:
        The difference of the positions, the rotation `target * inverse(current)` with w >= 0, and
            the target's gripper, in the target's shape.
    """
    target, current, rotation = _in_xyzw(target_xyzw, current_xyzw, rotation)
    turn = rotations.compose(unit(target[..., 3:7]), rotations.inverse(unit(current[..., 3:7])))
    turn = namespace(turn).where(turn[..., 3:] < 0, -turn, turn)
    motion = join(target[..., :3] - current[..., :3], turn, target[..., 7:])
    return convert_pose(motion, "xyzw", rotation)


def absolute_pose(
    motion_xyzw: Tensor, current_xyzw: Tensor, rotation: RotationFormat | None = None
) -> Tensor:
    """Undo `relative_pose`. Pass the loader's `rotation`, since wxyz looks just like xyzw.

    Args:
        motion_xyzw: (..., 7 or more), a relative pose.
        current_xyzw: (..., 7 or more), where the motion starts.
        rotation: The format of both poses and of the result. Without it, 6d is recognised by its
            width, and four numbers are taken for xyzw.

    Returns:
        The pose in the world at which the motion ends, in the motion's shape.
    """
    motion, current, found = _in_xyzw(motion_xyzw, current_xyzw, rotation)
    if rotation is None and found == "xyzw" and _looks_like_wxyz(motion):
        _warn_of_wxyz()
    turned = rotations.compose(unit(motion[..., 3:7]), unit(current[..., 3:7]))
    pose = join(current[..., :3] + motion[..., :3], turned, motion[..., 7:])
    return convert_pose(pose, "xyzw", found)


def _in_xyzw(
    pose: Tensor, current: Tensor, rotation: RotationFormat | None
) -> tuple[Tensor, Tensor, RotationFormat]:
    pose, current = floating(pose), floating(current)
    own = rotation
    if rotation is None:
        own = "6d" if _is_6d(current) else "xyzw"
        rotation = "6d" if (own == "6d" and pose.shape[-1] in (9, 10)) or _is_6d(pose) else "xyzw"
    return (
        convert_pose(pose, rotation, "xyzw"),
        convert_pose(current, own or rotation, "xyzw"),
        rotation,
    )


def _is_6d(pose: Tensor) -> bool:
    """A quaternion followed by more values can be as wide, but is not two unit vectors."""
    if pose.shape[-1] not in (9, 10):
        return False
    return bool((abs(length(pose[..., 3:6]) - 1) + abs(length(pose[..., 6:9]) - 1) < 0.01).all())


def _looks_like_wxyz(motion: Tensor) -> bool:
    """Most motions turn little, so w is their largest component. A GPU is not made to wait."""
    if str(getattr(motion, "device", "cpu")) != "cpu":
        return False
    first = unit(motion[..., 3:7])[..., 0]
    return bool((first >= 0).all() and (first > 0.8).sum() > (first <= 0.8).sum())


@functools.cache
def _warn_of_wxyz() -> None:
    notice(
        "absolute_pose got motions that look like wxyz, and read them as xyzw. Pass "
        'rotation="wxyz", or rotation="xyzw" if that is right.'
    )


def interpolate_pose(a_xyzw: Tensor, b_xyzw: Tensor, fraction: Tensor) -> Tensor:
    """Linear position and slerp. The gripper keeps its state in `a`."""
    a, b = floating(a_xyzw), floating(b_xyzw)
    position = a[..., :3] + like(fraction, a)[..., None] * (b[..., :3] - a[..., :3])
    return join(position, rotations.slerp(a[..., 3:7], b[..., 3:7], fraction), a[..., 7:])
