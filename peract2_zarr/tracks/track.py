"""Tracks, and a collection of them that loads each on demand."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from peract2_zarr.config.selection import EpisodePaths, Episodes, several
from peract2_zarr.filetree.places import Place
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.progress import notice
from peract2_zarr.messages.text import listing
from peract2_zarr.schema import Array, is_open
from peract2_zarr.store.reading.episodes import StoredEpisode

OfTask = TypeVar("OfTask", "TrackRef", StoredEpisode)


class TooShortError(DataError):
    """The episode is sound, but has no row to give."""


@dataclass(frozen=True, eq=False)
class Shot:
    """What one camera has at one moment."""

    camera: str
    camera_to_world: Array
    intrinsics: Array
    size: tuple[int, int]
    rgb: Array | None = None  # (H, W, 3)
    depth: Array | None = None  # (H, W) in metres
    absence: str = ""  # Why a frame is None.


@dataclass(frozen=True, eq=False)
class Track:
    """From a source, every step. From a store, the keyframes, the final target included."""

    name: str
    task: str
    variation: int
    instructions: tuple[str, ...]
    states: Array  # (n, hands, 8)
    steps: Array | None  # (n,) in the recording; None if the store does not know them.
    keyframes: dict[int, tuple[str, ...]]  # Index into `states`, and the reasons where known.
    shots: Callable[[int], list[Shot]]  # By index into `states`.
    gripper_threshold: float
    fps: float
    # By indices into `states` and a test of the camera's name: camera to world, without any frame.
    camera_poses: Callable[[Array, Callable[[str], bool]], dict[str, Array]]
    warnings: Callable[[], dict[str, str]]  # By kind, from what has been read so far.
    checksum: int | None = None  # Of the recording.
    stops: Callable[[], list[int]] | None = None  # Where the task itself stops, in a source.
    fingers: Array | None = None  # (n or n - 1, hands, fingers)
    joints: Array | None = None  # (n, hands, joints)
    rows: Array | None = None  # (n - 1,) in the store.
    observed: Array | None = None  # Indices into `states` of the rows, if not only keyframes are.

    @property
    def pairs(self) -> tuple[Array, Array]:
        """For each row, the indices into `states` of what it observes and of its target."""
        keys = np.array(list(self.keyframes))
        seen = keys[:-1] if self.observed is None else self.observed
        return seen, keys[np.searchsorted(keys, seen, "right")]

    @property
    def is_open(self) -> Array:
        """(n, hands)."""
        return is_open(self.states[..., 7], self.gripper_threshold)


@dataclass(frozen=True)
class TrackRef:
    """A track that is not loaded yet."""

    task: str
    number: int  # The episode id, or the position in the source.
    name: str  # Its path, as every command shows it.
    path: str  # The same, with its split in front wherever it has one.
    split: str | None
    rows: int | None
    load: Callable[[], Track]


@dataclass(frozen=True)
class Tracks:
    paths: list[Place]
    entries: list[TrackRef]
    is_store: bool
    has_episodes: bool  # If not, each row stands for itself.
    skip_bad: bool

    @property
    def title(self) -> str:
        return listing((path.name for path in self.paths), 3)

    def choose(self, episodes: Episodes, per_task: int | None) -> list[TrackRef]:
        entries = self.entries
        if episodes is not None:
            known = {entry.number: entry for entry in entries}
            paths = EpisodePaths({entry.number: entry.path for entry in entries}, self.title)
            if not (entries := [known[number] for number in paths.find(several(episodes))]):
                raise UsageError("episodes is empty. Name at least one, or leave it out.")
        return first_of_each_task(entries, per_task)

    def load(self, entries: Iterable[TrackRef]) -> Iterator[tuple[TrackRef, Track]]:
        loaded = 0
        for entry in entries:
            try:
                track = entry.load()
            except DataError as error:
                if not self.skip_bad:
                    raise
                notice(f"Skipped {error}")
                continue
            loaded += 1
            yield entry, track
        if not loaded:
            raise DataError(f"No episode of {listing(self.paths)} could be read, as told above.")


def first_of_each_task(entries: Sequence[OfTask], count: int | None) -> list[OfTask]:
    if count is not None and count < 1:
        raise UsageError(f"per_task is {count}, but has to be 1 or more.")
    ranked = zip(entries, ranks_in_task(entries), strict=True)
    return [entry for entry, rank in ranked if count is None or rank < count]


def ranks_in_task(entries: Sequence[OfTask]) -> list[int]:
    """For each entry, how many before it have its task."""
    counters: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)
    return [next(counters[entry.task]) for entry in entries]
