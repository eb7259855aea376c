"""The settings of a conversion. A field is all that declares one: its key, flag and help follow."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from peract2_zarr.config.coerce import coerce_fields, field_name, update
from peract2_zarr.config.marks import (
    COUNT,
    FROM_ZERO,
    POSITIVE,
    SCALE,
    Group,
    Use,
    check_limits,
    marks_of,
)
from peract2_zarr.config.tasks import current_name
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.options import flags_of
from peract2_zarr.schema import DEFAULT_FPS, GRIPPER_THRESHOLD

Preset = Literal["default", "3dfa", "bounded", "dense", "waypoints"]
RuleName = Literal["gripper", "waypoint", "rest", "pose_change", "published", "bounded", "stride"]
DepthUnit = Literal["auto", "unit", "metres", "scaled"]
Codec = Literal["lz4", "zstd"]

PRESET_RULES: dict[Preset, tuple[RuleName, ...]] = {
    "default": ("gripper", "waypoint", "pose_change"),
    "3dfa": ("published",),
    "bounded": ("gripper", "bounded"),
    "dense": ("stride",),
    "waypoints": ("gripper", "waypoint"),
}


@dataclass(frozen=True)
class KeyframeSettings:
    """The keyframe rules and their thresholds. Distances are in metres and angles in degrees."""

    rules: tuple[RuleName, ...] | None = None
    """The rules to combine, in place of the preset's: any of gripper, waypoint, rest, pose_change,
    published, bounded and stride."""
    gripper_threshold: Annotated[float, FROM_ZERO] = GRIPPER_THRESHOLD
    """A gripper counts as open above this value."""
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
    """The bounded rule keeps each hand within so many metres of the line between keyframes."""
    angle_tolerance: Annotated[float | None, POSITIVE] = None
    """Let it also keep each rotation within so many degrees of the shortest turn."""
    stride: Annotated[int, POSITIVE] = 1
    """The stride rule takes every n-th step."""

    def __post_init__(self) -> None:
        coerce_fields(self)
        check_limits(self)


@dataclass(frozen=True)
class Settings:
    """What a conversion reads and what it writes.

    Each field is also a keyword of `convert`, a flag of the command and a key of the TOML file.
    """

    preset: Annotated[Preset, Group.KEYFRAMES, Use.ALWAYS_RECORDED] = "default"
    """How keyframes are chosen. default suits a robot that goes straight to each target, and
    waypoints one whose moves are planned. 3dfa reproduces the published PerAct2 store. bounded
    takes the fewest keyframes that follow the path, and dense takes every step."""
    keyframes: Annotated[KeyframeSettings, Group.KEYFRAMES, Use.ALWAYS_RECORDED, Use.NO_FLAG] = (
        field(default_factory=KeyframeSettings)
    )
    """The rules and their thresholds."""
    task_keyframes: Annotated[
        dict[str, dict[str, Any]], Group.KEYFRAMES, Use.ALWAYS_RECORDED, Use.NO_FLAG
    ] = field(default_factory=dict)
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
    default_variation: Annotated[int | None, Group.SOURCE, Use.UNRECORDED] = None
    """Assume this variation for episodes that record none."""
    cameras: Annotated[tuple[str, ...] | None, Group.SELECTION, Use.UNRECORDED] = None
    """Take these cameras in this order, or none. The default is front, wrist_left and wrist_right
    if two arms have them, and otherwise all that were recorded."""
    images: Annotated[Literal["auto", "rgb", "depth", "none"], Group.ARRAYS, Use.UNRECORDED] = (
        "auto"
    )
    """Which frames to store. auto means rgb and depth, unless the source has no frames at all."""
    blank_images: Annotated[bool, Group.ARRAYS, Use.UNRECORDED] = False
    """If there are no frames to store, add rgb and depth that are all zeros and marked as blank."""
    size: Annotated[
        int | tuple[int, int] | None, Group.ARRAYS, COUNT, Use.ALWAYS_RECORDED, Use.LIVE
    ] = None
    """Resize the frames to a square of this side, or to a height and a width. The intrinsics are
    scaled to match."""
    masks: Annotated[bool, Group.ARRAYS, Use.ALWAYS_RECORDED] = False
    """Store the segmentation masks."""
    embedded_depth: Annotated[DepthUnit, Group.SOURCE, Use.ALWAYS_RECORDED, Use.LIVE] = "auto"
    """The unit of depth that comes as floats. unit means 0 to 1 between the clipping planes, scaled
    means that it is multiplied by `depth_scale`, and auto guesses for each camera."""
    history: Annotated[int, Group.ARRAYS, COUNT, Use.ALWAYS_RECORDED] = 3
    """How many keyframes proprioception holds, the current one included."""
    action: Annotated[Literal["keyframe", "rows", "path"], Group.ARRAYS, Use.ALWAYS_RECORDED] = (
        "keyframe"
    )
    """What an action is: the next keyframe, the next `horizon` keyframes (rows), or the recorded
    path to the next keyframe, resampled to `horizon` poses."""
    horizon: Annotated[int, Group.ARRAYS, COUNT, Use.ALWAYS_RECORDED] = 1
    """How many poses an action holds."""
    joints: Annotated[bool, Group.ARRAYS, Use.ALWAYS_RECORDED] = True
    """Store the joint angles."""
    ignore_collisions: Annotated[bool, Group.ARRAYS, Use.ALWAYS_RECORDED] = False
    """Store the planner's ignore_collisions flag at the next keyframe."""
    continuous_quaternions: Annotated[bool, Group.ARRAYS, Use.ALWAYS_RECORDED, Use.LIVE] = False
    """Choose each quaternion's sign so that it is close to the one before it."""
    depth_dtype: Annotated[Literal["float16", "float32"], Group.STORAGE, Use.ALWAYS_RECORDED] = (
        "float16"
    )
    """The type in which depth is stored."""
    calibration_dtype: Annotated[
        Literal["float16", "float32"], Group.STORAGE, Use.ALWAYS_RECORDED
    ] = "float16"
    """The type in which extrinsics and intrinsics are stored."""
    id_dtype: Annotated[Literal["uint8", "uint16", "int32"], Group.STORAGE, Use.ALWAYS_RECORDED] = (
        "uint8"
    )
    """The type in which task_id and variation are stored."""
    codec: Annotated[Codec, Group.STORAGE, Use.ALWAYS_RECORDED] = "lz4"
    """The compressor. lz4 is faster, and zstd gives smaller files."""
    compact: Annotated[bool, Group.STORAGE, Use.ALWAYS_RECORDED] = False
    """Keep the small arrays in a few large chunks, rather than in one file for each row."""
    workers: Annotated[int | None, Group.RUNNING, COUNT, Use.UNRECORDED] = None
    """How many processes work at once. The default is one for each usable core."""
    on_error: Annotated[Literal["stop", "skip"], Group.RUNNING, Use.UNRECORDED] = "stop"
    """Whether to stop at a bad episode, or to leave it out and list it."""
    fps: Annotated[float, Group.SOURCE, SCALE] = DEFAULT_FPS
    """How many steps a second the recordings have."""
    task_level: Annotated[int | None, Group.SOURCE, COUNT, Use.UNRECORDED] = None
    """How many folders above an episode its task's folder is, if the names do not show it."""
    pose_from: Annotated[Literal["pose", "matrix"], Group.SOURCE, Use.LIVE] = "pose"
    """Whether a hand's pose is read from gripper_pose or from gripper_matrix."""
    depth_units: Annotated[dict[str, DepthUnit], Group.SOURCE, Use.LIVE] = field(
        default_factory=dict
    )
    """The same as `embedded_depth` for single cameras, as in `depth_units={'wrist': 'unit'}`."""
    depth_scale: Annotated[float | None, Group.SOURCE, SCALE, Use.LIVE] = None
    """The metres in one unit of depth that comes as whole numbers, such as 0.001 for
    millimetres."""
    depth_encoding: Annotated[Literal["standard", "mod255"], Group.SOURCE] = "standard"
    """mod255 recovers the depth PNGs that PerAct2's earlier generator wrote modulo 255."""
    rescale_intrinsics: Annotated[bool, Group.SOURCE, Use.LIVE] = False
    """Scale the intrinsics to the frames' size, if the frames were resized and they were not."""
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

    def __post_init__(self) -> None:
        coerce_fields(self)
        if self.cameras == ("none",):
            object.__setattr__(self, "cameras", ())
        check_limits(self)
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

    def keyframes_for(self, task: str) -> KeyframeSettings:
        """The keyframe settings with the task's own overrides applied."""
        changes = self.task_keyframes.get(current_name(task))
        return update(self.keyframes, changes) if changes else self.keyframes

    def recorded(self) -> dict[str, Any]:
        """As JSON, the settings that decide the values in a row.

        One that the first release lacked is left out at its default, so older stores do not differ.
        """
        values, defaults = dataclasses.asdict(self), dataclasses.asdict(Settings())
        for name, marks in marks_of(Settings).items():
            as_usual = Use.ALWAYS_RECORDED not in marks and values[name] == defaults[name]
            if as_usual or Use.UNRECORDED in marks:
                del values[name]
        values["size"] = self.image_size
        return json.loads(json.dumps(values))


SETTING_FLAGS = flags_of(marks_of(Settings)) | flags_of(marks_of(KeyframeSettings), "keyframes.")
