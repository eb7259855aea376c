"""What a row aims at: the state that was reached, or what was commanded to get there."""

import numpy as np

from peract2_zarr.config import Settings
from peract2_zarr.keyframes.detect import rule_names
from peract2_zarr.model.episode import Episode
from peract2_zarr.schema import Array


def _is_dense(episode: Episode, settings: Settings) -> bool:
    """Whether each row aims at the very next one, as those of ACT and LeRobot do."""
    has_plain_rows = settings.action != "path" and settings.observe_every is None
    return has_plain_rows and rule_names(episode.task, settings, None) == ("stride",)


def commanded_parts(episode: Episode, settings: Settings) -> tuple[str, ...]:
    """A keyframe keeps the pose that was reached, since a command may lead it by centimetres."""
    command = episode.command
    if command is None:
        return ()
    parts = ["gripper_open"]
    if _is_dense(episode, settings) and command.poses is not None:
        parts.append("poses")
    if _is_dense(episode, settings) and settings.joints and command.joint_positions is not None:
        parts.append("joint_positions")
    return tuple(parts)


def as_targets(episode: Episode, settings: Settings, name: str) -> Array:
    """(steps, hands, n + 1): `poses` or `joint_positions`, and the gripper, of a target there."""
    values = getattr(episode, name)
    gripper = episode.gripper_open
    if episode.command is not None:
        gripper = episode.command.gripper_open
        if _is_dense(episode, settings):
            gripper = _leading_to(gripper)
        if name in commanded_parts(episode, settings):
            values = _leading_to(getattr(episode.command, name))
    return np.concatenate([values, gripper[..., None]], axis=-1)


def _leading_to(commands: Array) -> Array:
    """At each step the command of the step before. Nothing aims at the first step."""
    return np.concatenate([commands[:1], commands[:-1]])
