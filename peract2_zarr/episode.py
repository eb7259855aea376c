"""One demonstration, free of any file layout or simulator class."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.text import spans
from peract2_zarr.schema import DEFAULT_FPS, UNIT_TOLERANCE, Array


@dataclass
class Findings:
    """What came to light while an episode was being read."""

    warnings: dict[str, str] = field(default_factory=dict)  # By kind: values that may be wrong.
    depth_units: dict[str, str] = field(default_factory=dict)  # By camera, where it was guessed.


class Cameras(Protocol):
    """Calibration and frames, loaded on demand. A frame's `kind` is rgb, depth or mask."""

    @property
    def names(self) -> tuple[str, ...]:
        """The cameras that have calibration."""

    @property
    def findings(self) -> Findings:
        """It grows as frames are read."""

    def calibration(self, camera: str, step: int) -> tuple[Array, Array]:
        """Camera to world (4, 4) and the camera matrix (3, 3)."""

    def has_frames(self, camera: str, kind: str) -> bool:
        """Whether frames of this kind were recorded at all."""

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


@dataclass(frozen=True, eq=False)
class Episode:
    """One demonstration as plain arrays. With two hands, hand 0 is the left.

    A field that was not recorded is None.

    Attributes:
        task: The task's name.
        variation: The task's variation.
        poses: (steps, hands, 7), the position in the world and then an xyzw quaternion.
        gripper_open: (steps, hands), with 1 for open.
        cameras: The calibration and the frames, which are read on demand.
        joint_positions: (steps, hands, joints).
        joint_velocities: (steps, hands, joints).
        ignore_collisions: (steps, hands), if a setting asks for it.
        arrivals: The steps at which a waypoint of the task is reached.
        instructions: Texts that describe the episode.
        checksum: A checksum of the recording, without its frames.
        notes: What a user should be told about how it was read.
        fps: The steps a second.
        finger_positions: (steps, hands, fingers), if a setting asks for it.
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
    fps: float = DEFAULT_FPS
    finger_positions: Array | None = None

    def __post_init__(self) -> None:
        finite = np.isfinite(self.poses).all(axis=(1, 2)) & np.isfinite(self.gripper_open).all(1)
        _refuse(~finite, "the gripper pose or state is NaN or infinite")
        _refuse((np.abs(self.poses) > 1e6).any(axis=(1, 2)), "the gripper pose is beyond 1e6")
        lengths = np.linalg.norm(self.poses[..., 3:], axis=-1)
        _refuse((lengths < 1e-6).any(axis=1), "the gripper's quaternion is zero")

    def __len__(self) -> int:
        return len(self.poses)

    @property
    def hands(self) -> int:
        return self.poses.shape[1]

    @property
    def states(self) -> Array:
        """(steps, hands, 8): each pose followed by its gripper."""
        return np.concatenate([self.poses, self.gripper_open[..., None]], axis=-1)

    @property
    def has_unit_quaternions(self) -> bool:
        lengths = np.linalg.norm(self.poses[..., 3:], axis=-1)
        return bool((np.abs(lengths - 1) <= UNIT_TOLERANCE).all())


def _refuse(bad: Any, what: str) -> None:
    if bad.any():
        steps = spans(np.flatnonzero(bad).tolist())
        raise DataError(f"{what} at step {steps}. Record the episode again, or remove it.")
