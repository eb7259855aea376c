"""The track of a recorded episode."""

import dataclasses
from collections.abc import Callable

import numpy as np

from peract2_zarr.config import Settings
from peract2_zarr.episode import Episode
from peract2_zarr.keyframes import Rule, find_keyframes
from peract2_zarr.keyframes.gripper import grips_of, states_at
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.text import unknown
from peract2_zarr.rows.intrinsics import fitted_intrinsics
from peract2_zarr.rows.layout import filmed_cameras, nominal_size, usual_cameras
from peract2_zarr.rows.states import Timeline, target_indices
from peract2_zarr.rows.targets import as_targets
from peract2_zarr.schema import Array
from peract2_zarr.sources.protocol import EpisodeRef
from peract2_zarr.tracks.track import NO_CALIBRATION, Shot, TooShortError, Track


def source_track(
    ref: EpisodeRef, settings: Settings, rule: Rule | None = None, all_cameras: bool = False
) -> Track:
    episode = None
    try:
        episode = ref.load(settings)
        keyframes = find_keyframes(episode, settings, rule, ref.steps)
    except DataError as error:
        kind = TooShortError if episode is not None and len(episode) < 2 else DataError
        raise kind(f"{ref.location}: {error}") from error
    recorded = episode.cameras.names
    for camera in settings.cameras or ():
        if camera not in recorded:
            raise UsageError(f"{ref.location}: {unknown('camera', camera, recorded)}")
    cameras = settings.cameras
    if cameras is None:
        usual = [c for c in usual_cameras(episode) if c in (filmed_cameras(episode) or recorded)]
        cameras = recorded if all_cameras else tuple(usual) or filmed_cameras(episode) or recorded
    shown = [c for c in cameras if c in filmed_cameras(episode)] if all_cameras else cameras

    def shots(step: int) -> list[Shot]:
        try:
            return [_source_shot(episode, name, step, settings, all_cameras) for name in shown]
        except DataError as error:
            raise DataError(f"{ref.location}: {error}") from error

    def camera_poses(steps: Array, wanted: Callable[[str], bool]) -> dict[str, Array]:
        return {
            camera: np.array([episode.cameras.calibration(camera, step)[0] for step in steps])
            for camera in filter(wanted, cameras)
            if episode.cameras.is_calibrated(camera)
        }

    def stops() -> list[int]:
        rules = dataclasses.replace(settings.keyframes_for(episode.task), rules=None)
        own = Settings(preset="waypoints", keyframes=rules)
        return [keyframe.step for keyframe in find_keyframes(episode, own)]

    steps = np.arange(len(episode))
    timeline = Timeline.of([key.step for key in keyframes], settings.observe_every)
    commands = None
    if episode.command is not None:
        ahead = timeline.steps[target_indices(timeline.is_key, 1)[0][:, 0]]
        commands = as_targets(episode, settings, "poses")[ahead]
    return Track(
        camera_poses=camera_poses,
        warnings=lambda: episode.cameras.findings.warnings,
        identity=episode.identity,
        length=len(episode),
        stops=stops,
        cropped=settings.cropped,
        fingers=episode.finger_positions,
        name=ref.name,
        task=episode.task,
        variation=episode.variation,
        instructions=episode.instructions,
        states=episode.states,
        steps=steps,
        keyframes={keyframe.step: keyframe.reasons for keyframe in keyframes},
        shots=shots,
        fps=episode.fps,
        grips=states_at(grips_of(episode, settings.keyframes_for(episode.task)), steps),
        joints=episode.joint_positions,
        observed=timeline.steps[:-1],
        commands=commands,
    )


def _source_shot(
    episode: Episode, camera: str, step: int, settings: Settings, for_audit: bool
) -> Shot:
    cameras, frames, absence = episode.cameras, {}, ""
    for kind in ("depth", "rgb"):
        if not cameras.has_frames(camera, kind):
            absence = "no frames were recorded"
        elif step == len(episode) - 1 and episode.is_last_step_only_a_target:
            absence = "it is only a target"
        elif missing := cameras.describe_missing(camera, kind, [step]):
            absence = missing
        else:
            frames[kind] = cameras.frame(camera, kind, step)
    sizes = {frame.shape[:2] for frame in frames.values()}
    if len(sizes) > 1:
        raise DataError(f"{camera}'s rgb and depth differ in size at step {step}. Unpack it again.")
    is_calibrated = cameras.is_calibrated(camera)
    pose, intrinsics = cameras.calibration(camera, step) if is_calibrated else NO_CALIBRATION
    size = sizes.pop() if sizes else nominal_size(intrinsics)
    try:
        if frames and is_calibrated:
            intrinsics = fitted_intrinsics(intrinsics, size, camera, settings)
    except DataError:
        if not for_audit:  # Which reports it as a fault of its own kind.
            raise
    return Shot(camera, pose, intrinsics, size, frames.get("rgb"), frames.get("depth"), absence)
