"""Settings that say how recordings are read: by every reader, or by one alone."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from peract2_zarr.messages.errors import UsageError
from peract2_zarr.settings.marks import Count, Scale, Size, Use

Range = tuple[float, float]
DepthUnit = Literal["auto", "unit", "metres", "scaled"]


@dataclass(frozen=True, kw_only=True)
class SourceSettings:
    """What every reader follows."""

    fps: Scale | None = None
    """How many steps a second the recordings have. RLBench's have 20, and for others the rate is
    unknown unless you give it."""
    instructions: Annotated[Path | dict[str, Any] | None, Use.UNRECORDED] = None
    """A JSON file of instructions by task and variation. They replace any that were recorded."""
    default_variation: Annotated[int | None, Use.CHANGEABLE] = None
    """Assume this variation for episodes that record none."""
    task_level: Annotated[Count | None, Use.UNRECORDED] = None
    """How many folders above an episode its task's folder is, if the names do not show it."""
    calibrated_size: Annotated[Size | dict[str, Size] | None, Use.LIVE] = None
    """The height and width for which the intrinsics were made, if the frames were resized
    afterwards. In Python or a TOML file it may also be a table by camera."""
    rescale_intrinsics: Annotated[bool, Use.LIVE] = False
    """The same, where that size is the usual size of frame that the principal point fits best."""
    cropped: Annotated[bool, Use.LIVE] = False
    """The frames are cropped, so the intrinsics are right although their principal point is far
    from the middle."""
    ignore_extra_frames: Annotated[bool, Use.CHANGEABLE] = False
    """Frames that are numbered beyond an episode's last step are left-overs, and the others belong
    to the steps with their numbers."""
    depth_scale: Annotated[Scale | dict[str, Scale] | None, Use.LIVE] = None
    """The metres in one unit of depth whose unit is not recorded, such as 0.001 for
    millimetres. In Python or a TOML file it may also be a table by camera."""

    def depth_scale_of(self, camera: str) -> float | None:
        if isinstance(self.depth_scale, dict):
            return self.depth_scale.get(camera)
        return self.depth_scale

    def calibrated_size_of(self, camera: str) -> Size | None:
        if isinstance(self.calibrated_size, dict):
            return self.calibrated_size.get(camera)
        return self.calibrated_size


@dataclass(frozen=True, kw_only=True)
class RLBenchSettings:
    """The units of RLBench demonstrations, and of the arrays that a writer is handed."""

    gripper_range: Annotated[tuple[float | Range, ...] | None, Use.LIVE] = None
    """What a gripper reads when it is closed and when it is open, in any unit. Give one pair, or
    one for each hand with the left first."""
    pose_from: Annotated[Literal["auto", "pose", "matrix"], Use.LIVE] = "auto"
    """Whether a hand's pose is read from gripper_pose or from gripper_matrix. auto takes the matrix
    if the pose is absent, or stands still while the matrix moves."""
    embedded_depth: Annotated[DepthUnit, Use.LIVE] = "auto"
    """The unit of depth in floats or in colour PNGs. unit means 0 to 1 between the clipping planes,
    and scaled that floats are multiplied by `depth_scale`. auto reads PNGs as unit, and floats as
    metres where the source proves that."""
    depth_units: Annotated[dict[str, DepthUnit], Use.LIVE] = field(default_factory=dict)
    """The same as `embedded_depth` for single cameras, as in `depth_units={'wrist': 'unit'}`."""
    depth_encoding: Literal["auto", "standard", "mod255"] = "auto"
    """How depth PNGs were written. auto recovers those that PerAct2's earlier generator wrote
    modulo 255, except under the preset 3dfa."""

    def depth_unit(self, camera: str) -> DepthUnit:
        return self.depth_units.get(camera, self.embedded_depth)

    def gripper_ranges(self, hands: int) -> list[Range] | None:
        """For each hand, what it reads when closed and when open."""
        if self.gripper_range is None:
            return None
        ranges = as_ranges(self.gripper_range)
        if len(ranges) > hands:
            raise UsageError("`gripper_range` has two pairs, but there is one hand. Give one.")
        return [ranges[hand % len(ranges)] for hand in range(hands)]


@dataclass(frozen=True, kw_only=True)
class RobotSettings:
    """For LeRobot datasets and HDF5 files, whose units a robot file gives."""

    robot: Annotated[Path | None, Use.UNRECORDED] = None
    """The robot file that says what the columns of a LeRobot dataset or of HDF5 files mean.
    `peract2-zarr robot` writes a draft."""
    as_task: Annotated[str | None, Use.UNRECORDED] = None
    """Make all episodes one task of this name, in place of a task for each folder."""


def as_ranges(given: tuple[float | Range, ...]) -> tuple[Range, ...]:
    """From pairs, or from their numbers in a row. Two equal pairs become one."""
    numbers: list[float] = []
    for item in given:
        numbers += item if isinstance(item, tuple) else [item]
    ranges = list(zip(numbers[::2], numbers[1::2], strict=False))
    are_apart = all(0 < abs(opened - closed) < math.inf for closed, opened in ranges)
    if len(numbers) not in (2, 4) or not are_apart:
        raise UsageError(
            f"`gripper_range` is {given}, but has to be two different numbers, for closed and "
            "open, or such a pair for each hand."
        )
    return tuple(dict.fromkeys(ranges))
