"""One demonstration, free of any file layout or simulator class."""

import bisect
import functools
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from peract2_zarr.config import Settings
from peract2_zarr.geometry.poses import QUATERNION
from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.text import spans
from peract2_zarr.schema import Array, Mend


@dataclass
class Findings:
    """What came to light while an episode was being read."""

    warnings: dict[str, str] = field(default_factory=dict)  # By kind.
    mended: set[Mend] = field(default_factory=set)
    depth_units: dict[str, str] = field(default_factory=dict)  # By camera, for depth in floats.


class Cameras(Protocol):
    """Calibration and frames, loaded on demand. A frame's `kind` is rgb, depth or mask."""

    @property
    def names(self) -> tuple[str, ...]:
        """The cameras that can be used."""

    @property
    def may_lack(self) -> bool:
        """Whether a camera may have been without colour or depth. If not, those were lost."""

    @property
    def how_to_restore(self) -> str:
        """What to do about a missing frame, as the start of a sentence."""

    @property
    def findings(self) -> Findings:
        """It grows as frames are read."""

    def is_calibrated(self, camera: str) -> bool:
        """Whether it has extrinsics and intrinsics."""

    def calibration(self, camera: str, step: int) -> tuple[Array, Array]:
        """Camera to world (4, 4) and the camera matrix (3, 3)."""

    def has_frames(self, camera: str, kind: str) -> bool:
        """Whether frames of this kind were recorded at all."""

    def proves_metres(self, camera: str) -> bool | None:
        """Whether its depth exceeds 1. None unless it comes in floats whose unit is open."""

    def describe_missing(self, camera: str, kind: str, steps: Sequence[int]) -> str | None:
        """Name the frames among `steps` that are absent, if any are."""

    def frame(self, camera: str, kind: str, step: int, half: bool = False) -> Array:
        """rgb (H, W, 3) uint8, depth (H, W) float64 in metres, or mask (H, W) handles.

        With `half`, depth may come already rounded to float16, which is faster.
        """

    def expect(self, cameras: Sequence[str], kind: str, steps: Sequence[int]) -> None:
        """Say which frames are read next, so that a server can be asked for all at once."""

    def checksum(self, camera: str, kind: str, step: int) -> int:
        """A checksum of the frame as recorded, found without decoding it."""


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
class Rows:
    """The rows that an episode gives, or has in a store. Indices are into its `states`."""

    keyframes: dict[int, tuple[str, ...]]  # Their indices, and the reasons where known.
    observed: Array  # (rows,) the index of what each row observes.
    is_open: Array  # (states, hands)
    grip_progress: Array  # (states, hands), which rises while a gripper moves.
    cameras: tuple[str, ...]
    steps: Array | None  # (states,) in the recording. None if a store does not know them.
    recorded_steps: int | None  # The length of the recording.
    cropped: bool  # Whether the user has said so of the frames.
    commands: Array | None = None  # (rows, hands, 8) the targets, if they are not simply reached.
    numbers: Array | None = None  # (rows,) in a store.
    settings: Settings | None = None  # By which a source's are made.
    location: str = ""  # Of a source's episode, whose errors do not name it by themselves.

    @property
    def targets(self) -> Array:
        """(rows,) the index of each row's next keyframe."""
        keys = np.array(list(self.keyframes))
        return keys[np.searchsorted(keys, self.observed, "right")]


@dataclass(frozen=True, eq=False)
class Episode:
    """One demonstration as plain arrays. With two hands, hand 0 is the left.

    A field that was not recorded is None.

    Attributes:
        task: The task's name.
        variation: The task's variation.
        poses: (steps, hands, 7), the position in the world and then an xyzw quaternion.
        gripper_open: (steps, hands), from 0 for closed to 1 for open.
        cameras: The calibration and the frames, which are read on demand.
        joint_positions: (steps, hands, joints).
        joint_velocities: (steps, hands, joints).
        ignore_collisions: (steps, hands), if a setting asks for it.
        arrivals: The steps at which a waypoint of the task is reached.
        instructions: Texts that describe the episode, or its start if the text changes.
        text_changes: Each step at which another text begins, with that text.
        checksum: A checksum of the recording, without its frames.
        notes: What a user should be told about how it was read.
        fps: The steps a second, if that is known.
        finger_positions: (steps, hands, fingers), if a setting asks for it.
        command: What was commanded. It has `gripper_open`, and may have `poses` and
            `joint_positions`.
    """

    task: str
    variation: int
    poses: Array
    gripper_open: Array
    cameras: Cameras
    joint_positions: Array | None = None
    joint_velocities: Array | None = None
    ignore_collisions: Array | None = None
    arrivals: tuple[int, ...] | None = None
    instructions: tuple[str, ...] = ()
    checksum: int = 0
    notes: tuple[str, ...] = ()
    fps: float | None = None
    finger_positions: Array | None = None
    command: Command | None = None
    text_changes: tuple[tuple[int, str], ...] = ()
    # The rest is no promise to users. An episode from a store has a step for each row, and one
    # more for the last row's target, which has no frames and no fingers.
    name: str = ""
    keyposes: tuple[int, ...] | None = None  # Its keyframes, if it was made from keyframes.
    is_last_step_only_a_target: bool = False
    known_identity: str | None = None  # Empty for a row that stands alone, which has none.
    known_rows: Rows | None = None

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

    @property
    def identity(self) -> str:
        """Hexadecimal digits that follow from what was recorded, whatever the path or settings."""
        if self.known_identity is not None:
            return self.known_identity
        return identity_of(self.checksum, self.poses)

    @functools.cached_property
    def states(self) -> Array:
        """(steps, hands, 8): each pose followed by its gripper."""
        return np.concatenate([self.poses, self.gripper_open[..., None]], axis=-1)

    @property
    def rows(self) -> Rows:
        """Of an episode that an `EpisodeCollection` has loaded."""
        assert self.known_rows is not None
        return self.known_rows

    @property
    def target_states(self) -> Array:
        """(rows, hands, 8)."""
        if self.rows.commands is not None:
            return self.rows.commands
        return self.states[self.rows.targets]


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
    digest = hashlib.blake2b(np.ascontiguousarray(motion, "<f4").tobytes(), digest_size=8)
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
