"""Poses: position, then rotation, then anything else (the gripper), which passes through."""

from typing import Literal

from peract2_zarr.geometry import rotations
from peract2_zarr.geometry.backend import Tensor, floating, join, like, namespace, unit
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import unknown

# The parts of a state, which is a pose with a quaternion and then a gripper.
POSITION = slice(0, 3)
QUATERNION = slice(3, 7)
POSE = slice(0, 7)
GRIPPER = -1
_AFTER_POSE = slice(7, None)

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
    return join(pose[..., POSITION], rotation, pose[..., end:])


def pose_to_matrix(pose_xyzw: Tensor) -> Tensor:
    """Turn poses into transforms.

    Args:
        pose_xyzw: (..., 7 or more), a position and a quaternion.

    Returns:
        (..., 4, 4), from the hand to the world.
    """
    pose = floating(pose_xyzw)
    xp = namespace(pose)
    top = join(rotations.quat_xyzw_to_matrix(pose[..., QUATERNION]), pose[..., :3, None])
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
        rotation: The format of both poses and of the result. Poses of 7 or 8 numbers are xyzw
            unless you say otherwise, and for wider ones you have to say it.

    Returns:
        The difference of the positions, the rotation `target * inverse(current)` with w >= 0, and
            the target's gripper, in the target's shape.
    """
    target = _in_xyzw(target_xyzw, rotation)
    current = _in_xyzw(current_xyzw, rotation)
    turn = rotations.compose(
        unit(target[..., QUATERNION]), rotations.inverse(unit(current[..., QUATERNION]))
    )
    turn = namespace(turn).where(turn[..., 3:] < 0, -turn, turn)
    motion = join(target[..., POSITION] - current[..., POSITION], turn, target[..., _AFTER_POSE])
    return convert_pose(motion, "xyzw", rotation or "xyzw")


def absolute_pose(
    motion_xyzw: Tensor, current_xyzw: Tensor, rotation: RotationFormat | None = None
) -> Tensor:
    """Undo `relative_pose`.

    Args:
        motion_xyzw: (..., 7 or more), a relative pose.
        current_xyzw: (..., 7 or more), where the motion starts.
        rotation: As for `relative_pose`. Pass the loader's.

    Returns:
        The pose in the world at which the motion ends, in the motion's shape.
    """
    motion = _in_xyzw(motion_xyzw, rotation)
    current = _in_xyzw(current_xyzw, rotation)
    turned = rotations.compose(unit(motion[..., QUATERNION]), unit(current[..., QUATERNION]))
    pose = join(current[..., POSITION] + motion[..., POSITION], turned, motion[..., _AFTER_POSE])
    return convert_pose(pose, "xyzw", rotation or "xyzw")


def _in_xyzw(pose: Tensor, rotation: RotationFormat | None) -> Tensor:
    pose = floating(pose)
    width = pose.shape[-1]
    if rotation is None and width > 8:
        raise UsageError(
            f"A pose of {width} numbers does not show its rotation's format. Pass "
            'rotation="6d", or rotation="xyzw".'
        )
    if rotation == "6d" and width < 9:
        raise UsageError(f"A pose of {width} numbers is not 6d. Give both poses in one format.")
    return convert_pose(pose, rotation or "xyzw", "xyzw")


def interpolate_pose(a_xyzw: Tensor, b_xyzw: Tensor, fraction: Tensor) -> Tensor:
    """Linear position and slerp. The gripper keeps its state in `a`."""
    a = floating(a_xyzw)
    b = floating(b_xyzw)
    position = a[..., POSITION] + like(fraction, a)[..., None] * (
        b[..., POSITION] - a[..., POSITION]
    )
    return join(
        position,
        rotations.slerp(a[..., QUATERNION], b[..., QUATERNION], fraction),
        a[..., _AFTER_POSE],
    )
