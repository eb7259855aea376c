"""Make an episode's rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from peract2_zarr.config import Settings
from peract2_zarr.geometry.poses import QUATERNION
from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.text import bullets
from peract2_zarr.model.episode import Episode
from peract2_zarr.rows import resize, states
from peract2_zarr.rows.cameras import calibration_rows, frame_rows
from peract2_zarr.rows.checks import check_episode, missing_frames
from peract2_zarr.rows.layout import Layout, narrowed
from peract2_zarr.rows.states import Timeline
from peract2_zarr.rows.targets import as_targets
from peract2_zarr.schema import Array

Block = tuple[str, Array]
"""An array's name and its next rows."""

_FLOAT32 = np.dtype(np.float32)


def build_rows(
    episode: Episode, timeline: Timeline, layout: Layout, settings: Settings, task_id: int
) -> Iterator[Block]:
    """Every array but the two ids that the committer gives. Frames come in a reused buffer."""
    seen = timeline.seen
    problems = check_episode(episode, layout, settings, task_id)
    if problems:
        problems += missing_frames(episode, layout, seen)
        several = f"{len(problems)} problems:{bullets(problems).rstrip()}"
        raise DataError(problems[0] if len(problems) == 1 else several)
    yield from _chained_rows(episode, timeline, layout, settings)
    yield "variation", np.full(len(seen), episode.variation, settings.id_dtype)
    yield "frame_id", np.array(seen, np.int32)
    if settings.observe_every is not None:
        yield "repeats", timeline.repeats(settings.observe_every)
    try:
        yield from observed_rows(episode, seen, layout, settings)
    except DataError as error:
        missing = missing_frames(episode, layout, seen)
        if missing:
            raise DataError(missing[0]) from error
        raise


def observed_rows(
    episode: Episode, steps: Sequence[int], layout: Layout, settings: Settings
) -> Iterator[Block]:
    """The arrays that depend on nothing but the observed step. A live policy's come from here."""
    specs = layout.specs(settings)
    at = list(steps)
    if "proprioception_joints" in specs:
        joints = narrowed(_joint_states(episode)[at, None], _FLOAT32, "joint_positions")
        yield "proprioception_joints", joints
    if settings.fingers and episode.finger_positions is not None:
        yield "finger_positions", narrowed(episode.finger_positions[at], _FLOAT32, "a finger")
    if settings.observed_ignore_collisions and episode.ignore_collisions is not None:
        yield "observed_ignore_collisions", episode.ignore_collisions[at]
    if not layout.cameras:
        return
    sizes: dict[str, resize.Size] = {}
    for kind in layout.kinds:
        yield from frame_rows(episode, steps, layout, settings, kind, specs[kind], sizes)
    for kind in layout.blank:
        zeros = np.zeros((1, *specs[kind].shape), specs[kind].dtype)
        yield from ((kind, zeros) for _ in steps)
    if layout.calibrated:
        yield from calibration_rows(episode, steps, layout, settings, specs, sizes)


def _pose_rows(
    track: Array, aims: Array | None, is_key: Array | None, layout: Layout, settings: Settings
) -> tuple[Array, Array]:
    """`proprioception` and `action` from states (n, hands, 8) on a timeline or along a path.

    `aims` are the same moments as targets, if those differ from the states.
    """
    if settings.continuous_quaternions:
        if layout.first_side is not None:
            first = states.on_the_side_of(track[:1], np.array(layout.first_side))
            track = np.concatenate([first, track[1:]])
        track = states.make_continuous(track, is_key)
        if aims is not None:
            aims = states.on_the_side_of(aims, track[..., QUATERNION])
    history, actions = _chain(track, settings, is_key)
    if aims is not None:
        _, actions = _chain(aims, settings, is_key)
    return history, actions


def _chain(track: Array, settings: Settings, is_key: Array | None) -> tuple[Array, Array]:
    track = narrowed(track, _FLOAT32, "the gripper's state")
    if settings.action == "path":
        return states.chain_paths(track, settings.history, settings.horizon)
    return states.chain(track, settings.history, settings.horizon, is_key)


def _joint_states(episode: Episode) -> Array:
    assert episode.joint_positions is not None
    return np.concatenate([episode.joint_positions, episode.gripper_open[..., None]], axis=-1)


def _chained_rows(
    episode: Episode, timeline: Timeline, layout: Layout, settings: Settings
) -> Iterator[Block]:
    horizon = settings.horizon
    path = settings.action == "path"
    steps = timeline.steps
    times = states.path_times(steps, horizon) if path else steps

    def sampled(values: Array, are_poses: bool) -> Array:
        if path:
            return states.sample_at(values, times, are_poses)
        return values[steps]

    aims = None
    if episode.command is not None:
        aims = sampled(as_targets(episode, settings, "poses"), True)
    is_key = None if path else timeline.is_key
    poses = _pose_rows(sampled(episode.states, True), aims, is_key, layout, settings)
    yield from zip(("proprioception", "action"), poses, strict=True)
    targets, real = states.target_indices(timeline.is_key, horizon)
    if settings.action == "rows":
        yield "action_mask", real
    if settings.joints and episode.joint_positions is not None:
        track = sampled(as_targets(episode, settings, "joint_positions"), False)
        track = narrowed(track, _FLOAT32, "joint_positions")
        if path:
            _, actions = states.chain_paths(track, 1, horizon)
        else:
            actions = track[targets]
        yield "action_joints", actions
    if settings.ignore_collisions and episode.ignore_collisions is not None:
        yield "ignore_collisions", episode.ignore_collisions[steps[targets[:, 0]]]
