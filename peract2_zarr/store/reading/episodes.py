"""Which rows make an episode: from the ids, or recovered from the history where there are none."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from peract2_zarr.schema import Array


@dataclass(frozen=True, eq=False)
class StoredEpisode:
    """One episode of a store.

    Attributes:
        id: Its `episode_id`.
        task: The name of its task.
        variation: The task's variation.
        rows: Its rows in the store or the selection, in the order of time.
        origin: Its path in the source, from the task's folder down, if that is known.
        path: Its name in every command, and in every store that is made from this one.
    """

    id: int
    task: str
    variation: int
    rows: Array
    origin: str | None
    path: str
    read_identity: Callable[[], str] = field(repr=False)

    @property
    def identity(self) -> str:
        """Hexadecimal digits that follow from what was recorded, whatever the path or store."""
        return self.read_identity()


def next_keyframes(actions: Array, kind: str) -> Array:
    """(rows, ...) the next keyframe within actions (rows, horizon, ...). A path ends on it."""
    return actions[:, -1 if kind == "path" else 0]


def group_rows(episode_id: Array, frame_id: Array | None) -> list[Array]:
    """The rows of each episode in the order of time, by ascending id."""
    order = np.lexsort((episode_id,) if frame_id is None else (frame_id, episode_id))
    cuts = np.flatnonzero(np.diff(episode_id[order].astype(np.int64))) + 1
    if len(order):
        return np.split(order, cuts)
    return []


def same_state(a: Array, b: Array) -> Array:
    """(rows,) whether (rows, ...) are equal, with NaN equal to itself."""
    return ((a == b) | ((a != a) & (b != b))).all(axis=tuple(range(1, a.ndim)))


class Links(NamedTuple):
    """For each row, how it follows from the one before. The first row follows from none."""

    shifted: Array  # Its history is that row's, moved on by one.
    reached: Array  # Its current pose is that row's target.
    repeats: Array  # Its history is one pose repeated, as at the start of an episode.

    @classmethod
    def of(cls, history: Array, target: Array, labels: Array) -> "Links":
        """From `proprioception`, each row's next keyframe, and what is constant in an episode."""
        alike = same_state(labels[1:], labels[:-1])
        pairs = (history[1:, :-1], history[:-1, 1:]), (history[1:, -1], target[:-1])
        shifted, reached = (np.append(False, alike & same_state(*p))[: len(history)] for p in pairs)
        return cls(shifted, reached, same_state(history[:, 1:], history[:, :-1]))

    @property
    def history_is_steps(self) -> bool:
        """Whether the history holds the steps before each row, not the keyframes before it."""
        return bool(2 * (self.reached & self.shifted).sum() < self.reached.sum())

    @property
    def starts(self) -> Array:
        """A robot that stands still repeats its pose too, but then follows from the row before."""
        return self.repeats & ~(self.reached & (self.shifted | self.history_is_steps))

    @property
    def broken(self) -> Array:
        """Rows that neither start an episode nor continue one. Targets may be commands."""
        return ~self.starts & ~self.shifted & ~(self.reached & self.history_is_steps)


def recover_episode_ids(history: Array, target: Array, labels: Array) -> Array:
    """Raises `ValueError`, with the reason, if the rows do not form whole episodes in order."""
    if history.shape[1] < 2:
        raise ValueError("its history holds only the current pose")
    if {history.dtype.kind, target.dtype.kind} - set("fiu"):
        raise ValueError("its poses are not numbers")
    links = Links.of(history, target, labels)
    broken = np.flatnonzero(links.broken)
    if broken.size:
        raise ValueError(
            f"row {broken[0]} neither starts an episode nor follows from the row before "
            f"({len(broken):,} of {len(history):,} rows do not), as after a shuffle"
        )
    return (np.cumsum(links.starts) - 1).astype(np.int32)


def distinct_episode_ids(ids: Array, labels: Array) -> Array:
    """Stored ids, numbered afresh if other code counted from 0 in each task or variation."""
    keys = np.column_stack([labels, ids]).astype(np.int64)
    episodes, numbers = np.unique(keys, axis=0, return_inverse=True)
    if len(episodes) == len(np.unique(ids)):
        return ids
    return numbers.reshape(-1).astype(np.int32)
