"""Take the idle rows out of a selection, and chain what remains."""

import numpy as np

from peract2_zarr.edit.part import Part
from peract2_zarr.geometry.poses import GRIPPER
from peract2_zarr.keyframes.gripper import looks_like_a_width
from peract2_zarr.keyframes.quality import is_idle
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.model.signals import POSE_ARRAYS
from peract2_zarr.rows.states import Timeline, chain, target_indices
from peract2_zarr.rows.stored import idle_rows, stored_grips, stored_limits
from peract2_zarr.schema import GRIPPER_THRESHOLD, Array
from peract2_zarr.store.reading.episodes import same_state
from peract2_zarr.store.reading.provenance import records_of
from peract2_zarr.store.reading.store import Store

_CHAINS = (("proprioception", "action"), ("proprioception_joints", "action_joints"))


def without_idle_rows(store: Store) -> Part:
    """Each row that stays aims at the next one that stays; the episode's last target is kept."""
    if store.metadata.action == "path":
        raise UsageError(
            f"{store.path} holds paths as actions, which cannot be joined without the recording. "
            "Convert it again with `preset='default'`, which makes no idle rows."
        )
    store.check_axes(*POSE_ARRAYS, *_CHAINS[1], "action_mask")
    current = store.read("proprioception")[:, -1]
    targets = store.next_targets()
    _check_gripper_units(store, current)
    is_idle_row = idle_rows(store)
    kept = []
    values = dict[str, list[Array]]()
    keyframes = {}
    for episode in store.episodes:
        rows = episode.rows
        was_key = store.is_keyframe(episode)
        record = store.record(episode.id)
        track = np.concatenate([current[rows], targets[rows[-1:]]])
        progress = stored_grips(store, rows, record).progress
        is_key = was_key.copy()
        if _are_reached(store, targets[rows], chain(track, 1, 1, was_key)[1][:, 0]):
            only_the_last = np.arange(was_key.sum()) == was_key.sum() - 1
            is_key[was_key] = _moving(track[was_key], progress[was_key], only_the_last)
        else:  # The actions are commands, which must stay.
            measured = np.concatenate([track[:-1], track[-2:-1]])
            is_key = _moving(measured, progress, np.append(~is_idle_row[rows], True))
        stays = is_key.copy()
        more = {}
        if record and record.observe_every and is_key[:-1].any():
            steps = np.append(store.read("frame_id", rows), record.last_step or 0)
            ahead = target_indices(is_key, 1)[0][:, 0]
            moves = ~is_idle(track[:-1], track[ahead], progress[ahead] != progress[:-1])
            stays[:-1] |= moves & (steps[:-1] % record.observe_every == 0)
            stays[: is_key.argmax()] = False
            keyframes[episode.id] = steps[is_key].tolist()
            more["repeats"] = Timeline(steps[stays], is_key[stays]).repeats(record.observe_every)
        if stays[:-1].any():
            kept.append(rows[stays[:-1]])
            for name, chained in (_chained(store, rows, was_key, stays, is_key) | more).items():
                if name in store.arrays:
                    values.setdefault(name, []).append(chained)
    if not kept:
        raise UsageError(f"Every chosen row of {store.path} is idle. Leave out `drop_idle=True`.")
    rows = np.concatenate(kept)
    order = np.argsort(rows)
    replaced = {name: np.concatenate(parts)[order] for name, parts in values.items()}
    return Part(store.take(rows[order]), replaced, keyframes=keyframes)


def _check_gripper_units(store: Store, states: Array) -> None:
    """Without a range or a threshold, the grasps of such a gripper would pass for idle rows."""
    limits = [stored_limits(store, record.task, record) for record in records_of(store)]
    has_threshold = any(own.gripper_threshold != GRIPPER_THRESHOLD for own in limits)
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
        return chain(aims[np.append(True, stays[:-1])], 1, old.shape[1])[1]
    return chain(aims[stays], 1, old.shape[1], is_key[stays])[1]


def _chained(
    store: Store, rows: Array, was_key: Array, stays: Array, is_key: Array
) -> dict[str, Array]:
    """The arrays that speak of other keyframes, for those of an episode's rows that stay.

    The three masks run over its rows and its last target.
    """
    values = {}
    keys = is_key[stays]
    for state, action in _CHAINS:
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
                values[name] = new.astype(stored.dtype) if is_chain else stored[stays[:-1]]
            if store.metadata.commanded:
                values[action] = _commands(store, old[1], stays, is_key)
    if store.holds("action_mask"):
        values["action_mask"] = target_indices(keys, store.spec("action_mask").shape[0])[1]
    if store.holds("ignore_collisions"):  # The flag at a keyframe is held by the row before it.
        ahead = np.flatnonzero(stays)[target_indices(keys, 1)[0][:, 0]]
        values["ignore_collisions"] = store.read("ignore_collisions", rows[ahead - 1])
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
