"""A recorded episode, with the rows that a conversion would make of it."""

import dataclasses

import numpy as np

from peract2_zarr.keyframes import Rule, find_keyframes
from peract2_zarr.keyframes.gripper import grips_of, states_at
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.text import unknown
from peract2_zarr.model.episode import Episode
from peract2_zarr.model.signals import POSE_TARGETS
from peract2_zarr.rows.states import target_indices
from peract2_zarr.rows.targets import as_targets, timeline_of
from peract2_zarr.rows.view import EpisodeRows
from peract2_zarr.settings import Settings
from peract2_zarr.sources.protocol import EpisodeRef


class TooShortError(DataError):
    """The episode is sound, but has no row to give."""


def load_with_rows(
    ref: EpisodeRef,
    settings: Settings,
    rule: Rule | None = None,
    all_cameras: bool = False,
    needs_keyframes: bool = False,
) -> EpisodeRows:
    """An episode without poses has a row for every step, unless that `needs_keyframes`."""
    episode = None
    try:
        episode = ref.load(settings)
        if not episode.hands and settings.preset == "default" and not needs_keyframes:
            settings = dataclasses.replace(settings, preset="dense")
        keyframes = find_keyframes(episode, settings, rule, ref.steps)
    except DataError as error:
        if episode is not None and len(episode) < 2:
            raise TooShortError(f"{ref.location}: {error}") from error
        raise DataError(f"{ref.location}: {error}") from error
    recorded = episode.cameras.names
    for camera in settings.cameras or ():
        if camera not in recorded:
            raise UsageError(f"{ref.location}: {unknown('camera', camera, recorded)}")

    steps = np.arange(len(episode))
    timeline = timeline_of(episode, [key.step for key in keyframes], settings)
    commands = None
    if episode.command is not None:
        ahead, _ = target_indices(timeline.is_key, 1)
        commands = as_targets(episode, settings, POSE_TARGETS)[timeline.steps[ahead[:, 0]]]
    grips = states_at(grips_of(episode, settings.keyframes_for(episode.task)), steps)
    return EpisodeRows(
        episode=episode,
        name=ref.name,
        keyframes={keyframe.step: keyframe.reasons for keyframe in keyframes},
        observed=timeline.steps[:-1],
        is_open=grips.is_open,
        grip_progress=grips.progress,
        cameras=_chosen_cameras(episode, settings, all_cameras),
        steps=steps,
        recorded_steps=len(episode),
        cropped=settings.cropped,
        commands=commands,
        settings=settings,
        location=ref.location,
    )


def _chosen_cameras(episode: Episode, settings: Settings, all_cameras: bool) -> tuple[str, ...]:
    if settings.cameras is not None:
        return settings.cameras
    if all_cameras:
        return episode.cameras.names
    usable = episode.cameras.with_frames or episode.cameras.names
    usual = [camera for camera in episode.usual_cameras if camera in usable]
    return tuple(usual) or usable
