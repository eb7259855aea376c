"""The settings of a conversion. A field is all that declares one: its key, flag and help follow."""

import dataclasses
import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np

from peract2_zarr.config.coerce import coerce_fields, field_name, update
from peract2_zarr.config.marks import (
    COUNT,
    FROM_ZERO,
    POSITIVE,
    SCALE,
    Group,
    Limit,
    Use,
    check_limits,
    marked,
    marks_of,
)
from peract2_zarr.config.tasks import current_name
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.options import flags_of
from peract2_zarr.schema import GRIPPER_SWING, GRIPPER_THRESHOLD

Preset = Literal["default", "3dfa", "bounded", "dense", "waypoints"]
RuleName = Literal[
    "gripper", "waypoint", "rest", "pose_change", "path", "published", "bounded", "stride"
]
Range = tuple[float, float]
RULES_VERSION = 2
DepthUnit = Literal["auto", "unit", "metres", "scaled"]
Codec = Literal["lz4", "zstd"]
Size = tuple[int, int]

PRESET_RULES: dict[Preset, tuple[RuleName, ...]] = {
    "default": ("gripper", "waypoint", "pose_change", "path"),
    "3dfa": ("published",),
    "bounded": ("gripper", "bounded"),
    "dense": ("stride",),
    "waypoints": ("gripper", "waypoint"),
}


_VERSIONS = Limit(lambda number: 1 <= number <= RULES_VERSION, f"from 1 to {RULES_VERSION}")


@dataclass(frozen=True)
class KeyframeSettings:
    """The keyframe rules and their thresholds. Distances are in metres and angles in degrees."""

    rules: tuple[RuleName, ...] | None = None
    """The rules to combine, in place of the preset's: any of gripper, waypoint, rest, pose_change,
    path, published, bounded and stride."""
    gripper_threshold: Annotated[float, FROM_ZERO] = GRIPPER_THRESHOLD
    """A gripper that has only two values, or that never moves, is open above this value."""
    min_distance: Annotated[float, FROM_ZERO] = 0.005
    """The waypoint and rest rules need a hand to be this many metres from the last keyframe."""
    min_angle: Annotated[float, FROM_ZERO] = 2.0
    """For those rules, a hand that has turned this many degrees has moved too."""
    rest_speed: Annotated[float, FROM_ZERO] = 0.1
    """An arm rests when none of its joints is faster than this, in radians a second."""
    max_distance: Annotated[float, POSITIVE] = 0.30
    """The pose_change rule fires when a hand is over this many metres from the last keyframe."""
    max_angle: Annotated[float, POSITIVE] = 90.0
    """It also fires when a hand has turned by more than this many degrees."""
    half_life: Annotated[float | None, POSITIVE] = None
    """Let it forget motion with this half-life in seconds, so that slow drift does not add up."""
    turn_angle: Annotated[float | None, POSITIVE] = None
    """Let it also fire at a corner, where a hand's direction changes by over so many degrees."""
    tolerance: Annotated[float, POSITIVE] = 0.05
    """The path and bounded rules keep each hand within so many metres of the line between
    keyframes."""
    angle_tolerance: Annotated[float | None, POSITIVE] = None
    """Let it also keep each rotation within so many degrees of the shortest turn."""
    stride: Annotated[int, POSITIVE] = 1
    """The stride rule takes every n-th step."""
    gripper_swing: Annotated[float, POSITIVE] = GRIPPER_SWING
    """A continuous gripper has moved if it has gone through this share of its range."""
    version: Annotated[int | None, _VERSIONS, Use.NO_FLAG] = None
    """Which version of the rules applies. It is the latest, unless a store was begun by another."""

    def __post_init__(self) -> None:
        coerce_fields(self)
        check_limits(self)


@dataclass(frozen=True)
class Settings:
    """What a conversion reads and what it writes.

    Each field is also a keyword of `convert`, a flag of the command and a key of the TOML file.
    """

    preset: Annotated[Preset, Group.KEYFRAMES] = "default"
    """How keyframes are chosen. default suits a robot that goes straight to each target, and
    waypoints one whose moves are planned. 3dfa reproduces the published PerAct2 store. bounded
    takes the fewest keyframes that follow the path, and dense takes every step."""
    keyframes: Annotated[KeyframeSettings, Group.KEYFRAMES, Use.NO_FLAG] = field(
        default_factory=KeyframeSettings
    )
    """The rules and their thresholds."""
    task_keyframes: Annotated[dict[str, dict[str, Any]], Group.KEYFRAMES, Use.NO_FLAG] = field(
        default_factory=dict
    )
    """The keyframe settings that differ for single tasks, by the task's name."""
    keyframes_file: Annotated[Path | None, Group.KEYFRAMES, Use.UNRECORDED] = None
    """A JSON file that maps episode paths to their exact keyframes. Others follow the rules."""
    tasks: Annotated[tuple[str, ...] | None, Group.SELECTION, Use.UNRECORDED] = None
    """Take only these tasks."""
    splits: Annotated[tuple[str, ...] | None, Group.SELECTION, Use.UNRECORDED] = None
    """Take only these splits of a source, such as train."""
    mix_splits: Annotated[bool, Group.STORAGE, Use.UNRECORDED] = False
    """Put all splits into one store."""
    task_list: Annotated[tuple[str, ...], Group.STORAGE, Use.UNRECORDED] = ()
    """Give the tasks their ids in this order. With two arms they follow the 13 of PerAct2."""
    default_variation: Annotated[int | None, Group.SOURCE, Use.CHANGEABLE] = None
    """Assume this variation for episodes that record none."""
    cameras: Annotated[tuple[str, ...] | None, Group.SELECTION, Use.CHANGEABLE] = None
    """Take these cameras in this order, or none. The default is front, wrist_left and wrist_right
    if two arms have them, and otherwise all that were recorded."""
    images: Annotated[Literal["auto", "rgb", "depth", "none"], Group.ARRAYS, Use.UNRECORDED] = (
        "auto"
    )
    """Which frames to store. auto means rgb and depth, unless the source has no frames at all."""
    blank_images: Annotated[bool, Group.ARRAYS, Use.UNRECORDED] = False
    """If there are no frames to store, add rgb and depth that are all zeros and marked as blank."""
    size: Annotated[int | tuple[int, int] | None, Group.ARRAYS, COUNT, Use.LIVE] = None
    """Resize the frames to a square of this side, or to a height and a width. The intrinsics are
    scaled to match."""
    masks: Annotated[bool, Group.ARRAYS] = False
    """Store the segmentation masks."""
    embedded_depth: Annotated[DepthUnit, Group.SOURCE, Use.LIVE] = "auto"
    """The unit of depth in floats or in colour PNGs. unit means 0 to 1 between the clipping planes,
    and scaled that floats are multiplied by `depth_scale`. auto reads PNGs as unit, and floats as
    metres where the source proves that."""
    history: Annotated[int, Group.ARRAYS, COUNT] = 3
    """How many keyframes proprioception holds, the current one included."""
    action: Annotated[Literal["keyframe", "rows", "path"], Group.ARRAYS] = "keyframe"
    """What an action is: the next keyframe, the next `horizon` keyframes (rows), or the recorded
    path to the next keyframe, resampled to `horizon` poses."""
    horizon: Annotated[int, Group.ARRAYS, COUNT] = 1
    """How many poses an action holds."""
    joints: Annotated[bool, Group.ARRAYS] = True
    """Store the joint angles, if they were recorded."""
    ignore_collisions: Annotated[bool, Group.ARRAYS] = False
    """Store the planner's ignore_collisions flag at the next keyframe."""
    continuous_quaternions: Annotated[bool, Group.ARRAYS, Use.LIVE] = False
    """Choose each quaternion's sign so that it is close to the one before it, and an episode's
    first so that it is close to the store's first."""
    depth_dtype: Annotated[Literal["float16", "float32"], Group.STORAGE] = "float16"
    """The type in which depth is stored."""
    calibration_dtype: Annotated[Literal["float16", "float32"], Group.STORAGE] = "float16"
    """The type in which extrinsics and intrinsics are stored."""
    id_dtype: Annotated[Literal["uint8", "uint16", "int32"], Group.STORAGE] = "uint8"
    """The type in which task_id and variation are stored."""
    codec: Annotated[Codec, Group.STORAGE] = "lz4"
    """The compressor. lz4 is faster, and zstd gives smaller files."""
    compact: Annotated[bool, Group.STORAGE] = False
    """Keep the small arrays in a few large chunks, rather than in one file for each row."""
    workers: Annotated[int | None, Group.RUNNING, COUNT, Use.UNRECORDED] = None
    """How many processes work at once. The default is one for each usable core."""
    on_error: Annotated[Literal["stop", "skip"], Group.RUNNING, Use.UNRECORDED] = "stop"
    """Whether to stop at a bad episode, or to leave it out and list it."""
    fps: Annotated[float | None, Group.SOURCE, SCALE] = None
    """How many steps a second the recordings have. RLBench's have 20, and for others the rate is
    unknown unless you give it."""
    task_level: Annotated[int | None, Group.SOURCE, COUNT, Use.UNRECORDED] = None
    """How many folders above an episode its task's folder is, if the names do not show it."""
    pose_from: Annotated[Literal["auto", "pose", "matrix"], Group.SOURCE, Use.LIVE] = "auto"
    """Whether a hand's pose is read from gripper_pose or from gripper_matrix. auto takes the matrix
    if the pose is absent, or stands still while the matrix moves."""
    depth_units: Annotated[dict[str, DepthUnit], Group.SOURCE, Use.LIVE] = field(
        default_factory=dict
    )
    """The same as `embedded_depth` for single cameras, as in `depth_units={'wrist': 'unit'}`."""
    depth_scale: Annotated[float | dict[str, float] | None, Group.SOURCE, SCALE, Use.LIVE] = None
    """The metres in one unit of depth that comes as whole numbers, such as 0.001 for millimetres.
    In Python or a TOML file it may also be a table by camera."""
    depth_encoding: Annotated[Literal["auto", "standard", "mod255"], Group.SOURCE] = "auto"
    """How depth PNGs were written. auto recovers those that PerAct2's earlier generator wrote
    modulo 255, except under the preset 3dfa."""
    calibrated_size: Annotated[Size | dict[str, Size] | None, Group.SOURCE, COUNT, Use.LIVE] = None
    """The height and width for which the intrinsics were made, if the frames were resized
    afterwards. In Python or a TOML file it may also be a table by camera."""
    rescale_intrinsics: Annotated[bool, Group.SOURCE, Use.LIVE] = False
    """The same, where that size is the usual size of frame that the principal point fits best."""
    cropped: Annotated[bool, Group.SOURCE, Use.LIVE] = False
    """The frames are cropped, so the intrinsics are right although their principal point is far
    from the middle."""
    ignore_extra_frames: Annotated[bool, Group.SOURCE, Use.CHANGEABLE] = False
    """Frames that are numbered beyond an episode's last step are left-overs, and the others belong
    to the steps with their numbers."""
    instructions: Annotated[Path | dict[str, Any] | None, Group.SOURCE, Use.UNRECORDED] = None
    """A JSON file of instructions by task and variation. They replace any that were recorded."""
    observe_every: Annotated[int | None, Group.KEYFRAMES, COUNT] = None
    """Also make a row of every n-th step, aimed at the next keyframe, as PerAct and RVT do."""
    fingers: Annotated[bool, Group.ARRAYS] = False
    """Store the finger positions."""
    observed_ignore_collisions: Annotated[bool, Group.ARRAYS] = False
    """Store the planner's ignore_collisions flag at the observed step, which PerAct2 reads."""
    exclude: Annotated[tuple[str, ...], Group.SELECTION, Use.UNRECORDED] = ()
    """Leave out the episodes with these paths."""
    exclude_file: Annotated[Path | None, Group.SELECTION, Use.UNRECORDED] = None
    """Leave out the episodes that this file lists, one path a line, as the audit writes them."""
    gripper_range: Annotated[
        tuple[Range, ...] | tuple[float, ...] | None, Group.SOURCE, Use.LIVE
    ] = None
    """What a gripper reads when it is closed and when it is open, in any unit. Give one pair, or
    one for each hand with the left first."""
    robot: Annotated[Path | None, Group.SOURCE, Use.UNRECORDED] = None
    """The robot file that says what the columns of a LeRobot dataset or of HDF5 files mean.
    `peract2-zarr robot` writes a draft."""

    def __post_init__(self) -> None:
        coerce_fields(self)
        if self.cameras == ("none",):
            object.__setattr__(self, "cameras", ())
        check_limits(self)
        if self.gripper_range is not None:
            object.__setattr__(self, "gripper_range", _as_ranges(self.gripper_range))
        for name in ("tasks", "splits"):
            if getattr(self, name) == ():
                raise UsageError(f"`{name}` is empty. Name at least one, or leave it out.")
        if self.cameras and len(set(self.cameras)) < len(self.cameras):
            raise UsageError(f"`cameras` names one twice: {', '.join(self.cameras)}.")
        if self.action == "keyframe" and self.horizon != 1:
            raise UsageError("A `horizon` above 1 needs `action='rows'` or `action='path'`.")
        if self.action == "path" and self.horizon < 2:
            raise UsageError("A path starts and ends on a keyframe: pass `horizon=2` or more.")
        if self.action == "path" and self.observe_every is not None:
            raise UsageError("A path starts on a keyframe, so it excludes `observe_every=`.")
        if self.cropped and (self.rescale_intrinsics or self.calibrated_size):
            raise UsageError(
                "`cropped=True` keeps the intrinsics as they are, so it excludes "
                "`calibrated_size=` and `rescale_intrinsics=True`."
            )
        overrides = {}
        for task, changes in self.task_keyframes.items():
            checked = vars(update(self.keyframes, changes))
            overrides[current_name(task)] = {key: checked[key] for key in map(field_name, changes)}
        object.__setattr__(self, "task_keyframes", overrides)

    @property
    def image_size(self) -> tuple[int, int] | None:
        return (self.size, self.size) if isinstance(self.size, int) else self.size

    def depth_unit(self, camera: str) -> DepthUnit:
        return self.depth_units.get(camera, self.embedded_depth)

    def depth_scale_of(self, camera: str) -> float | None:
        if isinstance(self.depth_scale, dict):
            return self.depth_scale.get(camera)
        return self.depth_scale

    def keyframes_for(self, task: str) -> KeyframeSettings:
        """The keyframe settings with the task's own overrides applied."""
        changes = self.task_keyframes.get(current_name(task))
        return update(self.keyframes, changes) if changes else self.keyframes

    def gripper_ranges(self, hands: int) -> list[Range] | None:
        """For each hand, what it reads when closed and when open."""
        if self.gripper_range is None:
            return None
        ranges = _as_ranges(self.gripper_range)
        if len(ranges) > hands:
            raise UsageError("`gripper_range` has two pairs, but there is one hand. Give one.")
        return [ranges[hand % len(ranges)] for hand in range(hands)]

    def calibrated_size_of(self, camera: str) -> Size | None:
        if isinstance(self.calibrated_size, dict):
            return self.calibrated_size.get(camera)
        return self.calibrated_size

    def named_cameras(self) -> list[str]:
        """The cameras of which any setting speaks."""
        names = [*(self.cameras or ()), *self.depth_units]
        for by_camera in (self.calibrated_size, self.depth_scale):
            if isinstance(by_camera, dict):
                names += by_camera
        return names

    def recorded(self, rule: str | None = None) -> dict[str, Any]:
        """As JSON, every setting that decides a value. `rule` names the user's own, if any."""
        values = dataclasses.asdict(self)
        for name in marked(Settings, Use.UNRECORDED):
            del values[name]
        if self.keyframes.rules is None:
            values["keyframes"]["rules"] = () if rule else PRESET_RULES[self.preset]
        values["keyframes"]["version"] = self.keyframes.version or RULES_VERSION
        values["size"] = self.image_size
        values["rule"] = rule
        return json.loads(json.dumps(values))


def _as_ranges(given: tuple[Any, ...]) -> tuple[Range, ...]:
    """From pairs, or from their numbers in a row. Two equal pairs become one."""
    numbers = np.ravel(given).tolist()
    ranges = list(zip(numbers[::2], numbers[1::2], strict=False))
    are_apart = all(0 < abs(opened - closed) < math.inf for closed, opened in ranges)
    if len(numbers) not in (2, 4) or not are_apart:
        raise UsageError(
            f"`gripper_range` is {given}, but has to be two different numbers, for closed and "
            "open, or such a pair for each hand."
        )
    return tuple(dict.fromkeys(ranges))


SETTING_FLAGS = flags_of(marks_of(Settings)) | flags_of(marks_of(KeyframeSettings), "keyframes.")
