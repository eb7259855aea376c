"""Every array of a store: its name, axes, type, unit and frame."""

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
MOST_TASKS = 65536
BIMANUAL_CAMERAS = ("front", "wrist_left", "wrist_right")
SINGLE_ARM_CAMERAS = ("front", "wrist", "left_shoulder", "right_shoulder", "overhead")
IMAGE_SIZE = (256, 256)

# How far stored values may be from a unit quaternion and from a rotation matrix (in float16).
UNIT_TOLERANCE = 2e-3
RIGID_TOLERANCE = 1e-2


POSE_NAMES = ("x", "y", "z", "qx", "qy", "qz", "qw", "gripper_open")
_FIXED_LENGTHS = {
    "channel": 3,
    "pose": len(POSE_NAMES),
    "now": 1,
    "world_axis": 4,
    "camera_axis": 4,
    "pixel_axis": 3,
    "ray_axis": 3,
}


@dataclass(frozen=True)
class Field:
    """What one row of an array holds."""

    dimensions: tuple[str, ...]
    dtypes: tuple[str, ...]  # The first is the default.
    meaning: str

    @property
    def axes(self) -> tuple[str | int, ...]:
        """The dimensions, with their length in place of those that always have the same."""
        return tuple(_FIXED_LENGTHS.get(name, name) for name in self.dimensions)

    def fits(self, shape: tuple[int, ...]) -> bool:
        """Whether one row of this shape has the documented axes."""
        if len(shape) != len(self.axes) or 0 in shape:
            return False
        pairs = zip(self.axes, shape, strict=True)
        return all(size == axis for axis, size in pairs if isinstance(axis, int))


_POSE = "x y z (m, world), qx qy qz qw, gripper_open"
_JOINTS = "joint angles (rad), gripper_open"
_HALF = ("float16", "float32")
ID_DTYPES = ("uint8", "uint16", "int32")

FIELDS = {
    "rgb": Field(("camera", "channel", "height", "width"), ("uint8",), "colour"),
    "depth": Field(("camera", "height", "width"), _HALF, "metres along the optical axis"),
    "mask": Field(("camera", "height", "width"), ("int32",), "simulator object handles"),
    "extrinsics": Field(("camera", "world_axis", "camera_axis"), _HALF, "camera to world"),
    "intrinsics": Field(("camera", "pixel_axis", "ray_axis"), _HALF, "camera matrix (px)"),
    "proprioception": Field(("history", "hand", "pose"), ("float32",), _POSE),
    "action": Field(("horizon", "hand", "pose"), ("float32",), _POSE),
    "action_mask": Field(("horizon",), ("bool",), "false where the action is padding"),
    "proprioception_joints": Field(("now", "hand", "joint"), ("float32",), _JOINTS),
    "action_joints": Field(("horizon", "hand", "joint"), ("float32",), _JOINTS),
    "ignore_collisions": Field(("hand",), ("bool",), "as recorded at the next keyframe"),
    "observed_ignore_collisions": Field(("hand",), ("bool",), "as recorded at the observed step"),
    "finger_positions": Field(
        ("hand", "finger"), ("float32",), "each finger's opening, as recorded"
    ),
    "repeats": Field((), ("int32",), "how often PerAct's demo augmentation gives the row"),
    "task_id": Field((), ID_DTYPES, "index into the task list"),
    "variation": Field((), ID_DTYPES, "variation of the task"),
    "episode_id": Field((), ("int32",), "index into the episode list"),
    "frame_id": Field((), ("int32",), "step in the recording"),
}
IMAGE_ARRAYS = ("rgb", "depth", "mask")
ID_ARRAYS = ("task_id", "variation", "episode_id", "frame_id")
CAMERA_ARRAYS = tuple(name for name, field in FIELDS.items() if "camera" in field.axes)
POSE_ARRAYS = ("proprioception", "action")
JOINT_ARRAYS = ("proprioception_joints", "action_joints")
CALIBRATION = ("extrinsics", "intrinsics")
CALIBRATED_DEPTH = ("depth", "intrinsics", "extrinsics")  # In the order that `unproject` takes.
REQUIRED_ARRAYS = (*POSE_ARRAYS, "task_id", "variation")


class Mend(str, enum.Enum):
    """A fault of a recording that is put right as it is read. A store records the value."""

    MODULO_DEPTH = "depth_modulo_255"
    METRIC_PNG = "depth_png_in_metres"
    INTRINSICS = "intrinsics_rescaled"
    MATRIX_POSE = "pose_from_matrix"
    QUATERNIONS = "quaternions_normalised"
    UNWRITTEN_STEPS = "unwritten_steps_cut"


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


MEND_TEXTS: dict[str, str] = {
    Mend.MODULO_DEPTH: "the depth was written modulo 255, and is recovered",
    Mend.METRIC_PNG: "the depth PNGs are read as metres, and their clipped pixels as holes",
    Mend.INTRINSICS: "the intrinsics were made for another size of frame, and are rescaled",
    Mend.MATRIX_POSE: "the poses are read from gripper_matrix",
    Mend.QUATERNIONS: "the quaternions are brought to unit length",
    Mend.UNWRITTEN_STEPS: "the steps that were reserved but never written are left out",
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


def dimension_names(name: str, spec: ArraySpec) -> tuple[str, ...]:
    """For an array's metadata. xarray opens a store only if every array has them."""
    if name in FIELDS and FIELDS[name].fits(spec.shape):
        return "row", *FIELDS[name].dimensions
    return "row", *(f"{name}_{axis}" for axis in range(1, len(spec.shape) + 1))


def is_small(name: str, spec: ArraySpec) -> bool:
    """Whether the array is cheap enough to be held in memory whole."""
    return name not in IMAGE_ARRAYS and spec.row_bytes <= 16384


def is_open(gripper: Array, threshold: float | Array = GRIPPER_THRESHOLD) -> Array:
    """For a gripper that has only two values. Compared in float32, as a store holds them."""
    with np.errstate(over="ignore"):
        return np.asarray(gripper, np.float32) > np.asarray(threshold, np.float32)


def hand_names(hands: int) -> tuple[str, ...]:
    return {1: ("arm",), 2: ("left", "right")}.get(hands, tuple(f"hand_{i}" for i in range(hands)))
