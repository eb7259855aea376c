"""Take the idle rows out of a selection, and chain what remains."""

import numpy as np

from peract2_zarr.edit.part import Part
from peract2_zarr.errors import UsageError
from peract2_zarr.keyframes.quality import is_idle
from peract2_zarr.rows.states import chain, target_indices
from peract2_zarr.schema import POSE_ARRAYS, Array
from peract2_zarr.store.reading.episodes import same_state
from peract2_zarr.store.reading.store import Store

_CHAINS = (("proprioception", "action"), ("proprioception_joints", "action_joints"))


def without_idle_rows(store: Store) -> Part:
    """Each row that stays aims at the next one that stays; the episode's last target is kept."""
    if store.metadata.action == "path":
        raise UsageError(
            f"{store.path} holds paths as actions, which cannot be joined without the recording. "
            "Convert it again with --preset default, which makes no idle rows."
        )
    store.check_axes(*POSE_ARRAYS, *_CHAINS[1], "action_mask")
    current, targets = store.read("proprioception")[:, -1], store.next_keyframes()
    thresholds = store.gripper_thresholds()
    kept, values = [], dict[str, list[Array]]()
    for episode in store.episodes:
        rows = episode.rows
        states, threshold = current[rows], thresholds[rows[0]]
        moving = np.flatnonzero(_moving(states, targets[rows[-1]], threshold))
        if not same_state(targets[rows[:-1]], states[1:]).all():  # Commands, which must stay.
            still = is_idle(states, np.concatenate([states[1:], states[-1:]]), threshold)
            moving = np.flatnonzero(~(still & is_idle(states, targets[rows], threshold)))
        if len(moving):
            kept.append(rows[moving])
            for name, chained in _chained(store, rows, moving).items():
                values.setdefault(name, []).append(chained)
    if not kept:
        raise UsageError(f"Every chosen row of {store.path} is idle. Leave out --drop-idle.")
    order = np.argsort(rows := np.concatenate(kept))
    return Part(store.take(rows[order]), {n: np.concatenate(v)[order] for n, v in values.items()})


def _chained(store: Store, rows: Array, kept: Array) -> dict[str, Array]:
    """The arrays that speak of other keyframes, for `rows[kept]` of one episode."""
    values = {}
    for state, action in _CHAINS:
        if store.holds(state) and store.holds(action):
            old = store.read(state, rows), store.read(action, rows)
            track = np.concatenate([old[0][:, -1], old[1][-1:, 0]])
            lengths = old[0].shape[1], old[1].shape[1]
            before, after = chain(track, *lengths), chain(track[[*kept, -1]], *lengths)
            # Other code may hold the steps before as history, or commands as actions.
            for name, stored, expected, new in zip(
                (state, action), old, before, after, strict=True
            ):
                is_chain = same_state(stored, expected).all()
                values[name] = new.astype(stored.dtype) if is_chain else stored[kept]
    if store.holds("action_mask"):
        values["action_mask"] = target_indices(len(kept), store.spec("action_mask").shape[0])[1]
    if store.holds("ignore_collisions"):  # The flag at a keyframe is held by the row before it.
        values["ignore_collisions"] = store.read("ignore_collisions", rows[[*kept[1:] - 1, -1]])
    return {name: chained for name, chained in values.items() if name in store.arrays}


def _moving(states: Array, target: Array, threshold: float) -> Array:
    """Going backwards, the keyframes that differ from the next one kept, so slow motion adds up."""
    keep = np.zeros(len(states), bool)
    for at in reversed(range(len(states))):
        if not is_idle(states[at], target, threshold):
            keep[at], target = True, states[at]
    return keep
