"""Take the idle rows out of a selection, and chain what remains."""

import numpy as np

from peract2_zarr.edit.part import Part
from peract2_zarr.keyframes.quality import is_idle
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.rows.states import Timeline, chain, target_indices
from peract2_zarr.schema import POSE_ARRAYS, Array
from peract2_zarr.store.reading.episodes import same_state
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
    current, targets = store.read("proprioception")[:, -1], store.next_keyframes()
    thresholds = store.gripper_thresholds()
    kept, values, keyframes = [], dict[str, list[Array]](), {}
    for episode in store.episodes:
        rows, was_key, record = episode.rows, store.is_keyframe(episode), store.record(episode.id)
        states, threshold = current[rows], thresholds[rows[0]]
        is_key = was_key.copy()
        is_key[:-1][was_key[:-1]] = _moving(states[was_key[:-1]], targets[rows[-1]], threshold)
        track = np.concatenate([states, targets[rows[-1:]]])
        if not same_state(targets[rows], chain(track, 1, 1, was_key)[1][:, 0]).all():
            # The actions are commands, which must stay.
            still = is_idle(states, np.concatenate([states[1:], states[-1:]]), threshold)
            is_key[:-1] = ~(still & is_idle(states, targets[rows], threshold))
        stays, more = is_key.copy(), {}
        if record and record.observe_every and is_key[:-1].any():
            steps = np.append(store.read("frame_id", rows), record.last_step or 0)
            moves = ~is_idle(states, track[target_indices(is_key, 1)[0][:, 0]], threshold)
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
    order = np.argsort(rows := np.concatenate(kept))
    replaced = {name: np.concatenate(parts)[order] for name, parts in values.items()}
    return Part(store.take(rows[order]), replaced, keyframes)


def _chained(
    store: Store, rows: Array, was_key: Array, stays: Array, is_key: Array
) -> dict[str, Array]:
    """The arrays that speak of other keyframes, for those of an episode's rows that stay.

    The three masks run over its rows and its last target.
    """
    values, keys = {}, is_key[stays]
    for state, action in _CHAINS:
        if store.holds(state) and store.holds(action):
            old = store.read(state, rows), store.read(action, rows)
            track = np.concatenate([old[0][:, -1], old[1][-1:, 0]])
            lengths = old[0].shape[1], old[1].shape[1]
            before, after = chain(track, *lengths, was_key), chain(track[stays], *lengths, keys)
            # Other code may hold the steps before as history, or commands as actions.
            for name, stored, expected, new in zip(
                (state, action), old, before, after, strict=True
            ):
                is_chain = same_state(stored, expected).all()
                values[name] = new.astype(stored.dtype) if is_chain else stored[stays[:-1]]
    if store.holds("action_mask"):
        values["action_mask"] = target_indices(keys, store.spec("action_mask").shape[0])[1]
    if store.holds("ignore_collisions"):  # The flag at a keyframe is held by the row before it.
        ahead = np.flatnonzero(stays)[target_indices(keys, 1)[0][:, 0]]
        values["ignore_collisions"] = store.read("ignore_collisions", rows[ahead - 1])
    return values


def _moving(states: Array, target: Array, threshold: float) -> Array:
    """Going backwards, the keyframes that differ from the next one kept, so slow motion adds up."""
    keep = np.zeros(len(states), bool)
    for at in reversed(range(len(states))):
        if not is_idle(states[at], target, threshold):
            keep[at], target = True, states[at]
    return keep
