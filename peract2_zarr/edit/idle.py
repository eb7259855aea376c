"""Take the idle rows out of a part, and chain what remains."""

import numpy as np

from peract2_zarr.edit.part import Part
from peract2_zarr.errors import UsageError
from peract2_zarr.keyframes.quality import is_idle
from peract2_zarr.rows.states import chain, target_indices
from peract2_zarr.schema import Array

_CHAINS = (("proprioception", "action"), ("proprioception_joints", "action_joints"))


def without_idle_rows(part: Part) -> Part:
    """Each row that stays aims at the next one that stays; the episode's last target is kept."""
    store = part.store
    if store.metadata.action == "path":
        raise UsageError(
            f"{store.path} holds paths as actions, which cannot be joined without the recording. "
            "Convert it again with --preset default, which makes no idle rows."
        )
    chosen = np.zeros(len(store), bool)
    chosen[part.rows] = True
    kept, values = [], dict[str, list[Array]]()
    for episode in store.episodes:
        if not chosen[episode.rows[0]]:
            continue
        last = episode.rows[-1:]
        rows = episode.rows[
            _moving(
                store.read("proprioception", episode.rows)[:, -1], store.read("action", last)[0, 0]
            )
        ]
        if not len(rows):
            continue
        kept.append(rows)
        for state, action in _CHAINS:
            if state in store.arrays and action in store.arrays:
                track = np.concatenate(
                    [store.read(state, rows)[:, -1], store.read(action, last)[:, 0]]
                )
                lengths = store.spec(state).shape[0], store.spec(action).shape[0]
                for name, chained in zip((state, action), chain(track, *lengths), strict=True):
                    values.setdefault(name, []).append(chained)
        if "action_mask" in store.arrays:
            mask = target_indices(len(rows), store.spec("action_mask").shape[0])[1]
            values.setdefault("action_mask", []).append(mask)
    if not kept:
        raise UsageError(f"Every chosen row of {store.path} is idle. Leave out --drop-idle.")
    order = np.argsort(rows := np.concatenate(kept))
    return Part(store, rows[order], {n: np.concatenate(v)[order] for n, v in values.items()})


def _moving(states: Array, target: Array) -> Array:
    """Going backwards, the keyframes that differ from the next one kept, so slow motion adds up."""
    keep = np.zeros(len(states), bool)
    for at in reversed(range(len(states))):
        if not is_idle(states[at], target):
            keep[at], target = True, states[at]
    return keep
