"""What a kind of source has to offer. `rlbench` is the one that reads files."""

import dataclasses
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from peract2_zarr.config import Settings
from peract2_zarr.config.instructions import Supplied
from peract2_zarr.episode import Episode
from peract2_zarr.filetree.places import Place, PlaceLike, Url, place_of
from peract2_zarr.messages.errors import UsageError

Source = PlaceLike | Iterable[PlaceLike]
"""One or more folders, archives or URLs of archives, as a user gives them."""


class Recording(Protocol):
    """One episode's files, not yet read. It is small and can be pickled, as workers get it."""

    @property
    def location(self) -> str:
        """Where it is, for messages."""

    @property
    def needs(self) -> Place:
        """The file or folder that a worker has to see in order to load it."""

    @property
    def size(self) -> int:
        """Bytes of the recording, frames aside. It changes when the recording does."""

    @property
    def has_frames(self) -> bool:
        """Whether frames are known to exist, without loading it."""

    def load(self, task: str, settings: Settings) -> Episode:
        """Errors name files relative to the episode; the caller adds `location`."""


@dataclass(frozen=True)
class EpisodeRef:
    """A recording, and what its place in the source says about it."""

    recording: Recording
    task: str
    origin: str  # Its path from the task's folder down.
    split: str | None = None
    split_is_inside: bool = False  # The split is named within the source, not on the way to it.
    steps: tuple[int, ...] | None = None  # Keyframes that the user has listed.
    supplied: Supplied | None = None  # Instructions that the user has given.

    @property
    def location(self) -> str:
        return self.recording.location

    @property
    def name(self) -> str:
        """What it is called in stores and reports."""
        inside = self.split and self.split_is_inside
        return f"{self.split}/{self.origin}" if inside else self.origin

    @property
    def path(self) -> str:
        """Its name with the split in front wherever it has one, as a store will have it."""
        return f"{self.split}/{self.origin}" if self.split else self.origin

    def load(self, settings: Settings) -> Episode:
        episode = self.recording.load(self.task, settings)
        return with_instructions(episode, self.supplied, self.path, self.origin)


def with_instructions(episode: Episode, supplied: Supplied | None, *paths: str | None) -> Episode:
    texts = supplied.texts(episode.task, episode.variation, *paths) if supplied else None
    return episode if texts is None else dataclasses.replace(episode, instructions=texts)


def source_paths(source: Source) -> list[Place]:
    given = [source] if isinstance(source, str | os.PathLike | Url) else list(source)
    if not given:
        raise UsageError("No source is given. Name a folder of demonstrations, or an archive.")
    return list(map(place_of, given))
