"""The settings that a store has recorded, and what its gaps stand for."""

import copy
from collections.abc import Mapping
from typing import Any

from peract2_zarr.config.marks import Use, marked
from peract2_zarr.config.settings import Settings

ROBOT_FILE = "robot_file"  # The key of what that file said, in a store that was made with one.

# What a store that lacks a key was made with. Never change an entry, since defaults may change and
# stores do not. A new setting gets the value with which the program behaves as it did without it.
# The two of "auto" read sound recordings as before; a store's warnings tell of any others.
_UNSTATED: dict[str, Any] = {
    "action": "keyframe",
    "calibrated_size": None,
    "calibration_dtype": "float16",
    "cameras": None,
    "codec": "lz4",
    "compact": False,
    "continuous_quaternions": False,
    "cropped": False,
    "default_variation": None,
    "depth_dtype": "float16",
    "depth_encoding": "auto",
    "depth_scale": None,
    "depth_units": {},
    "embedded_depth": "auto",
    "fingers": False,
    "fps": 20.0,
    "gripper_range": None,
    "history": 3,
    "horizon": 1,
    "id_dtype": "uint8",
    "ignore_collisions": False,
    "ignore_extra_frames": False,
    "joints": True,
    "masks": False,
    "observe_every": None,
    "observed_ignore_collisions": False,
    "pose_from": "auto",
    "rescale_intrinsics": False,
    "rule": None,
    "size": None,
    "task_keyframes": {},
}
_UNSTATED_KEYFRAMES: dict[str, Any] = {
    "angle_tolerance": None,
    "gripper_swing": 0.15,
    "gripper_threshold": 0.5,
    "half_life": None,
    "max_angle": 90.0,
    "max_distance": 0.3,
    "min_angle": 2.0,
    "min_distance": 0.005,
    "rest_speed": 0.1,
    "rules": None,
    "stride": 1,
    "tolerance": 0.05,
    "turn_angle": None,
    "version": 1,
}
_UNSTATED_RULES = {
    "default": ["gripper", "waypoint", "pose_change"],
    "3dfa": ["published"],
    "bounded": ["gripper", "bounded"],
    "dense": ["stride"],
    "waypoints": ["gripper", "waypoint"],
}


def completed(recorded: Mapping[str, Any]) -> dict[str, Any]:
    """A store's settings with their gaps filled."""
    settings = copy.deepcopy(_UNSTATED) | dict(recorded)
    keyframes = _UNSTATED_KEYFRAMES | recorded.get("keyframes", {})
    if keyframes["rules"] is None:
        of_preset = _UNSTATED_RULES.get(settings["preset"], [])
        keyframes["rules"] = [] if settings["rule"] else list(of_preset)
    return settings | {"keyframes": keyframes}


def binding(recorded: Mapping[str, Any] | None) -> dict[str, Any]:
    """Those in which all of a store's rows have to agree."""
    changeable = marked(Settings, Use.CHANGEABLE)
    return {name: value for name, value in (recorded or {}).items() if name not in changeable}
