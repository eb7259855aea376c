"""Steps at which something happens, whatever other keyframes there are."""

import numpy as np

from peract2_zarr.episode import Episode
from peract2_zarr.geometry import rotation_angle
from peract2_zarr.schema import Array, is_open

# Without joints, a hand's speed stands in for theirs: 0.1 rad/s at this lever is 2 cm/s.
_LEVER_METRES = 0.2


def gripper_changes(gripper_open: Array, threshold: float) -> list[int]:
    """Steps at which a gripper in (steps, hands) has just opened or closed."""
    states = is_open(gripper_open, threshold)
    return (np.flatnonzero((states[1:] != states[:-1]).any(axis=1)) + 1).tolist()


def resting(episode: Episode, rest_speed: float) -> Array:
    """(steps,) whether all arms are at rest. Velocities that were not recorded are derived."""
    if episode.joint_velocities is not None:
        return np.abs(episode.joint_velocities).max(axis=(1, 2)) <= rest_speed
    if episode.joint_positions is not None:
        change = np.abs(np.diff(episode.joint_positions, axis=0)).max(axis=2)
    else:
        poses = episode.poses
        travel = np.linalg.norm(np.diff(poses[..., :3], axis=0), axis=-1) / _LEVER_METRES
        change = np.maximum(travel, rotation_angle(poses[1:, :, 3:], poses[:-1, :, 3:]))
    return np.concatenate([[True], (change / (1 / episode.fps) <= rest_speed).all(axis=1)])


def published(episode: Episode, rest_speed: float) -> list[tuple[int, str]]:
    """The steps, with a reason, that 3D FlowMatch Actor's rule finds between first and last."""
    last = len(episode) - 1
    changed = np.zeros(last + 1, bool)
    changed[1:] = (episode.gripper_open[1:] != episode.gripper_open[:-1]).any(axis=1)
    # A rest does not count within one step of a gripper change, nor in the last two steps.
    quiet = resting(episode, rest_speed) & ~changed
    quiet[1:] &= ~changed[:-1]
    quiet[:-1] &= ~changed[1:]
    rests: list[int] = []
    for step in np.flatnonzero(quiet[: max(last - 1, 0)]).tolist():
        if not rests or step >= rests[-1] + 5:
            rests.append(step)
    found = [(step, "gripper") for step in np.flatnonzero(changed).tolist()]
    found += [(step, "rest") for step in rests]
    return [(step, reason) for step, reason in found if step not in (0, last - 1)]
