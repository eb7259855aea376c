"""A robot's own columns and units, both ways. The reader and the adapter share them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from peract2_zarr import geometry
from peract2_zarr.geometry.poses import POSITION, QUATERNION
from peract2_zarr.geometry.rotations import compose
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import listing, spans
from peract2_zarr.model.kinematics import Chain, Numbers, quats_of_rotation_vectors
from peract2_zarr.model.signals import COMMAND, STATE
from peract2_zarr.schema import Array

Column = tuple[str, int]
"""A signal's name, and a position in it."""

Vectors = Mapping[str, Array]
"""Signals by name, each with the steps first."""

Rotation = Literal["xyzw", "wxyz", "rpy", "rotation_vector", "6d", "matrix"]
ROTATION_COLUMNS = {"xyzw": 4, "wxyz": 4, "rpy": 3, "rotation_vector": 3, "6d": 6, "matrix": 9}


@dataclass(frozen=True)
class ColumnGroup:
    columns: tuple[Column, ...]

    def recorded(self, vectors: Vectors) -> Array:
        """(steps, columns) in the robot's unit."""
        taken = [vectors[name].reshape(len(vectors[name]), -1)[:, at] for name, at in self.columns]
        return np.stack(taken, axis=1, dtype=np.float64)


@dataclass(frozen=True)
class JointColumns(ColumnGroup):
    zero: Numbers  # One number, or one for each.
    scale: Numbers

    def radians(self, vectors: Vectors) -> Array:
        return (self.recorded(vectors) - self.zero) * self.scale


@dataclass(frozen=True)
class GripperColumns(ColumnGroup):
    closed: float
    open: float

    def shares(self, vectors: Vectors) -> Array:
        """(steps,) of the columns' mean, not yet clipped to 0 and 1."""
        return (self.recorded(vectors).mean(axis=1) - self.closed) / (self.open - self.closed)


@dataclass(frozen=True)
class PoseColumns(ColumnGroup):
    rotation: Rotation
    position_scale: float
    rotation_scale: float

    def poses(self, vectors: Vectors) -> Array:
        """(steps, 7) in metres and xyzw."""
        values = self.recorded(vectors)
        return np.concatenate([values[:, :3] * self.position_scale, self._quats(values[:, 3:])], 1)

    def _quats(self, values: Array) -> Array:
        if self.rotation == "xyzw":
            return values
        if self.rotation == "wxyz":
            return geometry.quat_wxyz_to_xyzw(values)
        if self.rotation == "6d":
            return geometry.rotation_6d_to_quat_xyzw(values)
        if self.rotation == "matrix":
            return geometry.matrix_to_quat_xyzw(values.reshape(-1, 3, 3))
        radians = values * self.rotation_scale
        if self.rotation == "rotation_vector":
            return quats_of_rotation_vectors(radians)
        roll, pitch, yaw = (quats_of_rotation_vectors(radians * axis) for axis in np.eye(3))
        return compose(yaw, compose(pitch, roll))


@dataclass(frozen=True)
class ArmColumns:
    """Where one arm lies in what was measured, or in what was commanded."""

    joints: JointColumns | None = None
    pose: PoseColumns | None = None
    gripper: GripperColumns | None = None

    @property
    def parts(self) -> list[ColumnGroup]:
        return [part for part in (self.joints, self.pose, self.gripper) if part is not None]


@dataclass(frozen=True)
class Arm:
    name: str
    measured: ArmColumns
    commanded: ArmColumns = ArmColumns()
    chain: Chain | None = None
    base: Numbers | None = None

    def in_the_world(self, poses: Array) -> Array:
        """(steps, 7) from poses in the frame of its base."""
        if not self.base:
            return poses
        quat = np.array(self.base[3:]) / np.linalg.norm(self.base[3:])
        positions = poses[:, POSITION] @ geometry.quat_xyzw_to_matrix(quat).T + self.base[:3]
        return np.concatenate([positions, compose(quat, poses[:, QUATERNION])], axis=1)


class States(NamedTuple):
    """Each has the steps first, and for several arms the hands next."""

    gripper_open: Array | None
    poses: Array | None
    joint_positions: Array | None

    @classmethod
    def side_by_side(cls, arms: list["States"]) -> "States":
        """What one arm lacks is absent."""
        parts = []
        for values in zip(*arms, strict=True):
            is_whole = all(value is not None for value in values)
            parts.append(np.stack(values, axis=1) if is_whole else None)
        return cls(*parts)


@dataclass(frozen=True)
class Turn:
    """What makes a camera's frames upright."""

    flip: Literal["vertical", "horizontal"] | None = None
    rotate: int | None = None  # Degrees clockwise, after any flip.

    def upright(self, frame: Array) -> Array:
        if self.flip is not None:
            frame = np.flip(frame, 0 if self.flip == "vertical" else 1)
        if self.rotate is not None:
            frame = np.rot90(frame, -self.rotate // 90)
        return frame


@dataclass(frozen=True)
class Robot:
    """A robot file, as it applies to the recorded signals."""

    arms: tuple[Arm, ...] = ()
    widths: dict[str, int] = field(default_factory=dict)  # Of the signals that the arms lie in.
    relative_columns: tuple[str | int, ...] = ()  # Of the command, if the file names them.
    turns: dict[str, Turn] = field(default_factory=dict)  # By camera.
    is_one: bool = True  # False for the rows of several robots, of which nothing else is known.

    @property
    def knows_columns(self) -> bool:
        return bool(self.arms and self.widths)

    def measured_widths(self) -> dict[str, int]:
        parts = [part for arm in self.arms for part in arm.measured.parts]
        return {name: self.widths[name] for part in parts for name, _ in part.columns}

    def read(self, vectors: Vectors) -> States:
        """What the robot reports, in our units. A gripper that is only commanded is absent."""
        lacking = [name for name in self.measured_widths() if name not in vectors]
        if lacking:
            raise UsageError(f"The robot's arms lie in {listing(lacking)} too. Give that as well.")
        return States.side_by_side([_read_arm(arm, vectors) for arm in self.arms])

    def commands(self, targets: Array, rest: Array | None) -> Array:
        """(..., columns) from (..., hands, joints + 1). `rest` fills the other columns."""
        sides = self._sides_to_command()
        signals = {name for side in sides for part in side.parts for name, _ in part.columns}
        if len(signals) != 1 or any(side.joints is None for side in sides):
            raise UsageError(
                "The joints and grippers do not lie in one vector of the robot. Name all their "
                "arrays as `command` at the top of the robot file, and convert again."
            )
        width = self.widths[signals.pop()]
        sums = np.zeros((*targets.shape[:-2], width))
        counts = np.zeros(width)  # A waist has a target in each arm.
        for hand, side in enumerate(sides):
            for at, values in _in_own_units(side, targets[..., hand, :]):
                sums[..., at] += values
                counts[at] += 1
        others = np.flatnonzero(counts == 0).tolist()
        if others and (rest is None or np.shape(rest) != (width,)):
            raise UsageError(
                f"The columns {spans(others)} are no arm's joints or gripper. Pass rest= with all "
                f"{width} columns, from which those are taken."
            )
        return np.where(counts, sums / np.maximum(counts, 1), 0 if rest is None else rest)

    def _sides_to_command(self) -> list[ArmColumns]:
        """Where no command of joints was recorded, it takes them as it reports them."""
        if all(arm.commanded.joints for arm in self.arms):
            return [arm.commanded for arm in self.arms]
        return [ArmColumns(arm.measured.joints, None, arm.measured.gripper) for arm in self.arms]

    def gripper_ranges(self) -> list[tuple[float, float]]:
        """For each arm, what closes its gripper and what opens it."""
        if not self.is_one:
            raise UsageError(
                "The store has several robots, which differ in their units. Pass this one's as "
                "`gripper_range=`."
            )
        grippers = [arm.commanded.gripper or arm.measured.gripper for arm in self.arms]
        return [(gripper.closed, gripper.open) if gripper else (0, 1) for gripper in grippers]

    def joint_pairs(self) -> tuple[tuple[int, int], ...]:
        """Each joint's column in `command` and in `state`, where both count alike."""
        pairs = {}
        for arm in self.arms:
            told, was = arm.commanded.joints, arm.measured.joints
            if told and was and (told.zero, told.scale) == (was.zero, was.scale):
                for column, theirs in zip(told.columns, was.columns, strict=True):
                    if (column[0], theirs[0]) == (COMMAND, STATE):
                        pairs[column[1]] = theirs[1]
        return tuple(pairs.items())


def _read_arm(arm: Arm, vectors: Vectors) -> States:
    own = arm.measured
    joints = None if own.joints is None else own.joints.radians(vectors)
    if own.pose is not None:
        poses = own.pose.poses(vectors)
    else:
        assert arm.chain is not None and joints is not None
        poses = arm.chain.poses(joints)
    gripper = None if arm.commanded.gripper else np.ones(len(poses))
    if own.gripper is not None:
        gripper = np.clip(own.gripper.shares(vectors), 0, 1)
    return States(gripper, arm.in_the_world(poses), joints)


def _in_own_units(side: ArmColumns, targets: Array) -> Iterator[tuple[int, Array]]:
    """Each column's position with its values, from one arm's (..., joints + 1)."""
    assert side.joints is not None
    values = targets[..., :-1] / side.joints.scale + side.joints.zero
    for joint, (_, at) in enumerate(side.joints.columns):
        yield at, values[..., joint]
    if side.gripper is not None:
        closed, opened = side.gripper.closed, side.gripper.open
        for _, at in side.gripper.columns:
            yield at, closed + np.clip(targets[..., -1], 0, 1) * (opened - closed)
