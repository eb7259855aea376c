"""When the arms rest, from recorded velocities that can be trusted, or else from the motion."""

import numpy as np

from peract2_zarr.geometry import rotation_angle
from peract2_zarr.geometry.poses import POSITION, QUATERNION
from peract2_zarr.keyframes.quality import motion
from peract2_zarr.model.episode import Episode
from peract2_zarr.schema import Array
from peract2_zarr.settings import KeyframeSettings

# Without joints, a hand's speed stands in for theirs: 0.1 rad/s at this lever is 2 cm/s.
_LEVER_METRES = 0.2
_OF_USUAL_SPEED = 0.1  # What counts as rest where the rate is unknown.
_CLEARLY_MOVING = 2  # Times the speed of rest. Only beyond it is a rest over.
_FEWEST_CONTRADICTIONS = 5
_JOLT_STEPS = 5


def _hand_changes(poses: Array) -> Array:
    travel = np.linalg.norm(np.diff(poses[..., POSITION], axis=0), axis=-1) / _LEVER_METRES
    return np.maximum(
        travel, rotation_angle(poses[1:, :, QUATERNION], poses[:-1, :, QUATERNION])
    ).max(axis=1)


def _derived(changes: Array, fps: float | None, rest_speed: float) -> tuple[Array, float]:
    """(steps,) speeds, and the speed of rest in the same unit."""
    changes = np.append(0, changes)
    if fps is not None:
        return changes / (1 / fps), rest_speed
    moving = changes[changes > 0]
    return changes, _OF_USUAL_SPEED * float(np.quantile(moving, 0.9)) if len(moving) else 0.0


def resting(episode: Episode, rest_speed: float) -> Array:
    """(steps,) whether all arms are at rest, taking any recorded velocities as they are."""
    if episode.joint_velocities is not None:
        return np.abs(episode.joint_velocities).max(axis=(1, 2)) <= rest_speed
    if episode.joint_positions is not None:
        changes = np.abs(np.diff(episode.joint_positions, axis=0)).max(axis=(1, 2))
    else:
        changes = _hand_changes(episode.poses)
    speeds, limit = _derived(changes, episode.fps, rest_speed)
    return speeds <= limit


def _speeds(episode: Episode, rest_speed: float) -> tuple[Array, float]:
    joints = episode.joint_positions
    velocities = episode.joint_velocities
    if joints is not None and np.ptp(joints, axis=0).any():  # Otherwise they are placeholders.
        changes = np.abs(np.diff(joints, axis=0)).max(axis=(1, 2))
    else:
        changes = _hand_changes(episode.poses)
    speeds, limit = _derived(changes, episode.fps, rest_speed)
    if velocities is None or (joints is not None and joints.shape != velocities.shape):
        return speeds, limit
    recorded = np.abs(velocities).max(axis=(1, 2))
    is_placeholder = not np.ptp(recorded)
    if is_placeholder or _contradict(recorded, rest_speed, speeds, limit):
        return speeds, limit
    return recorded, rest_speed


def _contradict(recorded: Array, rest_speed: float, speeds: Array, limit: float) -> bool:
    """Whether the recorded velocities often deny a motion, or often claim one."""
    moving = speeds > _CLEARLY_MOVING * limit
    still = speeds < limit / _CLEARLY_MOVING
    denied = int((moving & (recorded <= rest_speed)).sum())
    claimed = int((still & (recorded > _CLEARLY_MOVING * rest_speed)).sum())
    if denied >= max(_FEWEST_CONTRADICTIONS, moving.sum() / 4):
        return True
    return bool(claimed >= max(_FEWEST_CONTRADICTIONS, still.sum() / 2))


def rest_steps(episode: Episode, limits: KeyframeSettings) -> list[int]:
    """One step for each rest: its first, or its slowest if a hand creeps through it."""
    speeds, limit = _speeds(episode, limits.rest_speed)
    steps = []
    for rest in _rests(episode.poses, speeds, limit, limits):
        if has_moved(episode.poses[rest], episode.poses[rest[0]], limits).any():
            slowest = rest[speeds[rest] <= speeds[rest].min() + limit / 20]
            steps.append(int(slowest[-1]))
        else:
            steps.append(int(rest[0]))
    return steps


def _rests(poses: Array, speeds: Array, limit: float, limits: KeyframeSettings) -> list[Array]:
    """The slow steps, cut wherever a hand has clearly moved between two of them."""
    slow = np.flatnonzero(speeds <= limit)
    if not len(slow):
        return []
    fast_so_far = np.cumsum(speeds > _CLEARLY_MOVING * limit)
    was_fast = np.diff(fast_so_far[slow]) > 0
    went_on = has_moved(poses[slow[1:]], poses[slow[:-1]], limits)
    was_away = np.diff(slow) > _JOLT_STEPS  # It may have come back to the same pose.
    return np.split(slow, np.flatnonzero(was_fast & (went_on | was_away)) + 1)


def has_moved(poses: Array, start: Array, limits: KeyframeSettings) -> Array:
    """(...) whether any hand of (..., hands, 7) is measurably away from `start`."""
    metres, degrees = motion(start, poses)
    return (metres.max(axis=-1) >= limits.min_distance) | (degrees.max(axis=-1) >= limits.min_angle)
