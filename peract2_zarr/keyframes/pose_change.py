"""The large-pose-change rule: motion accumulates from a keyframe until it is too much."""

import math

import numpy as np

from peract2_zarr.geometry import rotation_angle
from peract2_zarr.geometry.poses import POSITION, QUATERNION
from peract2_zarr.geometry.rotations import rotation_vector
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.schema import Array
from peract2_zarr.settings import KeyframeSettings

# A step shorter than this has no direction worth the name.
_JITTER_METRES = 0.001
_WINDOW = 256


def retained(seconds: float, half_life: float | None) -> float:
    """The share of accumulated motion that is left after `seconds`."""
    if half_life is None:
        return 1.0
    return 0.5 ** (seconds / half_life)


def accumulate(motions: Array, half_life: float | None, seconds: float) -> Array:
    """Running sums of (steps, ..., 3), in which the total so far decays before each addition."""
    totals = np.array(motions, float)
    keep = retained(seconds, half_life)
    for step in range(1, len(totals)):
        totals[step] += keep * totals[step - 1]
    return totals


def angle_between(a: Array, b: Array) -> Array:
    """The angle in degrees between directions (..., 3); 0 if one has no length."""
    sine = np.linalg.norm(np.cross(a, b), axis=-1)
    return np.degrees(np.arctan2(sine, (a * b).sum(axis=-1) + 0.0))


def next_pose_change(
    poses: Array, settings: KeyframeSettings, fps: float | None
) -> tuple[int, str] | None:
    """The first step of (steps, hands, 7) at which the rule fires, counted from step 0."""
    if fps is None and settings.half_life is not None:
        raise UsageError("`half_life` is in seconds, but the rate is unknown. Give it with `fps=`.")
    window = _WINDOW
    seconds = 1 / (fps or 1)
    while True:
        found = _first(poses[:window], settings, seconds)
        if found is not None or window >= len(poses):
            return found
        window *= 4


def _first(poses: Array, settings: KeyframeSettings, seconds: float) -> tuple[int, str] | None:
    positions = poses[..., POSITION]
    quats = poses[..., QUATERNION]
    if settings.half_life is None:
        displacement = positions[1:] - positions[0]
        turned = rotation_angle(quats[1:], quats[0])
    else:
        displacement = accumulate(np.diff(positions, axis=0), settings.half_life, seconds)
        turns = accumulate(rotation_vector(quats[:-1], quats[1:]), settings.half_life, seconds)
        turned = np.linalg.norm(turns, axis=-1)
    distance = np.linalg.norm(displacement, axis=-1)
    fired = {
        "pose_change": (distance > settings.max_distance)
        | (turned > math.radians(settings.max_angle))
    }
    if settings.turn_angle is not None:
        # The corner is the step from which the hand leaves in the new direction.
        onward = np.diff(positions[1:], axis=0)
        fired["corner"] = (
            (angle_between(displacement[:-1], onward) > settings.turn_angle)
            & (distance[:-1] >= max(settings.min_distance, _JITTER_METRES))
            & (np.linalg.norm(onward, axis=-1) >= _JITTER_METRES)
        )
    firsts = [(int(at.any(axis=1).argmax()) + 1, why) for why, at in fired.items() if at.any()]
    return min(firsts, default=None)
