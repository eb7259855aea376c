"""One demonstration, free of any file layout or simulator class."""

import bisect
import functools
import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from peract2_zarr.geometry.poses import QUATERNION
from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.text import spans
from peract2_zarr.model.frames import Cameras
from peract2_zarr.model.robot import Robot
from peract2_zarr.model.signals import Signal
from peract2_zarr.schema import BIMANUAL_CAMERAS, SINGLE_ARM_CAMERAS, Array, Flaw, Mend


@dataclass
class Findings:
    """What came to light while an episode was being read."""

    warnings: dict[Flaw, str] = field(default_factory=dict)
    mended: set[Mend] = field(default_factory=set)
    depth_units: dict[str, str] = field(default_factory=dict)  # By camera, for depth in floats.
    glitches: set[int] = field(default_factory=set)  # The steps that were mended.
    doubts: list[str] = field(default_factory=list)  # Mistakes, if other episodes show them too.


@dataclass(frozen=True)
class Dataset:
    """What a LeRobot dataset says beyond its episodes, so that an export can give it back."""

    robot_type: str | None = None
    tasks: tuple[str, ...] = ()  # The texts by `task_index`.
    pictures: dict[str, str] = field(default_factory=dict)  # By camera, its colour's feature.
    depths: dict[str, str] = field(default_factory=dict)
    modality: dict[str, Any] | None = None  # GR00T's meta/modality.json.


class Move(NamedTuple):
    """A gripper leaves its level after the step `start`, and has arrived at the step `end`."""

    start: int
    end: int
    opens: bool
    is_flip: bool  # Whether it, or its command, has the new value from one step to the next.


class Grip(NamedTuple):
    """What one gripper does in an episode."""

    starts_open: bool
    moves: list[Move]


@dataclass(frozen=True, eq=False)
class Command:
    """What the robot was told at each step, in the shapes and units of what was measured."""

    gripper_open: Array
    poses: Array | None = None
    joint_positions: Array | None = None


@dataclass(frozen=True, eq=False)
class Episode:
    """One demonstration as plain arrays. With two hands, hand 0 is the left.

    A field that was not recorded is None.

    Attributes:
        task: The task's name.
        variation: The task's variation.
        poses: (steps, hands, 7), the position in the world and then an xyzw quaternion. It has
            no hands if nothing says what the robot's columns mean.
        gripper_open: (steps, hands), from 0 for closed to 1 for open.
        cameras: The calibration and the frames, which are read on demand.
        joint_positions: (steps, hands, joints).
        joint_velocities: (steps, hands, joints).
        arrivals: The steps at which a waypoint of the task is reached.
        instructions: Texts that describe the episode, or its start if the text changes.
        text_changes: Each step at which another text begins, with that text.
        checksum: A checksum of the recording, without its frames.
        notes: What a user should be told about how it was read.
        fps: The steps a second, if that is known.
        signals: Every other series by name, with the steps first.
        command: What was commanded. It has `gripper_open`, and may have `poses` and
            `joint_positions`.
        keyposes: Its keyframes, if it was recorded as keyframes.
        identity: Hexadecimal digits that follow from what was recorded, whatever the path or the
            settings.
    """

    task: str
    variation: int
    poses: Array
    gripper_open: Array
    cameras: Cameras
    joint_positions: Array | None = None
    joint_velocities: Array | None = None
    arrivals: tuple[int, ...] | None = None
    instructions: tuple[str, ...] = ()
    checksum: int = 0
    notes: tuple[str, ...] = ()
    fps: float | None = None
    signals: Mapping[str, Array] = field(default_factory=dict)
    declared: tuple[Signal, ...] = ()  # Those of `signals` that are not built in.
    command: Command | None = None
    text_changes: tuple[tuple[int, str], ...] = ()
    keyposes: tuple[int, ...] | None = None
    identity: str = ""
    former_identities: tuple[str, ...] | None = None  # See `Named.former_identities`.
    whole_checksum: int | None = None  # Of all its numbers, unless `checksum` covers them.
    robot: Robot | None = None
    dataset: Callable[[], Dataset | None] = lambda: None  # It may take a read.
    findings: Findings = field(default_factory=Findings)

    def __post_init__(self) -> None:
        _check_states(self.poses, self.gripper_open, "the gripper")
        if self.command is not None:
            if self.command.poses is None:
                poses = self.poses
            else:
                poses = self.command.poses
            _check_states(poses, self.command.gripper_open, "the commanded gripper")

    def __len__(self) -> int:
        return len(self.poses)

    @property
    def hands(self) -> int:
        return self.poses.shape[1]

    @functools.cached_property
    def states(self) -> Array:
        """(steps, hands, 8): each pose followed by its gripper."""
        return np.concatenate([self.poses, self.gripper_open[..., None]], axis=-1)

    @property
    def ignore_collisions(self) -> Array | None:
        """(steps, hands), if a setting asks for it."""
        return self.signals.get("ignore_collisions")

    @property
    def finger_positions(self) -> Array | None:
        """(steps, hands, fingers), if a setting asks for it."""
        return self.signals.get("finger_positions")

    def series(self, signal: Signal) -> Array | None:
        """(steps, ...) as it was measured, or None if it was not. An arm's ends in its gripper."""
        if signal.kind == "values":
            return self.signals.get(signal.source)
        arms = getattr(self, signal.source)
        if arms is None or not self.hands:
            return None
        return np.concatenate([arms, self.gripper_open[..., None]], axis=-1)

    @property
    def usual_cameras(self) -> tuple[str, ...]:
        """Those that a store takes unless others are chosen."""
        cameras = self.cameras
        return cameras.preferred or self.in_usual_order(cameras.with_frames or cameras.names)

    def in_usual_order(self, cameras: Sequence[str]) -> tuple[str, ...]:
        usual = BIMANUAL_CAMERAS if self.hands == 2 else SINGLE_ARM_CAMERAS
        known = [camera for camera in usual if camera in cameras]
        return tuple(dict.fromkeys([*known, *cameras]))


def texts_at(
    step: int, first: Sequence[str], changes: Sequence[tuple[int, str]]
) -> tuple[str, ...]:
    """A step's instructions, from an episode's `instructions` and `text_changes`."""
    passed = bisect.bisect_right(changes, step, key=lambda change: change[0])
    if not passed:
        return tuple(first)
    _, text = changes[passed - 1]
    return (text,) if text else ()


def identity_of(checksum: int, motion: Array) -> str:
    """The checksum, which stores have always recorded, and then a digest of the motion alone."""
    with np.errstate(over="ignore"):  # The episode refuses such values, and names their step.
        values = np.ascontiguousarray(motion, "<f4")
    digest = hashlib.blake2b(values.tobytes(), digest_size=8)
    return f"{checksum:08x}{digest.hexdigest()}"


def _check_states(poses: Array, gripper_open: Array, name: str) -> None:
    finite = np.isfinite(poses).all(axis=(1, 2)) & np.isfinite(gripper_open).all(axis=1)
    _refuse(~finite, f"{name} pose or state is NaN or infinite")
    _refuse((np.abs(poses) > 1e6).any(axis=(1, 2)), f"{name} pose is beyond 1e6")
    lengths = np.linalg.norm(poses[..., QUATERNION], axis=-1)
    _refuse((lengths < 1e-6).any(axis=1), f"{name}'s quaternion is zero")


def _refuse(bad: Any, what: str) -> None:
    if bad.any():
        steps = spans(np.flatnonzero(bad).tolist())
        raise DataError(f"{what} at step {steps}. Record the episode again, or remove it.")
