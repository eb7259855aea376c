"""The arms of an episode, as measured and as commanded."""

import os
from typing import Any, NamedTuple

import numpy as np

from peract2_zarr.geometry.poses import POSITION
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.text import listing
from peract2_zarr.model.episode import Command, Findings
from peract2_zarr.schema import Array
from peract2_zarr.sources.arrays import shaped
from peract2_zarr.sources.grippers import barely_opening, shares_within
from peract2_zarr.sources.robot.file import Robot, read_robot
from peract2_zarr.sources.robot.form import Arm
from peract2_zarr.sources.robot.kinematics import ENDLESS_RADIANS, Chain
from peract2_zarr.sources.robot.poses import in_the_world, recorded_poses
from peract2_zarr.sources.robot.signals import Signals
from peract2_zarr.sources.robot.table import MisfitError

# An arm follows its commands more closely than this for most of the time.
_LAG_RADIANS = 0.35
_LAG_METRES = 0.15


class States(NamedTuple):
    """Each has the steps first, and for several arms the hands next."""

    gripper_open: Array
    poses: Array | None
    joint_positions: Array | None


def read_arms(signals: Signals, robot: Robot, findings: Findings) -> tuple[States, Command | None]:
    measured = []
    commanded = []
    for name in robot.arms:
        try:
            arm = robot.arms[name]
            chain = robot.chain(name)
            measured.append(_measured(signals, arm, chain, name, findings))
            commanded.append(_commanded(signals, arm, chain, measured[-1], findings))
        except MisfitError as error:
            raise MisfitError(f"[{name}]: {error}") from error
    states = _side_by_side(measured)
    _check_not_scaled_twice(states.joint_positions, robot)
    hand = barely_opening(states.gripper_open)
    if hand is not None:
        raise MisfitError(
            f"[{list(robot.arms)[hand]}]: The gripper moves, but opens only to "
            f"{states.gripper_open[:, hand].max():.0%}, so no grasp would be found. Give as open "
            "the widest that it opens in these recordings."
        )
    commands = [command for command in commanded if command is not None]
    return states, Command(*_side_by_side(commands)) if commands else None


def _side_by_side(arms: list[States]) -> States:
    parts: list[Any] = []
    for name, values in zip(States._fields, zip(*arms, strict=True), strict=True):
        shapes = set()
        for own in values:
            shapes.add(None if own is None else own.shape)
        if len(shapes) > 1:
            raise MisfitError(f"The arms differ in their {name}. Give both the same number.")
        parts.append(None if values[0] is None else np.stack(values, axis=1))
    return States(*parts)


def _measured(
    signals: Signals, arm: Arm, chain: Chain | None, name: str, findings: Findings
) -> States:
    joints = None
    if arm.state is not None:
        joints = _radians(signals.measured(arm, f"{name}'s joints"), arm)
        _check_limits(joints, chain)
    if arm.pose is not None:
        poses = recorded_poses(signals.measured(arm.pose, f"{name}'s pose"), arm.pose, findings)
    else:
        assert chain is not None and joints is not None
        poses = chain.poses(joints)
    gripper = _shares(signals.measured(arm.gripper, f"{name}'s gripper"), arm, "gripper")
    return States(gripper, in_the_world(poses, arm.base), joints)


def _commanded(
    signals: Signals, arm: Arm, chain: Chain | None, measured: States, findings: Findings
) -> States | None:
    readings = signals.commanded(arm.gripper)
    if readings is None:
        return None
    joints = signals.commanded(arm)
    poses = None
    if joints is not None:
        joints = _radians(joints, arm)
        _check_followed(joints, measured.joint_positions, _LAG_RADIANS, "rad")
    if joints is not None and chain is not None:
        poses = in_the_world(chain.poses(joints), arm.base)
    elif arm.pose is not None and arm.pose.command is not None:
        values = signals.commanded(arm.pose)
        assert values is not None
        poses = in_the_world(recorded_poses(values, arm.pose, findings), arm.base)
        assert measured.poses is not None
        _check_followed(poses[:, POSITION], measured.poses[:, POSITION], _LAG_METRES, "m")
    return States(_shares(readings, arm, "commanded gripper"), poses, joints)


def _radians(values: Array, arm: Arm) -> Array:
    count = values.shape[1]
    if arm.joints is not None and len(arm.joints) != count:
        raise MisfitError(f"It has {len(arm.joints)} joints, but {count} columns. Name those.")
    for name, given in (("zero", arm.zero), ("scale", arm.scale)):
        if np.size(given) not in (1, count):
            raise MisfitError(f"{name} needs one number, or one for each of the {count} joints.")
    return (values - arm.zero) * arm.scale


def _far_outside(joints: Array, chain: Chain | None) -> tuple[str, Array] | None:
    """The name and the values of the first of (steps, joints) that is far outside its limits."""
    for at, values in enumerate(joints.T):
        name = f"joint {at + 1}"
        low = -ENDLESS_RADIANS
        high = ENDLESS_RADIANS
        if chain is not None:
            name = chain.joints[at]
            low, high = chain.plausible_range(name)
        if values.min() < low or values.max() > high:
            return name, values
    return None


def _check_limits(joints: Array, chain: Chain | None) -> None:
    outside = _far_outside(joints, chain)
    if outside:
        name, values = outside
        raise MisfitError(
            f"{name} runs from {values.min():.4g} to {values.max():.4g}, which is far outside "
            "its limits in radians. Check its column, and give the arm the zero and the scale "
            "that make radians of it. For degrees that is scale = 0.01745329252."
        )


def _check_not_scaled_twice(joints: Array | None, robot: Robot) -> None:
    """Radians that are taken for degrees stay within any limits, and leave the arms near zero."""
    are_scaled = all(np.abs(arm.scale).max() < 0.1 for arm in robot.arms.values())
    if joints is None or not are_scaled or not np.ptp(joints, axis=0).any():
        return
    if np.abs(joints).max() < np.radians(2 * np.pi):
        raise MisfitError(
            f"With its scale, no joint ever gets further from 0 than {np.abs(joints).max():.2g} "
            "rad. If the columns are radians already, leave the scale out."
        )


def _check_followed(commanded: Array, measured: Array | None, allowed: float, unit: str) -> None:
    lag = np.median(np.abs(commanded - measured), axis=0).max()
    if lag > allowed:
        raise MisfitError(
            f"The command is mostly {lag:.2g} {unit} from what was measured, so it is relative or "
            "in other terms. Leave the command out."
        )


def _shares(readings: Array, arm: Arm, name: str) -> Array:
    assert arm.gripper.closed is not None and arm.gripper.open is not None
    values = readings.mean(axis=1)
    shares = shares_within(values, (arm.gripper.closed, arm.gripper.open))
    if shares is None:
        raise MisfitError(
            f"The {name} runs from {values.min():.4g} to {values.max():.4g}, which does not fit "
            f"closed = {arm.gripper.closed:g} and open = {arm.gripper.open:g}. Correct those, or "
            "its columns."
        )
    return shares


def hand_poses(robot: str | os.PathLike[str], joint_positions: Any) -> Array:
    """Compute the hands' poses from the joints, just as `convert` does (extra `robots`).

    Args:
        robot: A robot file that has a model.
        joint_positions: (hands, joints) or (steps, hands, joints), in radians, the left first.

    Returns:
        (hands, 7) or (steps, hands, 7): the position in the world, and an xyzw quaternion.
    """
    described = read_robot(robot)
    chains = {}
    for name in described.arms:
        chain = described.chain(name)
        if chain is None:
            raise UsageError(
                f"{described.path} has recorded poses. Give it a model, joints and tips."
            )
        chains[name] = chain
    counts = {len(chain.joints) for chain in chains.values()}
    if len(counts) > 1:
        raise UsageError(f"{described.path} gives the arms {listing(counts)} joints. Keep one.")
    is_one_step = np.ndim(joint_positions) == 2
    given = [joint_positions] if is_one_step else joint_positions
    joints = shaped("joint_positions", given, ("steps", len(chains), counts.pop()))
    if not (joints.size and np.isfinite(joints).all()):
        raise DataError("joint_positions is empty, NaN or infinite. Correct it.")
    hands = []
    for own, (name, chain) in zip(joints.swapaxes(0, 1), chains.items(), strict=True):
        outside = _far_outside(own, chain)
        if outside:
            raise DataError(f"{outside[0]} is far outside its limits. Give it in radians.")
        hands.append(in_the_world(chain.poses(own), described.arms[name].base))
    poses = np.stack(hands, axis=1)
    if is_one_step:
        return poses[0]
    return poses
