"""The grippers of a store's rows, and which rows are idle."""

import numpy as np

from peract2_zarr.geometry.poses import GRIPPER
from peract2_zarr.keyframes.gripper import GripStates, differ, find_grip, states_at
from peract2_zarr.keyframes.quality import is_idle
from peract2_zarr.model.signals import POSE_ARRAYS
from peract2_zarr.rows.states import target_indices
from peract2_zarr.schema import Array
from peract2_zarr.settings import KeyframeSettings
from peract2_zarr.store.format.metadata import EpisodeRecord
from peract2_zarr.store.reading.store import Store


def stored_limits(store: Store, task: str, record: EpisodeRecord | None = None) -> KeyframeSettings:
    """Those that say what a gripper's move is, as the store was converted."""
    return KeyframeSettings(**store.metadata.gripper_limits(task, record))


def stored_grips(store: Store, rows: Array, record: EpisodeRecord | None) -> GripStates:
    """At each of an episode's rows, and at its last target."""
    if not store.hands:
        return states_at([], rows)
    if record and record.grips and record.last_step is not None and store.holds("frame_id"):
        return states_at(record.grips, np.append(store.read("frame_id", rows), record.last_step))
    last_target = store.take(rows[-1:]).next_targets()
    values = np.concatenate([store.read("proprioception", rows)[:, -1], last_target])[..., -1]
    limits = stored_limits(store, store.task_name(rows[0]), record)
    every_step = bool(record and record.steps == len(values))
    grips = [find_grip(hand, limits, every_step) for hand in values.astype(np.float64).T]
    return states_at(grips, np.arange(len(values)))


def idle_rows(store: Store) -> Array:
    """(rows,) whether no hand moves and no gripper does."""
    store.check_axes(*POSE_ARRAYS)
    now = store.read("proprioception")[:, -1]
    targets = store.next_targets()
    limits = stored_limits(store, "")
    grips_move = differ(now[..., GRIPPER], targets[..., GRIPPER], limits)
    if store.has_episodes:
        for episode in store.episodes:
            rows = episode.rows
            record = store.record(episode.id)
            if record is not None and record.rows != len(rows):
                continue  # A part of it does not show its moves.
            ahead, _ = target_indices(store.is_keyframe(episode), 1)
            progress = stored_grips(store, rows, record).progress
            grips_move[rows] = progress[ahead[:, 0]] != progress[:-1]
            if record is None:  # Its actions may be commands, which no later row shows.
                grips_move[rows] |= _is_command(now[rows], targets[rows], limits)
    return is_idle(now, targets, grips_move)


def _is_command(now: Array, targets: Array, limits: KeyframeSettings) -> Array:
    unreached = np.append(targets[:-1, :, -1] != now[1:, :, -1], [[False] * now.shape[1]], axis=0)
    return unreached & differ(now[..., GRIPPER], targets[..., GRIPPER], limits)
