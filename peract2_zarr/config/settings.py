"""The settings of a conversion. Each field is at once a config key, a flag and its help."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from peract2_zarr.config.coerce import coerce_fields, field_name, update
from peract2_zarr.config.tasks import current_name
from peract2_zarr.messages.errors import UsageError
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
    """Which steps become keyframes. Distances are in metres and angles in degrees."""

    rules: tuple[RuleName, ...] | None = None
    """The rules to combine, in place of the preset's."""
    gripper_threshold: float = GRIPPER_THRESHOLD
    """gripper: a gripper counts as open above this value."""
    min_distance: float = 0.005
    """waypoint, rest: a hand has moved when it has travelled this far since the last keyframe."""
    min_angle: float = 2.0
    """waypoint, rest: a hand has also moved when it has turned this far."""
    rest_speed: float = 0.1
    """rest, published: an arm rests when no joint is faster than this, in rad/s."""
    max_distance: float = 0.30
    """pose_change: fire when a hand is further than this from the last keyframe."""
    max_angle: float = 90.0
    """pose_change: fire when a hand has turned further than this."""
    half_life: float | None = None
    """pose_change: forget motion with this half-life in seconds, so that drift does not add up."""
    turn_angle: float | None = None
    """pose_change: also fire at a corner, where a hand's direction changes by more than this."""
    tolerance: float = 0.05
    """bounded: how far a hand's path may be from the straight segment between keyframes."""
    angle_tolerance: float | None = None
    """bounded: how far its rotation may be from the shortest turn between keyframes."""
    stride: int = 1
    """stride: take every n-th step."""

    def __post_init__(self) -> None:
        coerce_fields(self)
        for name, value in vars(self).items():
            if name == "rules" or value is None:
                continue
            may_be_zero = name in ("min_distance", "min_angle", "rest_speed", "gripper_threshold")
            if not (value > 0 or (may_be_zero and value == 0)):
                least = "0 or more" if may_be_zero else "above 0"
                raise UsageError(f"{name} is {value}, but has to be {least}.")


@dataclass(frozen=True)
class Settings:
    """What a conversion reads and what it writes."""

    preset: Preset = "default"
    """default: for new work. 3dfa: the published store, bit for bit.
    bounded: the fewest keyframes that follow the path. dense: every step.
    waypoints: only gripper changes and arrivals, for a policy whose moves are planned."""
    keyframes: KeyframeSettings = field(default_factory=KeyframeSettings)
    task_keyframes: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For single tasks, the keyframe settings that differ."""
    keyframes_file: Path | None = None
    """JSON that maps episode paths to their exact keyframes. Other episodes follow the rules."""

    tasks: tuple[str, ...] | None = None
    """Take only these tasks."""
    splits: tuple[str, ...] | None = None
    """Take only these splits, such as train."""
    mix_splits: bool = False
    """Put all splits into one store."""
    task_list: tuple[str, ...] = ()
    """Tasks in the order of their ids. With two arms they follow the 13 of PerAct2."""
    default_variation: int | None = None
    """The variation of episodes that record none."""

    cameras: tuple[str, ...] | None = None
    """Cameras in the order to store them, or `none`.
    Unset: front, wrist_left and wrist_right if two arms have them, or else those recorded."""
    images: Literal["auto", "rgb", "depth", "none"] = "auto"
    """Frames to store. auto is rgb and depth, or neither if the source has no frames at all."""
    blank_images: bool = False
    """If there are no frames to store, add rgb and depth full of zeros and marked as blank."""
    size: int | tuple[int, int] | None = None
    """Resize frames to N x N, or to HEIGHT WIDTH, with intrinsics to match."""
    masks: bool = False
    """Store the segmentation masks."""
    embedded_depth: DepthUnit = "auto"
    """What float depth in observations or .npy files is: 0..1 between the clipping planes (unit),
    metres, or to be multiplied by DEPTH_SCALE. auto decides for each camera."""

    history: int = 3
    """Keyframes in proprioception, the current one included."""
    action: Literal["keyframe", "rows", "path"] = "keyframe"
    """keyframe: the next one. rows: the next HORIZON keyframes, with a padding mask.
    path: the recorded path to the next keyframe, resampled to HORIZON poses."""
    horizon: int = 1
    """Poses in each action."""
    joints: bool = True
    """Store the joint angles."""
    ignore_collisions: bool = False
    """Store the planner's ignore_collisions flag."""
    continuous_quaternions: bool = False
    """Choose signs so that each quaternion is close to the one before it."""

    depth_dtype: Literal["float16", "float32"] = "float16"
    """Type of depth."""
    calibration_dtype: Literal["float16", "float32"] = "float16"
    """Type of extrinsics and intrinsics."""
    id_dtype: Literal["uint8", "uint16", "int32"] = "uint8"
    """Type of task_id and variation."""
    codec: Codec = "lz4"
    """Blosc's compressor: lz4 is the faster, zstd the smaller."""
    compact: bool = False
    """Keep the small arrays in a few large chunks, not one file per row."""

    workers: int | None = None
    """Worker processes. Unset: every core that this process may use."""
    on_error: Literal["stop", "skip"] = "stop"
    """Stop at a bad episode, or leave it out and list it."""

    fps: float = DEFAULT_FPS
    """Steps a second in the recordings."""
    task_level: int | None = None
    """How many folders above an episode's own its task's folder is. Unset: found from the names."""
    pose_from: Literal["pose", "matrix"] = "pose"
    """Read each hand's pose from gripper_pose, or from gripper_matrix."""
    depth_units: dict[str, DepthUnit] = field(default_factory=dict)
    """EMBEDDED_DEPTH for single cameras, as in: wrist unit front metres."""
    depth_scale: float | None = None
    """Metres in one unit of depth that comes as whole numbers, such as 0.001 for 16-bit PNGs."""
    depth_encoding: Literal["standard", "mod255"] = "standard"
    """mod255 recovers depth PNGs that PerAct2's earlier generator wrote modulo 255."""
    rescale_intrinsics: bool = False
    """Scale intrinsics to the frames' size, where the frames were resized and they were not."""
    instructions: Path | dict[str, Any] | None = None
    """JSON with instructions by task and variation. They replace any that were recorded."""
    observe_every: int | None = None
    """Also make a row of every N-th step, aimed at the next keyframe, as PerAct and RVT do."""
    fingers: bool = False
    """Store the finger positions."""
    observed_ignore_collisions: bool = False
    """Store the planner's ignore_collisions flag at the observed step, as PerAct2 reads it."""
    exclude: tuple[str, ...] = ()
    """Leave out the episodes with these paths."""
    exclude_file: Path | None = None
    """The same from a file with one path a line, as audit and the viewer write it."""

    def __post_init__(self) -> None:
        coerce_fields(self)
        if self.cameras == ("none",):
            object.__setattr__(self, "cameras", ())
        for name in ("history", "horizon", "workers", "size", "task_level", "observe_every"):
            value = getattr(self, name)
            numbers = value if isinstance(value, tuple) else (value,)
            if value is not None and not all(1 <= number <= 8192 for number in numbers):
                raise UsageError(f"{name} is {value}, but has to be from 1 to 8192.")
        for name in ("fps", "depth_scale"):
            if (value := getattr(self, name)) is not None and not 1e-9 < value < 1e9:
                raise UsageError(f"{name} is {value}, but has to be a number above 0.")
        for name in ("tasks", "splits"):
            if getattr(self, name) == ():
                raise UsageError(f"{name} is empty. Name at least one, or leave it out.")
        if self.cameras and len(set(self.cameras)) < len(self.cameras):
            raise UsageError(f"cameras names one twice: {', '.join(self.cameras)}.")
        if self.action == "keyframe" and self.horizon != 1:
            raise UsageError("A horizon above 1 needs --action rows or --action path.")
        if self.action == "path" and self.horizon < 2:
            raise UsageError("A path starts and ends on a keyframe: pass --horizon 2 or more.")
        if self.action == "path" and self.observe_every is not None:
            raise UsageError("A path starts on a keyframe, so it excludes --observe-every.")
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

        Those that only select episodes or arrays are left out: a store shows their effect. One
        that the first release lacked is left out at its default, so older stores do not differ.
        """
        values, defaults = dataclasses.asdict(self), dataclasses.asdict(Settings())
        for name, default in defaults.items():
            if name in _UNRECORDED or (name not in _ALWAYS_RECORDED and values[name] == default):
                del values[name]
        values["size"] = self.image_size
        return json.loads(json.dumps(values))


_ALWAYS_RECORDED = (
    *("preset", "keyframes", "task_keyframes", "size", "masks", "embedded_depth", "history"),
    *("action", "horizon", "joints", "ignore_collisions", "continuous_quaternions"),
    *("depth_dtype", "calibration_dtype", "id_dtype", "codec", "compact"),
)
_UNRECORDED = (
    *("tasks", "splits", "mix_splits", "task_list", "cameras", "images", "blank_images"),
    *("keyframes_file", "default_variation", "workers", "on_error", "task_level", "instructions"),
    *("exclude", "exclude_file"),
)
