"""The types, constants and small vocabularies that every layer shares."""

import enum
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

FORMAT_VERSION = 2  # The highest. A store has the lowest by which it is read rightly.
RLBENCH_FPS = 20.0  # Steps a second.
GRIPPER_THRESHOLD = 0.5
GRIPPER_SWING = 0.15
COMMANDS = ("gripper_open", "poses", "joint_positions")  # The parts that can be commanded.
SATURATED = 65535  # What a depth sensor of 16 bits gives where it has measured nothing.
MOST_TASKS = 65536
BIMANUAL_CAMERAS = ("front", "wrist_left", "wrist_right")
SINGLE_ARM_CAMERAS = ("front", "wrist", "left_shoulder", "right_shoulder", "overhead")
IMAGE_SIZE = (256, 256)
JPEG_QUALITY = 90

# How far stored values may be from a unit quaternion and from a rotation matrix (in float16).
UNIT_TOLERANCE = 2e-3
RIGID_TOLERANCE = 1e-2


POSE_NAMES = ("x", "y", "z", "qx", "qy", "qz", "qw", "gripper_open")


class Mend(str, enum.Enum):
    """A fault of a recording that is put right as it is read. A store records the value."""

    MODULO_DEPTH = "depth_modulo_255"
    METRIC_PNG = "depth_png_in_metres"
    INTRINSICS = "intrinsics_rescaled"
    MATRIX_POSE = "pose_from_matrix"
    QUATERNIONS = "quaternions_normalised"
    UNWRITTEN_STEPS = "unwritten_steps_cut"
    GLITCHES = "glitches_interpolated"


class Flaw(str, enum.Enum):
    """A fault that is stored as it is. A store records the value beside the warning's text."""

    MODULO_DEPTH = "depth_modulo_255"
    STILL = "no_hand_moves"
    FROZEN_POSE = "pose_frozen"
    # No conversion leaves these any more, but stores on users' disks have them.
    STALE_INTRINSICS = "intrinsics_of_another_size"
    DEPTH_NOT_METRES = "depth_not_in_metres"
    MIXED_DEPTH_UNITS = "depth_in_two_units"
    HOLES_AS_DISTANCES = "depth_holes_as_distances"
    GRIPPER_UNIT = "gripper_in_another_unit"
    OTHER = "other"


FLAW_TEXTS = {
    Flaw.HOLES_AS_DISTANCES: "a depth of 65535 is a distance, and not a hole. `peract2-zarr mend` "
    "writes a copy that is right",
    Flaw.GRIPPER_UNIT: "a gripper is not a share of fully open. `peract2-zarr mend` with its "
    "`gripper_range=` writes a copy that is right",
}


MEND_TEXTS: dict[str, str] = {
    Mend.MODULO_DEPTH: "the depth was written modulo 255, and is recovered",
    Mend.METRIC_PNG: "the depth PNGs are read as metres, and their clipped pixels as holes",
    Mend.INTRINSICS: "the intrinsics were made for another size of frame, and are rescaled",
    Mend.MATRIX_POSE: "the poses are read from gripper_matrix",
    Mend.QUATERNIONS: "the quaternions are brought to unit length",
    Mend.UNWRITTEN_STEPS: "the steps that were reserved but never written are left out",
    Mend.GLITCHES: "single readings that jump away and straight back are interpolated in the "
    "poses, joints and grippers",
}


@dataclass(frozen=True)
class ArraySpec:
    """The shape of one row, and its type."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __str__(self) -> str:
        return f"({', '.join(['N', *map(str, self.shape)])}) {self.dtype}"


def is_open(gripper: Array, threshold: float | Array = GRIPPER_THRESHOLD) -> Array:
    """For a gripper that has only two values. Compared in float32, as a store holds them."""
    with np.errstate(over="ignore"):
        return np.asarray(gripper, np.float32) > np.asarray(threshold, np.float32)


def hand_names(hands: int) -> tuple[str, ...]:
    return {1: ("arm",), 2: ("left", "right")}.get(hands, tuple(f"hand_{i}" for i in range(hands)))
