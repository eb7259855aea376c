"""Make an episode's rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from peract2_zarr.config import Settings
from peract2_zarr.episode import Episode
from peract2_zarr.errors import DataError
from peract2_zarr.rows import resize, states
from peract2_zarr.rows.cameras import calibration_rows, frame_rows
from peract2_zarr.rows.checks import check_episode, missing_frames
from peract2_zarr.rows.layout import Layout
from peract2_zarr.rows.narrow import narrowed
from peract2_zarr.schema import Array, ArraySpec
from peract2_zarr.text import bullets

Block = tuple[str, Array]
"""An array's name and its next rows."""


def build_rows(
    episode: Episode, steps: Sequence[int], layout: Layout, settings: Settings, task_id: int
) -> Iterator[Block]:
    """Every array but the two ids that the committer gives. Frames come in a reused buffer."""
    seen, specs = steps[:-1], layout.specs(settings)
    if problems := check_episode(episode, layout, settings, task_id):
        problems += missing_frames(episode, layout, seen)
        several = f"{len(problems)} problems:{bullets(problems).rstrip()}"
        raise DataError(problems[0] if len(problems) == 1 else several)
    yield from _state_rows(episode, np.array(steps), settings, specs)
    yield "variation", np.full(len(seen), episode.variation, specs["variation"].dtype)
    yield "frame_id", np.array(seen, np.int32)
    if not layout.cameras:
        return
    sizes: dict[str, resize.Size] = {}
    try:
        for kind in layout.kinds:
            yield from frame_rows(episode, seen, layout, settings, kind, specs[kind], sizes)
    except DataError as error:
        if missing := missing_frames(episode, layout, seen):
            raise DataError(missing[0]) from error
        raise
    for kind in layout.blank:
        zeros = np.zeros((1, *specs[kind].shape), specs[kind].dtype)
        yield from ((kind, zeros) for _ in seen)
    yield from calibration_rows(episode, seen, layout, settings, specs, sizes)


def _state_rows(
    episode: Episode, steps: Array, settings: Settings, specs: dict[str, ArraySpec]
) -> Iterator[Block]:
    horizon, path = settings.horizon, settings.action == "path"
    times = states.path_times(steps, horizon) if path else steps
    track = states.sample_at(episode.states, times, True) if path else episode.states[steps]
    if settings.continuous_quaternions:
        track = states.make_continuous(track)
    track = narrowed(track, specs["action"].dtype, "the gripper's state")
    yield from zip(
        ("proprioception", "action"),
        states.chain(track, settings.history, horizon, path),
        strict=True,
    )
    if settings.action == "rows":
        yield "action_mask", states.target_indices(len(steps) - 1, horizon)[1]
    if settings.joints and episode.joint_positions is not None:
        joints = np.concatenate([episode.joint_positions, episode.gripper_open[..., None]], axis=-1)
        track = states.sample_at(joints, times, False) if path else joints[steps]
        track = narrowed(track, specs["action_joints"].dtype, "joint_positions")
        names = ("proprioception_joints", "action_joints")
        yield from zip(names, states.chain(track, 1, horizon, path), strict=True)
    if settings.ignore_collisions and episode.ignore_collisions is not None:
        yield "ignore_collisions", episode.ignore_collisions[steps[1:]]
