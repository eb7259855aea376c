"""Make an episode's rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from peract2_zarr.geometry.poses import QUATERNION
from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.text import bullets
from peract2_zarr.model.episode import Episode
from peract2_zarr.model.row_spec import RowSpec
from peract2_zarr.model.signals import POSE_ARRAYS, Signal
from peract2_zarr.rows import resize, states
from peract2_zarr.rows.cameras import calibration_rows, frame_rows
from peract2_zarr.rows.checks import check_episode, missing_frames
from peract2_zarr.rows.choose_spec import narrowed
from peract2_zarr.rows.states import Timeline
from peract2_zarr.rows.targets import as_targets
from peract2_zarr.schema import Array
from peract2_zarr.settings import Settings

Block = tuple[str, Array]
"""An array's name and its next rows."""

_FLOAT32 = np.dtype(np.float32)


def build_rows(
    episode: Episode, timeline: Timeline, spec: RowSpec, settings: Settings, task_id: int
) -> Iterator[Block]:
    """Every array but the two ids that the committer gives. Frames come in a reused buffer."""
    seen = timeline.seen
    problems = check_episode(episode, spec, settings, task_id)
    if problems:
        problems += missing_frames(episode, spec, seen)
        several = f"{len(problems)} problems:{bullets(problems).rstrip()}"
        raise DataError(problems[0] if len(problems) == 1 else several)
    yield from _chained_rows(episode, timeline, spec, settings)
    yield "variation", np.full(len(seen), episode.variation, spec.arrays["variation"].dtype)
    yield "frame_id", np.array(seen, np.int32)
    if settings.observe_every is not None:
        yield "repeats", timeline.repeats(settings.observe_every)
    try:
        yield from observed_rows(episode, seen, spec, settings)
    except DataError as error:
        missing = missing_frames(episode, spec, seen)
        if missing:
            raise DataError(missing[0]) from error
        raise


def observed_rows(
    episode: Episode, steps: Sequence[int], spec: RowSpec, settings: Settings
) -> Iterator[Block]:
    """The arrays that depend on nothing but the observed step. A live policy's come from here."""
    at = list(steps)
    for signal in spec.signals:
        if not signal.is_target and signal.time_axis != "history":
            values = _series(episode, signal)[at]
            yield signal.name, _as_stored(values[:, None] if signal.time_axis else values, signal)
    if not spec.cameras:
        return
    sizes: dict[str, resize.Size] = {}
    for kind in spec.kinds:
        yield from frame_rows(episode, steps, spec, settings, kind, sizes)
    for kind in spec.blank:
        zeros = np.zeros((1, *spec.arrays[kind].shape), spec.arrays[kind].dtype)
        yield from ((kind, zeros) for _ in steps)
    if spec.calibrated:
        yield from calibration_rows(episode, steps, spec, settings, sizes)


def _series(episode: Episode, signal: Signal) -> Array:
    values = episode.series(signal)
    assert values is not None  # It has been checked.
    return values


def _as_stored(values: Array, signal: Signal) -> Array:
    if signal.dtype == "float32":
        return narrowed(values, _FLOAT32, signal.source)
    return values


def _pose_rows(
    track: Array, aims: Array | None, is_key: Array | None, spec: RowSpec, settings: Settings
) -> tuple[Array, Array]:
    """`proprioception` and `action` from states (n, hands, 8) on a timeline or along a path.

    `aims` are the same moments as targets, if those differ from the states.
    """
    if settings.continuous_quaternions:
        if spec.reference_quaternion is not None:
            first = states.on_the_side_of(track[:1], np.array(spec.reference_quaternion))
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


def _chained_rows(
    episode: Episode, timeline: Timeline, spec: RowSpec, settings: Settings
) -> Iterator[Block]:
    horizon = settings.horizon
    path = settings.action == "path"
    steps = timeline.steps
    times = states.path_times(steps, horizon) if path else steps

    def sampled(values: Array, are_poses: bool) -> Array:
        if path:
            return states.sample_at(values, times, are_poses)
        return values[steps]

    targets, real = states.target_indices(timeline.is_key, horizon)
    if "action_mask" in spec.arrays:
        yield "action_mask", real
    for signal in filter(lambda signal: signal.is_target, spec.signals):
        track = as_targets(episode, settings, signal)
        if signal.kind == "pose":  # Its history and its targets share their quaternions' signs.
            aims = None if episode.command is None else sampled(track, True)
            is_key = None if path else timeline.is_key
            poses = _pose_rows(sampled(episode.states, True), aims, is_key, spec, settings)
            yield from zip(POSE_ARRAYS, poses, strict=True)
        elif signal.time_axis is None:
            yield signal.name, _as_stored(track[steps[targets[:, 0]]], signal)
        elif path:
            along = _as_stored(sampled(track, False), signal)
            yield signal.name, states.chain_paths(along, 1, horizon)[1]
        else:
            yield signal.name, _as_stored(track[steps], signal)[targets]
