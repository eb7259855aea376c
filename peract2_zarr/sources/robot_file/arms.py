"""The arms of an episode, as measured and as commanded."""

import os
from typing import Any

import numpy as np

from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.text import listing
from peract2_zarr.model.episode import Command, Findings
from peract2_zarr.model.kinematics import far_outside
from peract2_zarr.model.robot import Arm, ArmColumns, PoseColumns, Robot, States, Vectors
from peract2_zarr.schema import Array, Mend
from peract2_zarr.sources.arrays import shaped
from peract2_zarr.sources.quaternions import with_unit_quaternions
from peract2_zarr.sources.robot_file import claims, glitches
from peract2_zarr.sources.robot_file.load import RobotFile, read_robot
from peract2_zarr.sources.tables.table import MisfitError


def read_arms(
    robot: Robot, file: RobotFile, vectors: Vectors, findings: Findings
) -> tuple[States, Command | None]:
    measured = []
    commanded = []
    for arm in robot.arms:
        pose = file.arms[arm.name].pose
        try:
            was = _measured(arm, vectors, findings, bool(pose and pose.position_scale))
            told = _commanded(arm, vectors, was, findings)
        except MisfitError as error:
            raise MisfitError(f"[{arm.name}]: {error}") from error
        was, told = _with_grippers(was, told)
        measured.append(was)
        commanded.append(told)
    states = States.side_by_side(measured)
    assert states.poses is not None and states.gripper_open is not None
    claims.check_not_scaled_twice(states.joint_positions, robot)
    claims.check_opens(states.gripper_open, robot)
    doubts = (
        claims.doubt_about_range(robot, vectors),
        claims.doubt_about_reach(states.poses, robot),
    )
    findings.doubts += filter(None, doubts)
    if not any(arm.commanded.parts for arm in robot.arms):
        return states, None
    grippers, poses, joints = States.side_by_side(commanded)
    assert grippers is not None
    return states, Command(grippers, poses, joints)


def _measured(arm: Arm, vectors: Vectors, findings: Findings, has_position_scale: bool) -> States:
    own = arm.measured
    joints = gripper = None
    if own.joints is not None:
        joints = _noted(glitches.without_joint_glitches(own.joints.radians(vectors)), findings)
        claims.check_limits(joints, arm.chain)
    if own.pose is not None:
        poses = _recorded_poses(own.pose, vectors, findings, "")
    else:
        assert arm.chain is not None and joints is not None
        poses = arm.chain.poses(joints)
    claims.check_metres(poses, has_position_scale, own.pose is None)
    if own.gripper is not None:
        shares = _noted(glitches.without_gripper_glitches(own.gripper.shares(vectors)), findings)
        claims.check_range(shares, own.gripper, vectors, "")
        gripper = np.clip(shares, 0, 1)
    return States(gripper, arm.in_the_world(poses), joints)


def _commanded(arm: Arm, vectors: Vectors, measured: States, findings: Findings) -> States:
    own = arm.commanded
    joints = poses = gripper = None
    if own.joints is not None and measured.joint_positions is not None:
        joints = own.joints.radians(vectors)
        claims.check_commanded_joints(joints, measured.joint_positions, arm.chain)
        joints = _noted(glitches.without_joint_glitches(joints), findings)
    if joints is not None and arm.chain is not None:
        poses = arm.in_the_world(arm.chain.poses(joints))
    elif own.pose is not None and measured.poses is not None:
        poses = arm.in_the_world(_recorded_poses(own.pose, vectors, findings, "command_"))
        claims.check_commanded_poses(poses, measured.poses)
    if own.gripper is not None:
        shares = own.gripper.shares(vectors)
        claims.check_range(shares, own.gripper, vectors, "command_")
        gripper = np.clip(shares, 0, 1)
    if gripper is not None and measured.gripper_open is not None:
        claims.check_followed(gripper, measured.gripper_open)
    return States(gripper, poses, joints)


def _recorded_poses(part: PoseColumns, vectors: Vectors, findings: Findings, prefix: str) -> Array:
    claims.check_pose_columns(part, vectors, prefix)
    with np.errstate(invalid="ignore", divide="ignore"):
        poses = _noted(glitches.without_pose_glitches(part.poses(vectors)), findings)
    return with_unit_quaternions(poses[:, None], findings, "the pose")[:, 0]


def _noted(result: tuple[Array, Array], findings: Findings) -> Array:
    values, steps = result
    if len(steps):
        findings.mended.add(Mend.GLITCHES)
        findings.glitches.update(steps.tolist())
    return values


def _with_grippers(measured: States, commanded: States) -> tuple[States, States]:
    """A gripper without a sensor is where it was last told to be. An arm without one has 1."""
    assert measured.poses is not None
    told = commanded.gripper_open
    if told is None:
        commanded = commanded._replace(gripper_open=np.ones(len(measured.poses)))
        told = commanded.gripper_open
    if measured.gripper_open is None:
        assert told is not None
        measured = measured._replace(gripper_open=np.concatenate([told[:1], told[:-1]]))
    return measured, commanded


def describe_grippers(robot: Robot) -> list[str]:
    """Those that are not measured."""
    notes = []
    for arm in robot.arms:
        if arm.measured.gripper is None and arm.commanded.gripper is None:
            notes.append(f"[{arm.name}] has no gripper, so its gripper_open is always 1")
        elif arm.measured.gripper is None:
            notes.append(f"the gripper of [{arm.name}] is not measured, so it is its last command")
    return notes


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
    if not chains:
        raise UsageError(f"{described.path} has no arms. Give it a model, joints and tips.")
    if len(counts) > 1:
        raise UsageError(f"{described.path} gives the arms {listing(counts)} joints. Keep one.")
    is_one_step = np.ndim(joint_positions) == 2
    given = [joint_positions] if is_one_step else joint_positions
    joints = shaped("joint_positions", given, ("steps", len(chains), counts.pop()))
    if not (joints.size and np.isfinite(joints).all()):
        raise DataError("joint_positions is empty, NaN or infinite. Correct it.")
    hands = []
    for angles, (name, chain) in zip(joints.swapaxes(0, 1), chains.items(), strict=True):
        outside = far_outside(angles, chain)
        if outside:
            raise DataError(f"{outside.name} is far outside its limits. Give it in radians.")
        arm = Arm(name, ArmColumns(), base=described.arms[name].base)
        hands.append(arm.in_the_world(chain.poses(angles)))
    poses = np.stack(hands, axis=1)
    if is_one_step:
        return poses[0]
    return poses
