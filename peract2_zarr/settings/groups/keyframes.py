"""Settings that choose an episode's keyframes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from peract2_zarr.schema import GRIPPER_SWING, GRIPPER_THRESHOLD
from peract2_zarr.selection.tasks import current_name
from peract2_zarr.settings.coerce import coerce_fields, update
from peract2_zarr.settings.marks import Count, FromZero, Positive, Stride, Use

Preset = Literal["default", "3dfa", "bounded", "dense", "waypoints"]
RuleName = Literal[
    "gripper", "waypoint", "rest", "pose_change", "path", "published", "bounded", "stride"
]
RULES_VERSION = 3
PRESET_RULES: dict[Preset, tuple[RuleName, ...]] = {
    "default": ("gripper", "waypoint", "pose_change", "path"),
    "3dfa": ("published",),
    "bounded": ("gripper", "bounded"),
    "dense": ("stride",),
    "waypoints": ("gripper", "waypoint"),
}


RulesVersion = Annotated[
    int, msgspec.Meta(ge=1, le=RULES_VERSION, description=f"from 1 to {RULES_VERSION}")
]


@dataclass(frozen=True, kw_only=True)
class KeyframeSettings:
    """The keyframe rules and their thresholds. Distances are in metres and angles in degrees."""

    rules: tuple[RuleName, ...] | None = None
    """The rules to combine, in place of the preset's: any of gripper, waypoint, rest, pose_change,
    path, published, bounded and stride."""
    gripper_threshold: FromZero = GRIPPER_THRESHOLD
    """A gripper that has only two values, or that never moves, is open above this value."""
    min_distance: FromZero = 0.005
    """The waypoint and rest rules need a hand to be this many metres from the last keyframe."""
    min_angle: FromZero = 2.0
    """For those rules, a hand that has turned this many degrees has moved too."""
    rest_speed: FromZero = 0.1
    """An arm rests when none of its joints is faster than this, in radians a second."""
    max_distance: Positive = 0.3
    """The pose_change rule fires when a hand is over this many metres from the last keyframe."""
    max_angle: Positive = 90.0
    """It also fires when a hand has turned by more than this many degrees."""
    half_life: Positive | None = None
    """Let it forget motion with this half-life in seconds, so that slow drift does not add up."""
    turn_angle: Positive | None = None
    """Let it also fire at a corner, where a hand's direction changes by over so many degrees."""
    tolerance: Positive = 0.05
    """The path and bounded rules keep each hand within so many metres of the line between
    keyframes."""
    angle_tolerance: Positive | None = None
    """Let it also keep each rotation within so many degrees of the shortest turn."""
    stride: Stride = 1
    """The stride rule takes every n-th step."""
    gripper_swing: Positive = GRIPPER_SWING
    """A continuous gripper has moved if it has gone through this share of its range."""
    version: Annotated[RulesVersion | None, Use.NO_FLAG] = None
    """Which version of the rules applies. It is the latest, unless a store was begun by another."""

    def __post_init__(self) -> None:
        coerce_fields(self)


@dataclass(frozen=True, kw_only=True)
class RowSettings:
    """Which steps become rows."""

    preset: Preset = "default"
    """How keyframes are chosen. default suits a robot that goes straight to each target, and
    waypoints one whose moves are planned. 3dfa reproduces the published PerAct2 store. bounded
    takes the fewest keyframes that follow the path, and dense takes every step."""
    keyframes: Annotated[KeyframeSettings, Use.NO_FLAG] = field(default_factory=KeyframeSettings)
    """The rules and their thresholds."""
    task_keyframes: Annotated[dict[str, dict[str, Any]], Use.NO_FLAG] = field(default_factory=dict)
    """The keyframe settings that differ for single tasks, by the task's name."""
    keyframes_file: Annotated[Path | None, Use.UNRECORDED] = None
    """A JSON file that maps episode paths to their exact keyframes. Others follow the rules."""
    observe_every: Count | None = None
    """Also make a row of every n-th step, aimed at the next keyframe, as PerAct and RVT do."""

    def keyframes_for(self, task: str) -> KeyframeSettings:
        """The keyframe settings with the task's own overrides applied."""
        changes = self.task_keyframes.get(current_name(task))
        if changes:
            return update(self.keyframes, changes)
        return self.keyframes
