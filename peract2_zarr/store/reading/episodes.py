"""Which rows make an episode: from the ids, or recovered from the history where there are none."""

from dataclasses import dataclass

import numpy as np

from peract2_zarr.schema import Array


@dataclass(frozen=True, eq=False)
class StoredEpisode:
    id: int
    task: str
    variation: int
    rows: Array  # Its rows in the store or selection, in the order of time.
    origin: str | None


def next_keyframes(actions: Array, kind: str) -> Array:
    """(rows, ...) the next keyframe within actions (rows, horizon, ...). A path ends on it."""
    return actions[:, -1 if kind == "path" else 0]


def group_rows(episode_id: Array, frame_id: Array | None) -> list[Array]:
    """The rows of each episode in the order of time, by ascending id."""
    order = np.lexsort((episode_id,) if frame_id is None else (frame_id, episode_id))
    cuts = np.flatnonzero(np.diff(episode_id[order].astype(np.int64))) + 1
    return np.split(order, cuts) if len(order) else []


def same_state(a: Array, b: Array) -> Array:
    """(rows,) whether (rows, ...) are equal, with NaN equal to itself."""
    return ((a == b) | ((a != a) & (b != b))).all(axis=tuple(range(1, a.ndim)))


def find_starts(history: Array, target: Array, labels: Array) -> tuple[Array, Array]:
    """Two (rows,) masks: rows that start an episode, and rows that follow from the one before.

    An episode starts where the history is one pose repeated. A robot that stands still repeats
    its pose too, but then the row also follows from the row before.
    """
    follows = np.zeros(len(history), bool)
    follows[1:] = (
        same_state(history[1:, :-1], history[:-1, 1:])
        & same_state(history[1:, -1], target[:-1])
        & same_state(labels[1:], labels[:-1])
    )
    return same_state(history[:, 1:], history[:, :-1]) & ~follows, follows


def recover_episode_ids(history: Array, target: Array, labels: Array) -> Array:
    """Ids from `proprioception`, each row's next keyframe, and its task and variation.

    Raises `ValueError`, with the reason, if the rows do not form whole episodes in order.
    """
    if history.shape[1] < 2:
        raise ValueError("its history holds only the current pose")
    starts, follows = find_starts(history, target, labels)
    # Others may have changed the targets, so an unbroken history is enough.
    follows[1:] |= same_state(history[1:, :-1], history[:-1, 1:]) & same_state(
        labels[1:], labels[:-1]
    )
    if (broken := np.flatnonzero(~starts & ~follows)).size:
        raise ValueError(
            f"row {broken[0]} neither starts an episode nor follows from the row before "
            f"({len(broken):,} of {len(history):,} rows do not), as after a shuffle"
        )
    return (np.cumsum(starts) - 1).astype(np.int32)
