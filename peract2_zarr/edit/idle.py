"""Take waits out of a selection, and chain the rows that remain."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from peract2_zarr.edit.part import Part
from peract2_zarr.geometry.poses import GRIPPER
from peract2_zarr.keyframes.gripper import looks_like_a_width
from peract2_zarr.keyframes.quality import is_idle
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import one_line
from peract2_zarr.model.row_spec import are_steps
from peract2_zarr.model.signals import JOINT_ARRAYS, POSE_ARRAYS
from peract2_zarr.rows.states import Timeline, chain, target_indices
from peract2_zarr.rows.stored_grips import idle_rows, stored_grips, stored_limits
from peract2_zarr.rows.waits import habits_of, moves_beside_arms, stored_motions, waiting_rows
from peract2_zarr.schema import GRIPPER_THRESHOLD, Array
from peract2_zarr.store.reading.episodes import StoredEpisode, same_state
from peract2_zarr.store.reading.provenance import records_of
from peract2_zarr.store.reading.store import Store

Kept = tuple[Array, Array]
"""Flags for an episode's rows and its last target: which stay, and which of those are keyframes.

The last that stays is only a target.
"""


def without_idle_rows(store: Store) -> Part:
    """Each row that stays aims at the next one that stays; the episode's last target is kept."""
    _check_can_be_chained(store)
    if not store.hands:
        waits = waiting_rows(store)
        return _part_of(store, lambda own: (np.append(~waits[own.rows], True),) * 2)
    current = store.read("proprioception")[:, -1]
    targets = store.next_targets()
    _check_gripper_units(store, current)
    is_idle_row = idle_rows(store)
    moves_otherwise = moves_beside_arms(store)

    def kept(episode: StoredEpisode) -> Kept:
        rows = episode.rows
        was_key = store.is_keyframe(episode)
        record = store.record(episode.id)
        track = np.concatenate([current[rows], targets[rows[-1:]]])
        progress = stored_grips(store, rows, record).progress
        stay = np.append(moves_otherwise[rows], True)
        is_key = was_key.copy()
        if _are_reached(store, targets[rows], chain(track, 1, 1, was_key)[1][:, 0]):
            is_key[was_key] = _moving(track[was_key], progress[was_key], stay[was_key])
        else:  # The actions are commands, which must stay.
            measured = np.concatenate([track[:-1], track[-2:-1]])
            is_key = _moving(measured, progress, stay | np.append(~is_idle_row[rows], True))
        stays = is_key.copy()
        if record and record.observe_every and is_key[:-1].any():
            ahead = target_indices(is_key, 1)[0][:, 0]
            moves = ~is_idle(track[:-1], track[ahead], progress[ahead] != progress[:-1])
            stays[:-1] |= moves & (store.read("frame_id", rows) % record.observe_every == 0)
            stays[: is_key.argmax()] = False
        return stays, is_key

    return _part_of(store, kept)


def trimmed(store: Store, listed: Mapping[int, tuple[int, int]], trims_idle: bool) -> Part:
    """`listed` has a first and a last step by episode id. Of the others, the waits may be cut."""
    _check_can_be_chained(store)
    spans = {}
    if trims_idle:
        habits = habits_of(store)
        for episode, motion in zip(store.episodes, stored_motions(store), strict=True):
            spans[episode.id] = habits.moving_span(motion)

    def kept(episode: StoredEpisode) -> Kept:
        count = len(episode.rows)
        span = spans.get(episode.id, (0, count))
        if episode.id in listed:
            span = _rows_between(store, episode, *listed[episode.id])
        elif span is not None and not store.hands:  # Its last step is a row too.
            span = span[0], span[1] + 1
        stays = np.zeros(count + 1, bool)
        is_key = store.is_keyframe(episode)
        if span is not None:
            first, last = span[0], min(span[1], count)
            if store.hands and last == count - 1 and episode.id not in listed:
                last = count  # It may still move between its last row and its last target.
            stays[first : last + 1] = True
            is_key[[first, last]] = True
        return stays, is_key & stays

    return _part_of(store, kept)


def _rows_between(store: Store, episode: StoredEpisode, first: int, last: int) -> tuple[int, int]:
    """The position of the first row to keep, and that after the last."""
    steps = store.read("frame_id", episode.rows) if store.holds("frame_id") else None
    if steps is None or steps.min() < 0:
        raise UsageError(f"{store.path} does not know its rows' steps. Leave out `trim_file=`.")
    record = store.record(episode.id)
    end = record.steps - 1 if record and record.steps else steps[-1]
    inside = np.flatnonzero((first <= steps) & (steps <= last))
    if last > end or not len(inside):
        raise UsageError(
            f"{one_line(episode.path)} is to be cut to the steps {first} to {last}, but has rows "
            f"from step {steps[0]} to {steps[-1]}, and ends at step {end}. Correct its line."
        )
    return int(inside[0]), int(inside[-1]) + 1


def _check_can_be_chained(store: Store) -> None:
    if store.metadata.action == "path":
        raise UsageError(
            f"{store.path} holds paths as actions, which cannot be joined without the recording. "
            "Convert it again with `preset='default'`, which makes no idle rows."
        )
    store.check_axes(*POSE_ARRAYS, *JOINT_ARRAYS, "action_mask")


def _part_of(store: Store, choose: Callable[[StoredEpisode], tuple[Array, ...]]) -> Part:
    kept = []
    values = dict[str, list[Array]]()
    records: dict[int, dict[str, Any]] = {}
    for episode in store.episodes:
        stays, is_key = choose(episode)
        places = np.flatnonzero(stays)
        if len(places) < 2:
            continue
        rows = episode.rows
        kept.append(rows[places[:-1]])
        chained = {}
        if store.hands:
            chained = _chained(store, rows, store.is_keyframe(episode), stays, is_key)
        record = store.record(episode.id)
        if record and record.last_step is not None and store.holds("frame_id"):
            steps = np.append(store.read("frame_id", rows), record.last_step)
            records[episode.id] = {"last_step": int(steps[places[-1 if store.hands else -2]])}
            if record.observe_every:
                records[episode.id]["keyframes"] = steps[is_key].tolist()
                timeline = Timeline(steps[stays], is_key[stays])
                chained["repeats"] = timeline.repeats(record.observe_every)
        for name in filter(store.__contains__, chained):
            values.setdefault(name, []).append(chained[name])
    if not kept:
        raise UsageError(
            f"Every chosen row of {store.path} is idle. Leave out `drop_idle=True` and "
            "`trim_idle=True`."
        )
    rows = np.concatenate(kept)
    order = np.argsort(rows)
    replaced = {name: np.concatenate(parts)[order] for name, parts in values.items()}
    return Part(store.take(rows[order]), replaced, records=records)


def _check_gripper_units(store: Store, states: Array) -> None:
    """Without a range or a threshold, the grasps of such a gripper would pass for idle rows."""
    limits = [stored_limits(store, record.task, record) for record in records_of(store)]
    has_threshold = any(limit.gripper_threshold != GRIPPER_THRESHOLD for limit in limits)
    has_moves = any(record.grips for record in records_of(store))
    if not (has_threshold or has_moves) and any(map(looks_like_a_width, states[..., GRIPPER].T)):
        raise UsageError(
            f"A gripper of {store.path} moves, but only near 0, like a width in metres. Convert "
            "it again with its `gripper_range=`, or leave out `drop_idle=True`."
        )


def _are_reached(store: Store, targets: Array, reached: Array) -> bool:
    """Whether the targets are the later rows' poses, whatever was commanded of the gripper."""
    commanded = store.metadata.commanded
    if commanded:
        return commanded == ["gripper_open"]
    return bool(same_state(targets, reached).all())


def _commands(store: Store, old: Array, stays: Array, is_key: Array) -> Array:
    """The actions of the rows that stay, in a store that says what its commands are."""
    aims = np.concatenate([old[:1, 0], old[:, 0]])  # The row before a keyframe holds its target.
    if store.metadata.commanded != ["gripper_open"]:  # Each row keeps its own command.
        return chain(aims[[0, *(np.flatnonzero(stays)[:-1] + 1)]], 1, old.shape[1])[1]
    return chain(aims[stays], 1, old.shape[1], is_key[stays])[1]


def _chained(
    store: Store, rows: Array, was_key: Array, stays: Array, is_key: Array
) -> dict[str, Array]:
    """The arrays that speak of other keyframes, for those of an episode's rows that stay.

    The three masks run over its rows and its last target.
    """
    values = {}
    keys = is_key[stays]
    for state, action in (POSE_ARRAYS, JOINT_ARRAYS):
        if store.holds(state) and store.holds(action):
            old = store.read(state, rows), store.read(action, rows)
            track = np.concatenate([old[0][:, -1], old[1][-1:, 0]])
            lengths = old[0].shape[1], old[1].shape[1]
            before = chain(track, *lengths, was_key)
            after = chain(track[stays], *lengths, keys)
            # Other code may hold the steps before as history, or commands as actions.
            for name, stored, expected, new in zip(
                (state, action), old, before, after, strict=True
            ):
                is_chain = same_state(stored, expected).all()
                values[name] = (
                    new.astype(stored.dtype) if is_chain else stored[np.flatnonzero(stays)[:-1]]
                )
            if store.metadata.commanded:
                values[action] = _commands(store, old[1], stays, is_key)
    if store.holds("action_mask"):
        values["action_mask"] = target_indices(keys, store.spec("action_mask").shape[0])[1]
    ahead = np.flatnonzero(stays)[target_indices(keys, 1)[0][:, 0]]
    for signal in store.row_spec().signals:  # A target's value is held by the row before it.
        is_its_own = signal.moment == "commanded" and are_steps(store.metadata.spacing)
        if signal.is_target and signal.kind == "values" and not is_its_own:
            values[signal.name] = store.read(signal.name, rows[ahead - 1])
    return values


def _moving(states: Array, progress: Array, stay: Array) -> Array:
    """Going backwards, the keyframes that differ from the next one kept, so slow motion adds up.

    Those that `stay` flags are kept whatever they do. The last has to be among them.
    """
    keep = stay.copy()
    ahead = len(states) - 1
    for at in reversed(range(ahead)):
        if keep[at] or not is_idle(states[at], states[ahead], progress[at] != progress[ahead]):
            keep[at] = True
            ahead = at
    return keep
