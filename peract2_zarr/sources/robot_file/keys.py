"""The tables and keys of a robot file. `docs/robots.md` explains them."""

from dataclasses import dataclass
from typing import Literal

from peract2_zarr.model.kinematics import Numbers
from peract2_zarr.model.robot import Rotation, Turn

Arrays = tuple[str, ...]  # The names of arrays, whose columns are put side by side.
Columns = tuple[str | int, ...]
Matrix = tuple[Numbers, ...]

TO_FILL_IN = "TODO"
ARMS = ("left", "right", "arm")


@dataclass(frozen=True)
class PartKeys:
    """Some columns of what was measured, and of what was commanded.

    A key that begins with `command_` is needed only where the command differs from the state.
    """

    state: Arrays | None = None
    command: Arrays | None = None
    columns: Columns | None = None  # All, if none are named.
    command_columns: Columns | None = None


@dataclass(frozen=True)
class GripperKeys(PartKeys):
    closed: float | None = None
    open: float | None = None
    command_closed: float | None = None
    command_open: float | None = None

    @property
    def measured_ends(self) -> tuple[float | None, float | None]:
        return self.closed, self.open

    @property
    def commanded_ends(self) -> tuple[float | None, float | None]:
        if self.command_closed is None and self.command_open is None:
            return self.measured_ends
        return self.command_closed, self.command_open


@dataclass(frozen=True)
class PoseKeys(PartKeys):
    """Three columns of position, and then those of the rotation."""

    rotation: Rotation | None = None
    position_scale: float | None = None  # Metres in one unit.
    rotation_scale: float = 1.0  # Radians in one unit.
    command_rotation: Rotation | None = None
    command_position_scale: float | None = None
    command_rotation_scale: float | None = None


@dataclass(frozen=True)
class ArmKeys(PartKeys):
    """Its own columns are its joints."""

    joints: tuple[str, ...] | None = None  # Their names in the model.
    tip: str | None = None
    base: Numbers | None = None
    zero: float | Numbers = 0.0
    scale: float | Numbers = 1.0
    command_zero: float | Numbers | None = None
    command_scale: float | Numbers | None = None
    gripper: GripperKeys | None = None
    pose: PoseKeys | None = None


@dataclass(frozen=True)
class CameraKeys:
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
    rotate: Literal[90, 180, 270] | None = None  # Degrees clockwise, after any flip.
    flip: Literal["vertical", "horizontal"] | None = None

    @property
    def turn(self) -> Turn:
        return Turn(self.flip, self.rotate)


@dataclass(frozen=True)
class Instructions:
    key: str | None = None  # An array or attribute of the episode, or a key in `file`.
    file: str | None = None  # JSON, relative to the episode's folder, with {episode} for its name.


@dataclass(frozen=True)
class RobotKeys:
    model: str | None = None
    state: Arrays | None = None
    command: Arrays | None = None
    relative_columns: Columns | None = None  # Of the command, if they are not the arms' joints.
    fps: float | None = None
    episodes: str | None = None  # The groups of an HDF5 file that are episodes, as a pattern.
    task_level: int | None = None
    instructions: Instructions | None = None
    cameras: dict[str, CameraKeys] | None = None
    left: ArmKeys | None = None
    right: ArmKeys | None = None
    arm: ArmKeys | None = None
