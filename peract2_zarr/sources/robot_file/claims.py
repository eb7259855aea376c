"""Compare what a robot file claims with what was recorded, and name the key that is wrong."""

import numpy as np

from peract2_zarr import geometry
from peract2_zarr.geometry.poses import POSITION, QUATERNION
from peract2_zarr.keyframes.swings import find_swings
from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.text import spans
from peract2_zarr.model.kinematics import Chain, across_seams, far_outside
from peract2_zarr.model.robot import GripperColumns, PoseColumns, Robot, Vectors
from peract2_zarr.schema import GRIPPER_SWING, RIGID_TOLERANCE, Array
from peract2_zarr.sources.grippers import STATED_OVERSHOOT, barely_opening
from peract2_zarr.sources.robot_file.load import FARTHEST_METRES
from peract2_zarr.sources.tables.table import MisfitError

# An arm follows its commands more closely than this for most of the time.
_LAG_RADIANS = 0.35
_LAG_METRES = 0.15
_LAG_ROTATION = 0.6
_MOST_RADIANS = 4 * np.pi
_LEAST_REACH_METRES = 0.001
_CLEAR_MOVE = 0.3  # Of a gripper's range.
_DEAD = 0.02  # A gripper's reading that changes less does not move at all.
_MOST_LAG_STEPS = 30
_IF_DEAD = (
    "If its sensor is dead, write command_columns in place of columns, so that the command alone "
    "counts."
)


# Joints


def check_limits(joints: Array, chain: Chain | None) -> None:
    outside = far_outside(joints, chain)
    if outside:
        raise MisfitError(
            f"{outside.name} runs from {outside.values.min():.4g} to {outside.values.max():.4g}, "
            "which is far outside its limits in radians. Check its column, and give the arm the "
            "zero and the scale that make radians of it. For degrees that is scale = 0.01745329252."
        )


def check_commanded_joints(commanded: Array, measured: Array, chain: Chain | None) -> None:
    lags = np.median(np.abs(across_seams(commanded - measured)), axis=0)
    if lags.max() > _LAG_RADIANS:
        raise MisfitError(
            f"The command is mostly {lags.max():.2g} rad from what was measured, so it is relative "
            "or in other terms. Give the arm its command_columns, command_zero and command_scale, "
            "or command_columns = [] to leave the command of its joints out."
        )
    outside = far_outside(commanded, chain)
    if outside:
        raise DataError(
            f"the command for {outside.name} is {outside.value:.4g} at step "
            f"{spans(outside.steps)}, which is far outside its limits in radians. Correct it, or "
            "remove the episode."
        )


def check_not_scaled_twice(joints: Array | None, robot: Robot) -> None:
    """Radians that are taken for degrees stay within any limits, and leave the arms near zero."""
    parts = [arm.measured.joints for arm in robot.arms]
    are_scaled = all(part and np.abs(part.scale).max() < 0.1 for part in parts)
    if joints is None or not are_scaled or not np.ptp(joints, axis=0).any():
        return
    if np.abs(joints).max() < np.radians(2 * np.pi):
        raise MisfitError(
            f"With its scale, no joint ever gets further from 0 than {np.abs(joints).max():.2g} "
            "rad. If the columns are radians already, leave the scale out."
        )


# Poses


def check_pose_columns(part: PoseColumns, vectors: Vectors, prefix: str) -> None:
    """`prefix` is that of the file's keys."""
    values = part.recorded(vectors)[:, 3:]
    values = values[values.any(axis=1)] if values.any() else values  # A glitch is mended later.
    if part.rotation in ("6d", "matrix"):
        axes = values.reshape(len(values), -1, 3)
        is_mirror = axes.shape[1] == 3 and (np.linalg.det(axes) < 0).any()
        errors = axes @ axes.swapaxes(1, 2) - np.eye(axes.shape[1])
        if is_mirror or np.abs(errors).max() > 5 * RIGID_TOLERANCE:
            raise MisfitError(
                f"The pose's columns after the third are no rotation as {part.rotation}. Correct "
                f"its {prefix}columns or its {prefix}rotation."
            )
    largest = np.abs(values * part.rotation_scale).max()
    if part.rotation in ("rpy", "rotation_vector") and largest > _MOST_RADIANS:
        raise MisfitError(
            f"An angle of the pose reaches {largest:.4g}, which is hardly radians. For degrees, "
            f"give the pose {prefix}rotation_scale = 0.01745329252."
        )


def check_metres(poses: Array, is_stated: bool, has_model: bool) -> None:
    """Of (steps, 7) in the frame of the base. `is_stated` if the file gives a position_scale."""
    farthest = np.abs(poses[:, POSITION]).max()
    if has_model and farthest > FARTHEST_METRES:
        raise MisfitError(
            f"The model puts the hand {farthest:.4g} m from its root. Give a model in metres, and "
            "a scale that makes metres of any joint that slides."
        )
    if farthest > (10 * FARTHEST_METRES if is_stated else FARTHEST_METRES):
        raise MisfitError(
            f"A position reaches {farthest:.4g}, which is hardly metres. Give the pose a "
            "position_scale: 0.001 for millimetres, or 1 for metres."
        )


def check_commanded_poses(commanded: Array, measured: Array) -> None:
    distance = np.median(np.abs(commanded - measured)[:, POSITION], axis=0).max()
    if distance > _LAG_METRES:
        raise MisfitError(
            f"The command is mostly {distance:.2g} m from what was measured, so it is relative or "
            "in other terms. Give the pose its command_columns and command_position_scale, or "
            "command_columns = [] to leave its command out."
        )
    angle = np.median(geometry.rotation_angle(commanded[:, QUATERNION], measured[:, QUATERNION]))
    if angle > _LAG_ROTATION:
        raise MisfitError(
            f"The commanded rotation is mostly {np.degrees(angle):.0f} degrees from the measured "
            "one. Give the pose its command_rotation and command_rotation_scale, or "
            "command_columns = [] to leave its command out."
        )


def doubt_about_reach(poses: Array, robot: Robot) -> str | None:
    """Of (steps, hands, 7). Hands that do not move at all are a fault of the recording."""
    reach = np.ptp(poses[..., POSITION], axis=0).max()
    scales = [arm.measured.pose.position_scale for arm in robot.arms if arm.measured.pose]
    if scales and max(scales) < 1 and 0 < reach < 2 * _LEAST_REACH_METRES:
        return (
            f"With its position_scale, no hand moves further than {1000 * reach:.2g} mm. If the "
            "positions are metres already, leave position_scale out."
        )
    if not scales and 0 < np.abs(poses[..., POSITION]).max() < 2 * _LEAST_REACH_METRES:
        return "The model keeps the hands within 2 mm of its root. Give a model in metres."
    return None


# Grippers


def check_range(shares: Array, part: GripperColumns, vectors: Vectors, prefix: str) -> None:
    if shares.min() < -STATED_OVERSHOOT or shares.max() > 1 + STATED_OVERSHOOT:
        low, high = sorted(part.closed + np.array([shares.min(), shares.max()]) * _span(part))
        name = "commanded gripper" if prefix else "gripper"
        remedy = "Correct those"
        if prefix:
            remedy = "Give it its own command_closed and command_open"
        raise MisfitError(
            f"The {name} runs from {low:.4g} to {high:.4g}, which does not fit closed = "
            f"{part.closed:g} and open = {part.open:g}. {remedy}, or correct its {prefix}columns."
        )
    fingers = np.ptp(part.recorded(vectors), axis=0).mean() / abs(_span(part))
    if fingers > GRIPPER_SWING and np.ptp(part.shares(vectors)) < fingers / 4:
        raise MisfitError(
            "The gripper's columns move against each other, so their mean hardly changes. Name "
            f"one finger in its {prefix}columns."
        )


def _span(part: GripperColumns) -> float:
    return part.open - part.closed


def check_followed(commanded: Array, measured: Array) -> None:
    """One gripper's shares (steps,). Fingers that stop on an object still follow."""
    told = np.ptp(commanded)
    if told > 2 * _CLEAR_MOVE and np.ptp(measured) < _DEAD and _holds_both_ends(commanded):
        raise MisfitError(
            "The gripper is told to open and close, but its reading never moves. Correct its "
            f"columns, closed and open. {_IF_DEAD}"
        )
    moved = np.ptp(measured[max(len(measured) // 10, min(10, len(measured) - 1)) :])
    if moved > _CLEAR_MOVE and told < moved / 2:
        raise MisfitError(
            f"The gripper moves through {moved:.0%} of its range, but its command through only "
            f"{told:.0%}, so that is in another unit or was never filled in. Give the gripper its "
            "command_closed and command_open, or its command_columns, or leave the command out."
        )
    if told > _CLEAR_MOVE and np.ptp(measured) > GRIPPER_SWING and _opposes(commanded, measured):
        raise MisfitError(
            "The gripper opens when it is told to close. Give it the command's own ends, as "
            "command_closed and command_open."
        )
    if np.median(commanded - measured) > 2 * _CLEAR_MOVE:  # Nothing holds fingers shut.
        raise MisfitError(
            "The gripper mostly reads closed while it is told to be open. Give it the command's "
            f"own ends, as command_closed and command_open. {_IF_DEAD}"
        )


def _holds_both_ends(commanded: Array) -> bool:
    """Whether the fingers would have had the time to move."""
    is_high = commanded > (commanded.min() + commanded.max()) / 2
    return bool(min(is_high.sum(), (~is_high).sum()) > 5)


def _opposes(commanded: Array, measured: Array) -> bool:
    """Whether the reading goes against the command, however late it follows."""
    correlations = []
    for lag in range(min(_MOST_LAG_STEPS, len(measured) // 8) + 1):
        told, was = commanded[: len(commanded) - lag], measured[lag:]
        if told.std() and was.std():
            correlations.append(np.corrcoef(told, was)[0, 1])
    return bool(correlations and min(correlations) < -0.6 and max(correlations) < 0)


def check_opens(shares: Array, robot: Robot) -> None:
    """Of (steps, hands)."""
    hand = barely_opening(shares)
    if hand is not None:
        raise MisfitError(
            f"[{robot.arms[hand].name}]: The gripper moves, but opens only to "
            f"{shares[:, hand].max():.0%}, so no grasp would be found. Give as open the widest "
            "that it opens in these recordings."
        )


def doubt_about_range(robot: Robot, vectors: Vectors) -> str | None:
    """If a gripper plainly moves, but never makes a swing. Beside one that does, it may idle."""
    grippers = {arm.name: arm.commanded.gripper or arm.measured.gripper for arm in robot.arms}
    parts = {name: part for name, part in grippers.items() if part is not None}
    readings = {name: part.recorded(vectors).mean(axis=1) for name, part in parts.items()}
    swinging = [name for name in parts if np.ptp(parts[name].shares(vectors)) >= GRIPPER_SWING]
    for name in (name for name in parts if name not in swinging):
        part, values = parts[name], readings[name]
        used = np.ptp(values)
        is_large = used > _DEAD * abs(_span(part)) or used > _CLEAR_MOVE * np.abs(values).max()
        if swinging:
            is_large = 0.5 < used / np.ptp(readings[swinging[0]]) < 2
        if is_large and 0 < len(find_swings(values / used, 0.5)) <= len(values) / 8:
            return (
                f"[{name}]: The gripper moves only from {values.min():.4g} to {values.max():.4g}, "
                f"so with closed = {part.closed:g} and open = {part.open:g} no grasp would be "
                "found. Correct those, or leave the gripper out if it is never used."
            )
    return None
