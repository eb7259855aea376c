"""The tables and keys of a robot file. `docs/robots.md` explains them."""

from dataclasses import dataclass, field
from typing import Literal

Arrays = tuple[str, ...]  # The names of arrays, whose columns are put side by side.
Columns = tuple[str | int, ...]
Numbers = tuple[float, ...]
Matrix = tuple[Numbers, ...]
Rotation = Literal["xyzw", "wxyz", "rpy", "rotation_vector", "6d", "matrix"]

TO_FILL_IN = "TODO"
ARMS = ("left", "right", "arm")


@dataclass(frozen=True)
class Signal:
    """Some columns of what was measured, and the same ones of what was commanded."""

    state: Arrays | None = None
    command: Arrays | None = None
    columns: Columns | None = None  # All, if none are named.


@dataclass(frozen=True)
class Gripper(Signal):
    closed: float | None = None
    open: float | None = None


@dataclass(frozen=True)
class Pose(Signal):
    """Three columns of position, and then those of the rotation."""

    rotation: Rotation | None = None
    position_scale: float | None = None  # Metres in one unit.
    rotation_scale: float = 1.0  # Radians in one unit.


@dataclass(frozen=True)
class Arm(Signal):
    """Its own columns are its joints."""

    joints: tuple[str, ...] | None = None  # Their names in the model.
    tip: str | None = None
    base: Numbers | None = None
    zero: float | Numbers = 0.0
    scale: float | Numbers = 1.0
    gripper: Gripper = field(default_factory=Gripper)
    pose: Pose | None = None


@dataclass(frozen=True)
class Camera:
    rgb: str | None = None
    colour_order: Literal["rgb", "bgr"] | None = None
    rgb_if_comment: str | None = None  # A JPEG with this comment is RGB, whatever the others are.
    depth: str | None = None
    depth_scale: float | None = None
    intrinsics: str | Matrix | None = None
    extrinsics: str | Matrix | None = None
    direction: Literal["camera_to_world", "world_to_camera"] | None = None
    axes: Literal["opencv", "opengl"] | None = None
    mounted_on: Literal["left", "right", "arm"] | None = None


@dataclass(frozen=True)
class Instructions:
    key: str | None = None  # An array or attribute of the episode, or a key in `file`.
    file: str | None = None  # JSON, relative to the episode's folder, with {episode} for its name.


@dataclass(frozen=True)
class RobotFile:
    model: str | None = None
    state: Arrays | None = None
    command: Arrays | None = None
    fps: float | None = None
    episodes: str | None = None  # The groups of an HDF5 file that are episodes, as a pattern.
    task_level: int | None = None
    instructions: Instructions | None = None
    cameras: dict[str, Camera] | None = None
    left: Arm | None = None
    right: Arm | None = None
    arm: Arm | None = None
