"""What a row aims at: the state that was reached, or what was commanded to get there."""

from collections.abc import Sequence

import numpy as np

from peract2_zarr.keyframes.detect import rule_names
from peract2_zarr.model.episode import Episode
from peract2_zarr.model.signals import Signal
from peract2_zarr.rows.states import Timeline
from peract2_zarr.schema import Array
from peract2_zarr.settings import Settings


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


def as_targets(episode: Episode, settings: Settings, signal: Signal) -> Array:
    """(steps, ...) what a target at each step holds of the signal."""
    measured = episode.series(signal)
    assert measured is not None
    if signal.moment != "commanded":
        return measured
    lead = _leading_to if _is_dense(episode, settings) else np.asarray
    if signal.kind == "values":
        return lead(measured)
    if episode.command is None:
        return measured
    gripper = lead(episode.command.gripper_open)[: len(episode)]
    values = measured[..., :-1]
    if signal.source in commanded_parts(episode, settings):
        values = lead(getattr(episode.command, signal.source))[: len(episode)]
    return np.concatenate([values, gripper[..., None]], axis=-1)


def _leading_to(commands: Array) -> Array:
    """At each step the command of the step before, up to one past the last step."""
    return np.concatenate([commands[:1], commands])


def timeline_of(episode: Episode, keyframes: Sequence[int], settings: Settings) -> Timeline:
    """Without poses no row needs a later state, so the last step gives one too."""
    if not episode.hands:
        return Timeline.of(
            [*keyframes, min(keyframes[-1] + settings.keyframes.stride, len(episode))]
        )
    return Timeline.of(keyframes, settings.observe_every)
